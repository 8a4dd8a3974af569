//! Inlined functions, files and lines from DWARF.

use std::borrow::Cow;

use addr2line::Context;
use addr2line::gimli::{self, AbbreviationsCacheStrategy, DwarfSections, EndianSlice, SectionId};
use stacktick_profile::Line;

use crate::elf::Elf;
use crate::error::Result;
use crate::names;

type Reader<'a> = EndianSlice<'a, gimli::LittleEndian>;

#[derive(Default)]
pub struct SourceFrame {
    pub name: Option<String>,
    pub file: String,
    pub line: Line,
}

/// Calls `found` with the index and the frames, outermost first, of each offset that `file`
/// covers. After a damaged unit it goes on with the others, and returns the error at the end.
pub fn frames(
    file: &Elf,
    supplement: Option<&Elf>,
    offsets: &[u64],
    mut found: impl FnMut(usize, Vec<SourceFrame>),
) -> Result<()> {
    let sections = load(file)?;
    let shared = supplement.map(load).transpose()?;
    let mut dwarf =
        sections.borrow_with_sup(shared.as_ref(), |bytes| Reader::new(bytes, gimli::LittleEndian));
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    let context = Context::from_dwarf(dwarf)?;

    let mut demangler = names::Cache::default();
    let mut outcome = Ok(());
    for (index, &offset) in offsets.iter().enumerate() {
        match frames_at(&context, offset, &mut demangler) {
            Ok(frames) if frames.iter().any(|frame| !frame.file.is_empty()) => found(index, frames),
            Ok(_) => {}
            Err(error) => outcome = Err(error.into()),
        }
    }
    outcome
}

fn load(file: &Elf) -> Result<DwarfSections<Cow<'_, [u8]>>> {
    DwarfSections::load(|id| match id {
        SectionId::DebugAbbrev
        | SectionId::DebugAddr
        | SectionId::DebugAranges
        | SectionId::DebugInfo
        | SectionId::DebugLine
        | SectionId::DebugLineStr
        | SectionId::DebugRanges
        | SectionId::DebugRngLists
        | SectionId::DebugStr
        | SectionId::DebugStrOffsets => file.contents(id.name()),
        // The rest describe variables, types and macros, and are slow to expand.
        _ => Ok(Cow::default()),
    })
}

fn frames_at<'a>(
    context: &Context<Reader<'a>>,
    offset: u64,
    demangler: &mut names::Cache<'a>,
) -> gimli::Result<Vec<SourceFrame>> {
    let mut frames = Vec::new();
    // The lookup works on the range that ends one past the address.
    if offset == u64::MAX {
        return Ok(frames);
    }
    let mut innermost_first = context.find_frames(offset).skip_all_loads()?;
    while let Some(frame) = innermost_first.next()? {
        let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
        frames.push(SourceFrame {
            name: frame.function.map(|function| demangler.readable(function.name.slice())),
            file: file.unwrap_or_default().into(),
            line: Line::from_code(line.unwrap_or(0).into()),
        });
    }
    frames.reverse();
    Ok(frames)
}
