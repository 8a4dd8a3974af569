//! What an ELF object says of itself in its program headers and its dynamic section.

use core::mem::offset_of;
use core::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use crate::arch::WORD;
use crate::memory::{Current, Memory, c_bytes, read};

pub const MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
pub const SYMBOL_SIZE: usize = size_of::<Elf64_Sym>();

pub const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
pub const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;
pub const DT_RELA: usize = 7;
pub const DT_RELASZ: usize = 8;
pub const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
pub const DT_RELACOUNT: usize = 0x6fff_fff9;

#[derive(Clone, Copy)]
pub struct Image {
    /// Where its ELF header is.
    pub start: usize,
    /// What the loader has added to its addresses.
    pub bias: usize,
}

impl Image {
    /// The segments of one kind that have all of `flags`. Its headers are read from `memory`.
    pub fn segments_in(
        self,
        memory: &impl Memory,
        kind: u32,
        flags: u32,
    ) -> impl Iterator<Item = Range<usize>> {
        let field = move |at: usize, size| Some(memory.load(at, size)? as usize);
        let headers = || {
            field(self.start, 4).filter(|&magic| magic == MAGIC as usize)?;
            let first = field(self.start + offset_of!(Elf64_Ehdr, e_phoff), WORD)?;
            let count = field(self.start + offset_of!(Elf64_Ehdr, e_phnum), 2)?;
            Some((self.start.wrapping_add(first), count))
        };
        let (first, count) = headers().unwrap_or_default();
        (0..count).filter_map(move |index| {
            let at = first.wrapping_add(index * size_of::<Elf64_Phdr>());
            field(at, 4).filter(|&own| own == kind as usize)?;
            field(at + offset_of!(Elf64_Phdr, p_flags), 4)
                .filter(|&own| own as u32 & flags == flags)?;
            let start = self.bias.wrapping_add(field(at + offset_of!(Elf64_Phdr, p_vaddr), WORD)?);
            Some(start..start.checked_add(field(at + offset_of!(Elf64_Phdr, p_memsz), WORD)?)?)
        })
    }

    /// As [`Self::segments_in`], of an object that is loaded.
    pub fn segments(self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments_in(&Current, kind, flags)
    }

    /// Where its last segment ends.
    pub fn end(self) -> Option<usize> {
        self.segments(libc::PT_LOAD, 0).map(|segment| segment.end).max()
    }

    pub fn holds(self, address: usize) -> bool {
        self.segments(libc::PT_LOAD, 0).any(|segment| segment.contains(&address))
    }

    /// The executable segment that holds `address`.
    pub fn code_around(self, address: usize) -> Option<Range<usize>> {
        self.segments(libc::PT_LOAD, libc::PF_X).find(|code| code.contains(&address))
    }

    pub fn dynamic(self) -> Option<Dynamic> {
        Some(Dynamic { address: self.segments(libc::PT_DYNAMIC, 0).next()?.start, bias: self.bias })
    }

    /// Where the build id lies.
    pub fn build_id(self) -> Option<Range<usize>> {
        self.segments(libc::PT_NOTE, 0).find_map(find_build_id)
    }
}

fn find_build_id(mut notes: Range<usize>) -> Option<Range<usize>> {
    const GNU_BUILD_ID: (u32, u32) = (3, u32::from_le_bytes(*b"GNU\0"));
    while !notes.is_empty() {
        let field = |index: usize| read::<u32>(notes.start + 4 * index);
        let content = notes.start + 12 + (field(0)? as usize).next_multiple_of(4);
        let content = content..content + field(1)? as usize;
        if (field(2)?, field(3)?) == GNU_BUILD_ID {
            return Some(content);
        }
        notes.start = content.end.next_multiple_of(4);
    }
    None
}

/// A loaded object's dynamic section.
#[derive(Clone, Copy)]
pub struct Dynamic {
    pub address: usize,
    pub bias: usize,
}

/// One of an object's dynamic symbols.
pub struct Symbol {
    /// The address of a C string.
    pub name: usize,
    /// `None` if another object defines it.
    pub address: Option<usize>,
}

/// The addresses of the parts of a `DT_GNU_HASH` table.
struct HashTable {
    buckets: Range<usize>,
    first_hashed: usize,
}

impl HashTable {
    /// The indexes of the symbols that share a bucket, from its first on.
    fn chain(&self, first: u32) -> impl Iterator<Item = usize> {
        let is_hashed = |&index: &usize| index >= self.first_hashed;
        core::iter::successors(Some(first as usize).filter(is_hashed), |&index| {
            let link: u32 = read(self.buckets.end + 4 * (index - self.first_hashed))?;
            (link & 1 == 0).then_some(index + 1)
        })
    }
}

impl Dynamic {
    pub fn value(self, tag: usize) -> Option<usize> {
        let entries = (self.address..).step_by(2 * WORD);
        let mut tags =
            entries.map_while(|at| Some((at, read::<usize>(at).filter(|&tag| tag != 0)?)));
        read(tags.find(|entry| entry.1 == tag)?.0 + WORD)
    }

    /// glibc adds the bias to these in place, except where the section is read-only. musl does not.
    pub fn pointer(self, tag: usize) -> Option<usize> {
        self.value(tag).map(|value| if value < self.bias { value + self.bias } else { value })
    }

    /// Gives the symbol with each index.
    pub fn symbols(self) -> Option<impl Fn(usize) -> Option<Symbol>> {
        let (table, names) = (self.pointer(DT_SYMTAB)?, self.pointer(DT_STRTAB)?);
        Some(move |index: usize| {
            let at = table + index * SYMBOL_SIZE;
            let is_defined = read::<u16>(at + offset_of!(Elf64_Sym, st_shndx))? != 0;
            let address = self.bias.wrapping_add(read(at + offset_of!(Elf64_Sym, st_value))?);
            Some(Symbol {
                name: names + read::<u32>(at)? as usize,
                address: is_defined.then_some(address),
            })
        })
    }

    fn hash_table(self) -> Option<HashTable> {
        let table = self.pointer(DT_GNU_HASH)?;
        let word = |index: usize| Some(read::<u32>(table + 4 * index)? as usize);
        let buckets = table + 16 + WORD * word(2)?;
        Some(HashTable { buckets: buckets..buckets + 4 * word(0)?, first_hashed: word(1)? })
    }

    pub fn symbol_count(self) -> Option<usize> {
        if let Some(table) = self.pointer(DT_HASH) {
            return Some(read::<u32>(table + 4)? as usize);
        }
        let table = self.hash_table()?;
        let last_chain = table.buckets.clone().step_by(4).map_while(read::<u32>).max()?;
        Some(table.chain(last_chain).last()? + 1)
    }

    /// The address of what the object defines under that name.
    pub fn exported(self, name: &[u8]) -> Option<usize> {
        let symbols = self.symbols()?;
        let address_if_named = |index| {
            let symbol = symbols(index)?;
            symbol.address.filter(|_| c_bytes(symbol.name).eq(name.iter().copied()))
        };
        let Some(table) = self.hash_table() else {
            return (0..self.symbol_count()?).find_map(address_if_named);
        };
        let hash =
            name.iter().fold(5381u32, |hash, &it| hash.wrapping_mul(33).wrapping_add(it.into()));
        let bucket = (hash as usize).checked_rem(table.buckets.len() / 4)?;
        table.chain(read(table.buckets.start + 4 * bucket)?).find_map(address_if_named)
    }
}
