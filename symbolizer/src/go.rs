//! Go's own table of functions, which its runtime needs and so no stripping removes.

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::elf::Elf;
use crate::names::MAX_NAME_BYTES;

/// Those of Go 1.18 and of 1.20 on, which agree in all that we read.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// Older releases put the table of a position-independent program in the second.
const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// Words of the table's header.
const COUNT: usize = 1;
const TEXT_START: usize = 3;
const NAMES: usize = 4;
const FUNCTIONS: usize = 8;
/// The word of `.go.module` to which Go 1.26 moved the start of the text.
const MODULE_TEXT_START: usize = 22;

pub struct Table<'a> {
    text_start: u64,
    /// Where each function starts in the text and is described in `functions`, and then the end.
    index: &'a [[[u8; 4]; 2]],
    functions: &'a [u8],
    names: &'a [u8],
}

impl<'a> Table<'a> {
    pub fn of(file: &'a Elf) -> Option<Self> {
        let section = |name: &str| file.section(name).ok()??.data(LE, file.bytes()).ok();
        let table = SECTIONS.into_iter().find_map(section)?;
        if !MAGICS.contains(&u32::from_le_bytes(*table.first_chunk()?)) {
            return None;
        }
        let part = |index| table.get(usize::try_from(word(table, index)?).ok()?..);
        let in_module = section(".go.module").and_then(|module| word(module, MODULE_TEXT_START));
        let functions = part(FUNCTIONS)?;
        let rows = functions.as_chunks().0.as_chunks().0;
        Some(Self {
            text_start: in_module.or(word(table, TEXT_START)).filter(|&start| start != 0)?,
            index: rows.get(..=usize::try_from(word(table, COUNT)?).ok()?)?,
            functions,
            names: part(NAMES)?,
        })
    }

    pub fn name(&self, offset: u64) -> Option<&'a [u8]> {
        let offset = u32::try_from(offset.checked_sub(self.text_start)?).ok()?;
        let after = self.index.partition_point(|row| u32::from_le_bytes(row[0]) <= offset);
        let [row, _next, ..] = self.index.get(after.checked_sub(1)?..)? else { return None };
        // A description starts with the function's start, and the offset of its name.
        let description = self.functions.get(u32::from_le_bytes(row[1]) as usize..)?;
        let name = u32::from_le_bytes(*description.get(4..)?.first_chunk()?);
        let rest = self.names.get(name as usize..)?;
        let name = std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_NAME_BYTES)]);
        Some(name.ok()?.to_bytes()).filter(|name| !name.is_empty())
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}
