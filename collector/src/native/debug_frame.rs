//! The unwind rules that a program keeps only in `.debug_frame`, which the loader does not map.
//!
//! They are rewritten as `.eh_frame` with its search table, which the handler can read. Addresses
//! in the copy are as if the module had been loaded at the copy's first byte.

use std::fs::File;

use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, StringTable, elf};

/// A version, and the encodings of an unused pointer, of the count, and of the table's rows.
const HEADER: [u8; 8] = [1, 3, 3, 0x3b, 0, 0, 0, 0];
const ROW_SIZE: usize = 8;
/// In bytes, of all sections.
const MOST_NAMES: u64 = 1 << 20;
/// In place of the offset of its common entry.
const IS_COMMON: u32 = u32::MAX;

/// `None` if the file has no such rules that we can use, or more than `most_bytes`.
pub fn rules_of(file: &File, most_bytes: usize) -> Option<Box<[u8]>> {
    let data = &super::reader::cached(file);
    let header = elf::FileHeader64::<LE>::parse(data).ok()?;
    let headers = header.section_headers(LE, data).ok()?;
    // In one read, where `sections` would make one for each name.
    let names = headers.get(header.shstrndx(LE, data).ok()? as usize)?;
    let names = Some(names).filter(|it| it.sh_size(LE) <= MOST_NAMES)?.data(LE, data).ok()?;
    let names = StringTable::new(names, 0, names.len() as u64);
    let sections = SectionTable::<elf::FileHeader64<LE>>::new(headers, names);
    let (_, section) = sections.section_by_name(LE, b".debug_frame")?;
    let is_compressed = section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) != 0;
    // Go's rules leave out the frame pointer, and know nothing of its changes of stack.
    let is_go = sections.section_by_name(LE, b".note.go.buildid").is_some();
    if is_compressed || is_go || section.sh_size(LE) > most_bytes as u64 {
        return None;
    }
    rewrite(section.data(LE, data).ok()?)
}

/// Where a common entry or a function's entry starts, and the two fields after its length.
struct Entry {
    at: usize,
    common: u32,
    function: u64,
}

fn entries(section: &[u8]) -> impl Iterator<Item = Entry> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (length, rest) = section.get(next..)?.split_first_chunk()?;
        let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let (common, rest) = body.split_first_chunk()?;
        let function = rest.first_chunk().copied().map_or(0, u64::from_le_bytes);
        let entry = Entry { at: next, common: u32::from_le_bytes(*common), function };
        next += 4 + body.len();
        Some(entry)
    })
}

fn rewrite(section: &[u8]) -> Option<Box<[u8]>> {
    // A linker moves the code that it discards to either end of the address space.
    let is_linked = |entry: &Entry| (1..=i32::MAX as u64).contains(&entry.function);
    let (commons, mut functions): (Vec<_>, Vec<_>) =
        entries(section).partition(|entry| entry.common == IS_COMMON);
    functions.retain(is_linked);
    functions.sort_unstable_by_key(|entry| entry.function);
    if functions.is_empty() {
        return None;
    }

    let first = HEADER.len() + 4 + functions.len() * ROW_SIZE;
    let rows =
        functions.iter().flat_map(|entry| [entry.function as u32, (first + entry.at) as u32]);
    let table = std::iter::once(functions.len() as u32).chain(rows).flat_map(u32::to_le_bytes);
    let mut copy: Box<[u8]> = HEADER.into_iter().chain(table).chain(section.to_vec()).collect();
    let base = copy.as_ptr() as u64;
    let mut set =
        |at: usize, bytes: &[u8]| copy[first + at..][..bytes.len()].copy_from_slice(bytes);
    for entry in commons {
        set(entry.at + 4, &[0; 4]);
    }
    for entry in functions {
        set(entry.at + 4, &(entry.at as u32 + 4).wrapping_sub(entry.common).to_le_bytes());
        set(entry.at + 8, &(base + entry.function).to_le_bytes());
    }
    Some(copy)
}
