//! Symbol tables: the function that covers an address, under its best name.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Sym64, Versym};
use object::read::elf::{SectionHeader, Sym};

use crate::elf::Elf;
use crate::error::Result;
use crate::names::MAX_NAME_BYTES;

pub struct Table<'a> {
    symbols: &'a [Sym64<LE>],
    strings: &'a [u8],
    /// Only a dynamic table has these. A static one spells versions in its names.
    versions: &'a [Versym<LE>],
}

impl<'a> Table<'a> {
    /// The file's table of the given section type, if it has one.
    pub fn of(file: &'a Elf, section_type: u32) -> Result<Option<Self>> {
        let (sections, bytes) = (file.sections()?, file.bytes());
        let Some(section) = sections.iter().find(|s| s.sh_type(LE) == section_type) else {
            return Ok(None);
        };
        let versions = sections.gnu_versym(LE, bytes)?.filter(|_| section_type == elf::SHT_DYNSYM);
        Ok(Some(Self {
            symbols: section.data_as_array(LE, bytes)?,
            strings: sections.section(section.link(LE))?.data(LE, bytes)?,
            versions: versions.map_or(&[], |(versions, _)| versions),
        }))
    }

    pub fn name(&self, index: usize) -> Option<&'a [u8]> {
        let rest = self.strings.get(self.symbols.get(index)?.st_name(LE) as usize..)?;
        let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
        let name = std::ffi::CStr::from_bytes_until_nul(rest).map_or(rest, |name| name.to_bytes());
        (!name.is_empty()).then_some(name)
    }

    fn candidate(&self, index: usize, offsets: &[u64]) -> Option<Candidate<'a>> {
        let symbol = &self.symbols[index];
        let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
        let is_code = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
            elf::STT_NOTYPE => size > 0,
            _ => false,
        };
        // A symbol without a size vouches only for its first byte.
        let end = start.saturating_add(size.max(1));
        if !is_code || symbol.is_undefined(LE) {
            return None;
        }
        offsets.get(offsets.partition_point(|&offset| offset < start)).filter(|&&o| o < end)?;

        let name = self.name(index)?;
        let hidden =
            self.versions.get(index).is_some_and(|v| v.0.get(LE) & elf::VERSYM_HIDDEN != 0);
        let bare = name.split(|&byte| byte == b'@').next().unwrap_or(name);
        let version = &name[bare.len()..];
        let obscurity = Obscurity {
            local: symbol.st_bind() == elf::STB_LOCAL,
            underscores: name.iter().take_while(|&&byte| byte == b'_').count(),
            obsolete: hidden || !(version.is_empty() || version.starts_with(b"@@")),
            length: bare.len(),
        };
        Some(Candidate { start, end, obscurity, name })
    }
}

pub fn tables(file: &Elf) -> Result<Vec<Table<'_>>> {
    let tables = [Table::of(file, elf::SHT_SYMTAB)?, Table::of(file, elf::SHT_DYNSYM)?];
    Ok(tables.into_iter().flatten().collect())
}

struct Candidate<'a> {
    start: u64,
    end: u64,
    obscurity: Obscurity,
    name: &'a [u8],
}

/// Among aliases the least obscure wins: `free` over `cfree`, `__libc_free` and `__GI___libc_free`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Obscurity {
    local: bool,
    underscores: usize,
    obsolete: bool,
    length: usize,
}

/// The name of a symbol without a size, for each of `starts` that has one.
pub fn sizeless<'a>(tables: &[Table<'a>], starts: &HashSet<u64>) -> HashMap<u64, &'a [u8]> {
    let named = |table: &Table<'a>, index: usize| {
        let symbol = &table.symbols[index];
        let is_label = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_NOTYPE)
            && symbol.st_size(LE) == 0
            && !symbol.is_undefined(LE);
        let start = starts.get(&symbol.st_value(LE)).filter(|_| is_label)?;
        // AArch64 marks code and data with `$x` and `$d`.
        let name = table.name(index).filter(|name| !matches!(name, [b'$', b'x' | b'd', ..]))?;
        Some((*start, name))
    };
    let all = tables.iter().flat_map(|table| (0..table.symbols.len()).map(move |at| (table, at)));
    all.filter_map(|(table, index)| named(table, index)).collect()
}

/// For each of the sorted `offsets`, the raw name of the innermost symbol that covers it.
pub fn covering<'a>(tables: &[Table<'a>], offsets: &[u64]) -> Vec<Option<&'a [u8]>> {
    innermost(tables, offsets, |symbol| Some(symbol.name))
}

/// Likewise, the addresses of that symbol, if it has a size.
pub fn extents(tables: &[Table], offsets: &[u64]) -> Vec<Option<Range<u64>>> {
    innermost(tables, offsets, |it| (it.end - it.start > 1).then_some(it.start..it.end))
}

/// A profile touches few of a library's symbols, so only those are named and sorted.
fn innermost<'a, T>(
    tables: &[Table<'a>],
    offsets: &[u64],
    describe: impl Fn(&Candidate<'a>) -> Option<T>,
) -> Vec<Option<T>> {
    let mut candidates: Vec<Candidate> = tables
        .iter()
        .flat_map(|table| (0..table.symbols.len()).filter_map(|i| table.candidate(i, offsets)))
        .collect();
    candidates.sort_unstable_by_key(|c| (c.start, Reverse((c.obscurity, c.name))));

    let mut upcoming = candidates.into_iter().peekable();
    let mut open: Vec<Candidate> = Vec::new();
    let innermost = |&offset: &u64| {
        open.extend(std::iter::from_fn(|| upcoming.next_if(|next| next.start <= offset)));
        while open.pop_if(|last| last.end <= offset).is_some() {}
        open.last().and_then(&describe)
    };
    offsets.iter().map(innermost).collect()
}
