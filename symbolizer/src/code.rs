//! The machine code of functions, from the binary that ran.

use std::ops::Range;
use std::path::PathBuf;

use addr2line::gimli::{self, UnwindSection};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader};
use stacktick_profile::Module;

use crate::elf::{Elf, Section};
use crate::error::{Error, Result};
use crate::{locate, symbols};

/// No compiler makes a larger function, though a damaged file may claim one.
const LARGEST_FUNCTION: u64 = 16 << 20;

pub struct MachineCode {
    /// As in [`stacktick_profile::Process`].
    pub architecture: &'static str,
    /// The ELF virtual address of the first byte.
    pub start: u64,
    pub bytes: Vec<u8>,
}

/// The functions that cover the sorted `offsets`, each once. An offset may be in none.
pub fn functions(
    module: &Module,
    offsets: &[u64],
    debug_dirs: &[PathBuf],
) -> Result<Vec<MachineCode>> {
    let mut files = locate::files(module, true, debug_dirs, &mut Vec::new());
    if !files.iter().any(has_code) {
        // The search stops at the first debug file, which may lie beside a copy of the binary.
        let mut copies = locate::under_any_name(module, debug_dirs.iter().map(PathBuf::as_path));
        files.push(copies.find(has_code).map_or_else(|| locate::binary(module), Ok)?);
    }
    let binary = files.iter().find(|file| has_code(file)).ok_or(Error::NoCode)?;
    let architecture = match binary.header()?.e_machine(LE) {
        elf::EM_X86_64 => "x86_64",
        elf::EM_AARCH64 => "aarch64",
        _ => return Err(Error::NoCode),
    };

    let embedded = binary.mini_debug_info().ok().flatten();
    let tables = files.iter().chain(&embedded).flat_map(symbols::tables).flatten();
    let mut extents = symbols::extents(&Vec::from_iter(tables), offsets);
    if extents.contains(&None) {
        let unwound = unwound_ranges(binary).unwrap_or_default();
        for (extent, offset) in extents.iter_mut().zip(offsets).filter(|it| it.0.is_none()) {
            let earlier = &unwound[..unwound.partition_point(|range| range.start <= *offset)];
            *extent = earlier.last().filter(|range| range.contains(offset)).cloned();
        }
    }
    let mut extents = Vec::from_iter(extents.into_iter().flatten());
    extents.sort_unstable_by_key(|extent| (extent.start, extent.end));
    extents.dedup();
    let read = |extent: Range<u64>| {
        Some(MachineCode {
            architecture,
            start: extent.start,
            bytes: bytes(binary, extent)?.into(),
        })
    };
    Ok(extents.into_iter().filter_map(read).collect())
}

/// A split debug file has the headers of these sections, but under another type.
fn code_sections(file: &Elf) -> impl Iterator<Item = &Section> {
    file.sections().map(|table| table.iter()).unwrap_or_default().filter(|section| {
        section.sh_type(LE) == elf::SHT_PROGBITS
            && section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0
    })
}

fn has_code(file: &Elf) -> bool {
    code_sections(file).next().is_some()
}

fn bytes(file: &Elf, extent: Range<u64>) -> Option<&[u8]> {
    let length = extent.end.checked_sub(extent.start).filter(|&it| it <= LARGEST_FUNCTION)?;
    code_sections(file).find_map(|section| {
        let start = extent.start.checked_sub(section.sh_addr(LE))?;
        section.data(LE, file.bytes()).ok()?.get(start as usize..)?.get(..length as usize)
    })
}

/// A stripped binary still has call frame information for each function. In order.
fn unwound_ranges(file: &Elf) -> Option<Vec<Range<u64>>> {
    let section = file.section(".eh_frame").ok()??;
    let frames = gimli::EhFrame::new(section.data(LE, file.bytes()).ok()?, gimli::LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.sh_addr(LE));
    let (mut entries, mut ranges) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(gimli::EhFrame::cie_from_offset)
        {
            ranges.push(function.initial_address()..function.end_address());
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
