//! The procedure linkage table: stubs that have no symbols, named after where they jump.

mod aarch64;
mod x86_64;

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{FileHeader, Rela, SectionHeader};

use crate::elf::Elf;
use crate::error::Result;
use crate::symbols::{self, Table};

const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// A recording may be of another CPU than the one that reads it.
struct Cpu {
    machine: u16,
    /// The relocations for an address in the file itself, and for an indirect function there.
    relative: u32,
    indirect: u32,
    /// Takes a section, its address, and a position in it.
    stub_at: fn(&[u8], u64, usize) -> Option<Stub>,
}

struct Stub {
    /// Those that it seems to jump through. Only a real one has a relocation.
    slots: Vec<u64>,
    lazy_index: Option<usize>,
}

/// The raw name that each stub leads to, with the index in the sorted `offsets` that lies in it.
pub fn targets<'a>(
    file: &'a Elf,
    tables: &[Table<'a>],
    offsets: &[u64],
) -> Result<Vec<(usize, &'a [u8])>> {
    let machine = file.header()?.e_machine(LE);
    let Some(cpu) = [x86_64::CPU, aarch64::CPU].into_iter().find(|cpu| cpu.machine == machine)
    else {
        return Ok(Vec::new());
    };
    let stubs = stubs(file, &cpu, offsets)?;
    if stubs.is_empty() {
        return Ok(Vec::new());
    }
    let relocations = |name| match file.section(name)? {
        Some(section) => Result::Ok(section.data_as_array::<Rela64<LE>, _>(LE, file.bytes())?),
        None => Ok(&[][..]),
    };
    let lazy = relocations(".rela.plt")?;
    let by_slot: HashMap<u64, &Rela64<LE>> = (lazy.iter().chain(relocations(".rela.dyn")?))
        .filter(|relocation| relocation.r_type(LE, false) != cpu.relative)
        .map(|relocation| (relocation.r_offset(LE), relocation))
        .collect();

    let imports = Table::of(file, elf::SHT_DYNSYM)?;
    let mut named = Vec::new();
    let mut by_resolver = Vec::new();
    for (index, stub) in stubs {
        let relocation = stub.slots.iter().find_map(|slot| by_slot.get(slot).copied());
        let Some(relocation) = relocation.or_else(|| lazy.get(stub.lazy_index?)) else {
            continue;
        };
        if relocation.r_type(LE, false) == cpu.indirect {
            by_resolver.push((relocation.r_addend(LE) as u64, index));
        } else if let Some(imports) = &imports {
            let name = imports.name(relocation.r_sym(LE, false) as usize);
            named.extend(name.map(|name| (index, name)));
        }
    }

    // A call to one of the file's own indirect functions gives only the address of its resolver.
    by_resolver.sort_unstable();
    let (resolvers, indexes): (Vec<u64>, Vec<usize>) = by_resolver.into_iter().unzip();
    let names = symbols::covering(tables, &resolvers);
    named.extend(indexes.into_iter().zip(names).filter_map(|(index, name)| Some((index, name?))));
    Ok(named)
}

/// Each with the index of the offset that lies in it.
fn stubs(file: &Elf, cpu: &Cpu, offsets: &[u64]) -> Result<Vec<(usize, Stub)>> {
    let mut stubs = Vec::new();
    for name in STUB_SECTIONS {
        let Some(section) = file.section(name)? else { continue };
        let (start, code) = (section.sh_addr(LE), section.data(LE, file.bytes())?);
        let first = offsets.partition_point(|&offset| offset < start);
        let positions = offsets
            .iter()
            .enumerate()
            .skip(first)
            .map(|(index, at)| (index, (at - start) as usize));
        let within = positions.take_while(|&(_, position)| position < code.len());
        stubs.extend(
            within.filter_map(|(index, at)| Some((index, (cpu.stub_at)(code, start, at)?))),
        );
    }
    Ok(stubs)
}
