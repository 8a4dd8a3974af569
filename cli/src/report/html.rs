//! The viewer's page with its sources and machine code, as `report`, `view` and `diff` write it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use stacktick_analysis::Study;
use stacktick_flamegraph::{HtmlOptions, Source, write_viewer};
use stacktick_profile::{Function, Line};

use crate::progress::with_progress;
use crate::sources::SourceArgs;
use crate::{asm, output};

pub fn write_page(
    path: Option<&Path>,
    study: &Study,
    options: &HtmlOptions,
    sources: &SourceArgs,
    debug_dirs: &[PathBuf],
) -> Result<()> {
    let profile = &study.profile;
    let frames = profile.locations.rows().iter().flat_map(|location| &location.frames);
    let numbered = frames.filter(|frame| matches!(frame.line, Line::Number(_)));
    let sources = sources.find(profile, numbered.map(|frame| frame.function), debug_dirs)?;
    let file_of: HashMap<_, _> =
        sources.file_of.iter().map(|(&id, &file)| (&profile.functions[id], file)).collect();
    let find_source = |function: &Function| {
        let file = &sources.files[*file_of.get(function)?];
        Some(Source { path: file.origin.clone(), text: file.text.clone() })
    };
    let listings = with_progress("Disassembling", || asm::hottest(profile, debug_dirs));
    output::write(path, |out| Ok(write_viewer(study, options, find_source, &listings, out)?))?;
    if let Some(first) = sources.files.iter().find(|file| file.is_newer) {
        let origin = &first.origin;
        output::note(&format!(
            "warning: {origin} was changed after the recording; lines may have moved"
        ));
    }
    Ok(())
}
