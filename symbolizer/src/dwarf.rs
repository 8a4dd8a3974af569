//! Inlined functions, files and lines from DWARF.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use addr2line::gimli::{self, AttributeValue, UnitOffset};
use addr2line::gimli::{AbbreviationsCacheStrategy, DwarfSections, SectionId};
use addr2line::{Context, LookupContinuation, LookupResult};
use stacktick_profile::Line;

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::metered::{Meter, Metered};
use crate::names::{self, Language};
use crate::rust::{self, Sources};
use crate::split::{SplitUnits, Store};

const MAX_INLINED_DEPTH: usize = 1000;

#[derive(Default)]
pub struct SourceFrame {
    pub name: Option<String>,
    pub file: String,
    pub line: Line,
    pub hidden: bool,
    /// Its entry in the unit.
    entry: Option<UnitOffset>,
}

/// The files that hold a module's DWARF, and where to look for more.
pub struct DebugFiles<'a> {
    pub file: &'a Elf,
    pub supplement: Option<&'a Elf>,
    pub binary: &'a Path,
    pub debug_dirs: &'a [PathBuf],
}

/// Calls `found` with the index and the frames, outermost first, of each offset that `file`
/// covers. After a damaged unit it goes on with the others, and returns the error at the end.
pub fn frames(
    DebugFiles { file, supplement, binary, debug_dirs }: DebugFiles,
    offsets: &[u64],
    language: Language,
    mut found: impl FnMut(usize, Vec<SourceFrame>),
) -> Result<()> {
    let mut size = 0;
    let sections = load(file, &mut size)?;
    let shared = supplement.map(|file| load(file, &mut size)).transpose()?;
    let stored = file.bytes().len() + supplement.map_or(0, |file| file.bytes().len());
    let (meter, store) = (Meter::new(), Store::default());
    meter.allow_for(size, stored);
    let split = SplitUnits::new(&store, &meter, binary, debug_dirs);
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
    let mut sources = Sources::of(file);
    for (index, &offset) in offsets.iter().enumerate() {
        outcome = outcome.and(load_unit(&context, offset, &split));
        let mut frames = frames_at(&context, offset, language, &mut demangler);
        for (depth, frame) in frames.iter_mut().flatten().enumerate() {
            if let Some(name) = frame.name.as_ref().filter(|it| rust::is_anonymous(it, &frame.file))
            {
                let first = first_line(&context, offset, frame, depth, &mut demangler);
                let lines = [frame.line, first.unwrap_or(frame.line)].map(|it| it.code() as usize);
                frame.name = Some(sources.name(name, &frame.file, lines));
            }
        }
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
    DwarfSections::load(|id| {
        let bytes = if is_needed(id) { file.contents(id.name())? } else { Cow::default() };
        *size += bytes.len();
        Ok((id, bytes))
    })
}

/// The rest describe variables, types and macros, and are slow to expand.
fn is_needed(section: SectionId) -> bool {
    matches!(
        section,
        SectionId::DebugAbbrev
            | SectionId::DebugAddr
            | SectionId::DebugAranges
            | SectionId::DebugInfo
            | SectionId::DebugLine
            | SectionId::DebugLineStr
            | SectionId::DebugRanges
            | SectionId::DebugRngLists
            | SectionId::DebugStr
            | SectionId::DebugStrOffsets
    )
}

/// Gives the context the split unit for `offset`, if there is one. It asks for each only once.
fn load_unit<'a>(
    context: &Context<Metered<'a>>,
    offset: u64,
    split: &SplitUnits<'a>,
) -> Result<()> {
    if offset == u64::MAX {
        return Ok(());
    }
    let (mut lookup, mut outcome) = (context.find_dwarf_and_unit(offset), Ok(()));
    while let LookupResult::Load { load, continuation } = lookup {
        lookup = continuation.resume(split.load(load).map_err(|error| outcome = Err(error)).ok());
    }
    outcome
}

/// The line of the first instruction of `frame`, which is the same wherever in it `offset` is.
fn first_line<'a>(
    context: &Context<Metered<'a>>,
    offset: u64,
    frame: &SourceFrame,
    depth: usize,
    demangler: &mut names::Cache<'a>,
) -> Option<Line> {
    let unit = context.find_dwarf_and_unit(offset).skip_all_loads()?;
    let start = unit.die_ranges(&unit.entry(frame.entry?).ok()?).ok()?.next().ok()??.begin;
    let first =
        frames_at(context, start, Language::Native, demangler).ok()?.into_iter().nth(depth)?;
    Some(first.line).filter(|&line| first.file == frame.file && line != Line::Unknown)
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
            entry: frame.dw_die_offset,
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
