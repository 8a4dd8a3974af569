//! The procedure linkage table: stubs that have no symbols, named after where they jump.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{FileHeader, Rela, SectionHeader};

use crate::elf::Elf;
use crate::error::Result;
use crate::symbols::{self, Table};

const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const STUB_SIZE: usize = 16;
const SHORT_STUB_SIZE: usize = 8;

/// The raw name that each stub leads to, with the index in the sorted `offsets` that lies in it.
pub fn targets<'a>(
    file: &'a Elf,
    tables: &[Table<'a>],
    offsets: &[u64],
) -> Result<Vec<(usize, &'a [u8])>> {
    let stubs = stubs(file, offsets)?;
    if stubs.is_empty() || file.header()?.e_machine(LE) != elf::EM_X86_64 {
        return Ok(Vec::new());
    }
    let relocations = |name| match file.section(name)? {
        Some(section) => Result::Ok(section.data_as_array::<Rela64<LE>, _>(LE, file.bytes())?),
        None => Ok(&[][..]),
    };
    let lazy = relocations(".rela.plt")?;
    let by_slot: HashMap<u64, &Rela64<LE>> = (lazy.iter().chain(relocations(".rela.dyn")?))
        .filter(|relocation| relocation.r_type(LE, false) != elf::R_X86_64_RELATIVE)
        .map(|relocation| (relocation.r_offset(LE), relocation))
        .collect();

    let imports = Table::of(file, elf::SHT_DYNSYM)?;
    let mut named = Vec::new();
    let mut by_resolver = Vec::new();
    for stub in stubs {
        let relocation = stub.jump_slots().find_map(|slot| by_slot.get(&slot).copied());
        let Some(relocation) = relocation.or_else(|| lazy.get(stub.pushed_index()?)) else {
            continue;
        };
        if relocation.r_type(LE, false) == elf::R_X86_64_IRELATIVE {
            by_resolver.push((relocation.r_addend(LE) as u64, stub.index));
        } else if let Some(imports) = &imports {
            let name = imports.name(relocation.r_sym(LE, false) as usize);
            named.extend(name.map(|name| (stub.index, name)));
        }
    }

    // A call to one of the file's own indirect functions gives only the address of its resolver.
    by_resolver.sort_unstable();
    let (resolvers, indexes): (Vec<u64>, Vec<usize>) = by_resolver.into_iter().unzip();
    let names = symbols::covering(tables, &resolvers);
    named.extend(indexes.into_iter().zip(names).filter_map(|(index, name)| Some((index, name?))));
    Ok(named)
}

fn stubs<'a>(file: &'a Elf, offsets: &[u64]) -> Result<Vec<Stub<'a>>> {
    let mut stubs = Vec::new();
    for name in STUB_SECTIONS {
        let Some(section) = file.section(name)? else { continue };
        let (start, code) = (section.sh_addr(LE), section.data(LE, file.bytes())?);
        // Linkers disagree on `sh_entsize`. A bare jump padded by a two-byte nop is the short form.
        let short = matches!(code, [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]);
        let size = if short { SHORT_STUB_SIZE } else { STUB_SIZE };
        let first = offsets.partition_point(|&offset| offset < start);
        stubs.extend(offsets.iter().enumerate().skip(first).map_while(|(index, offset)| {
            let position = (offset - start) as usize / size * size;
            let code = code.get(position..)?.get(..size)?;
            Some(Stub { index, address: start + position as u64, code })
        }));
    }
    Ok(stubs)
}

struct Stub<'a> {
    index: usize,
    address: u64,
    code: &'a [u8],
}

impl Stub<'_> {
    /// The operands of whatever looks like `jmp *slot(%rip)`. Only a real one has a relocation.
    fn jump_slots(&self) -> impl Iterator<Item = u64> {
        self.code.windows(6).zip(6u64..).filter_map(|(instruction, end)| {
            let distance =
                i32::from_le_bytes(*instruction.strip_prefix(&[0xff, 0x25])?.first_chunk()?);
            self.address.checked_add(end)?.checked_add_signed(distance.into())
        })
    }

    /// With branch tracking, the lazy half of a stub is `endbr64; push $index`.
    fn pushed_index(&self) -> Option<usize> {
        let operand = self.code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa, 0x68])?;
        Some(u32::from_le_bytes(*operand.first_chunk()?) as usize)
    }
}
