//! Inlined functions, files and lines from DWARF.

use std::borrow::Cow;

use addr2line::Context;
use addr2line::gimli::{self, AttributeValue, UnitOffset};
use addr2line::gimli::{AbbreviationsCacheStrategy, DwarfSections, SectionId};
use stacktick_profile::Line;

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::metered::{Meter, Metered};
use crate::names::{self, Language};

/// To look up every address of a real file takes about half a step for each byte of its sections.
const STEPS_PER_BYTE: usize = 4;
/// The limit for a file that is packed better than any real one.
const STEPS_PER_STORED_BYTE: usize = 32;
const BASE_STEPS: usize = 1 << 20;
const MAX_INLINED_DEPTH: usize = 1000;

#[derive(Default)]
pub struct SourceFrame {
    pub name: Option<String>,
    pub file: String,
    pub line: Line,
    pub hidden: bool,
}

/// Calls `found` with the index and the frames, outermost first, of each offset that `file`
/// covers. After a damaged unit it goes on with the others, and returns the error at the end.
pub fn frames(
    file: &Elf,
    supplement: Option<&Elf>,
    offsets: &[u64],
    language: Language,
    mut found: impl FnMut(usize, Vec<SourceFrame>),
) -> Result<()> {
    let mut size = 0;
    let sections = load(file, &mut size)?;
    let shared = supplement.map(|file| load(file, &mut size)).transpose()?;
    let stored = file.bytes().len() + supplement.map_or(0, |file| file.bytes().len());
    let meter =
        Meter::new(BASE_STEPS + (STEPS_PER_BYTE * size).min(STEPS_PER_STORED_BYTE * stored));
    let mut dwarf =
        sections.borrow_with_sup(shared.as_ref(), |(id, bytes)| Metered::new(bytes, &meter, *id));
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    let within_budget = || if meter.is_overdrawn() { Err(Error::TooMuchWork) } else { Ok(()) };
    let context = Context::from_dwarf(dwarf);
    within_budget()?;
    let context = context?;
    meter.units_are_read();

    let mut demangler = names::Cache::new(language);
    let mut outcome = Ok(());
    for (index, &offset) in offsets.iter().enumerate() {
        let frames = frames_at(&context, offset, language, &mut demangler);
        within_budget()?;
        match frames {
            Ok(frames) if frames.iter().any(|frame| !frame.file.is_empty()) => found(index, frames),
            Ok(_) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// Adds the bytes that it loads to `size`.
fn load<'a>(file: &'a Elf, size: &mut usize) -> Result<DwarfSections<(SectionId, Cow<'a, [u8]>)>> {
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
        | SectionId::DebugStrOffsets => {
            let bytes = file.contents(id.name())?;
            *size += bytes.len();
            Ok((id, bytes))
        }
        // The rest describe variables, types and macros, and are slow to expand.
        _ => Ok((id, Cow::default())),
    })
}

fn frames_at<'a>(
    context: &Context<Metered<'a>>,
    offset: u64,
    language: Language,
    demangler: &mut names::Cache<'a>,
) -> Result<Vec<SourceFrame>> {
    let mut frames = Vec::new();
    // The lookup works on the range that ends one past the address.
    if offset == u64::MAX {
        return Ok(frames);
    }
    let mut innermost_first = context.find_frames(offset).skip_all_loads()?;
    while let Some(frame) = innermost_first.next()? {
        if frames.len() > MAX_INLINED_DEPTH {
            return Err(Error::TooMuchWork);
        }
        let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
        let is_hidden = |entry| is_plumbing(context, offset, entry) == Some(true);
        frames.push(SourceFrame {
            hidden: language == Language::Dart && frame.dw_die_offset.is_some_and(is_hidden),
            name: frame.function.map(|function| demangler.readable(function.name.slice())),
            file: file
                .filter(|file| file.len() < libc::PATH_MAX as usize)
                .unwrap_or_default()
                .into(),
            line: Line::from_code(line.unwrap_or(0).into()),
        });
    }
    frames.reverse();
    Ok(frames)
}

/// Dart marks the functions that its own stack traces leave out. One that is yet to be called, as
/// the callback of a future is, stands at its first byte and is shown all the same.
fn is_plumbing(context: &Context<Metered>, offset: u64, entry: UnitOffset) -> Option<bool> {
    let unit = context.find_dwarf_and_unit(offset).skip_all_loads()?;
    let entry = unit.entry(entry).ok()?;
    let is_at_start = entry.tag() == gimli::DW_TAG_subprogram
        && matches!(entry.attr_value(gimli::DW_AT_low_pc), Some(AttributeValue::Addr(start)) if start == offset);
    Some(
        !is_at_start
            && matches!(entry.attr_value(gimli::DW_AT_artificial)?, AttributeValue::Flag(true)),
    )
}
