//! The viewer as one self-contained page. Its own source is in the crate's `viewer` folder.
//!
//! The profile goes in as a description in JSON, and as tables, source files and machine code that
//! are each gzipped and in base64.

mod assets;
mod description;
mod listings;
mod packed;
mod places;
mod tables;

use std::io::{self, BufWriter, Write};
use std::{panic, thread};

use serde::Serialize;
use stacktick_analysis::{Request, Study};
use stacktick_profile::query::{Selection, Spelling};
use stacktick_profile::{Function, Profile};

pub use listings::{Listing, ListingRow};
use places::Places;

/// What the page shows first. Its reader can change all of it.
#[derive(Clone, Debug, Default)]
pub struct HtmlOptions {
    /// The profile's first event if there is none of this name.
    pub event: Option<String>,
    pub spelling: Spelling,
    /// The options that left samples or frames out of the page.
    pub chosen_by: String,
    pub comparison: Option<Differences>,
}

/// How the later of two profiles differs from the earlier.
#[derive(Clone, Debug)]
pub struct Differences {
    /// Each function or line, with the change of its self and of its total weight.
    pub rows: Vec<(String, [Difference; 2])>,
    /// What the figures mean.
    pub legend: String,
    /// The label of the later profile's samples.
    pub label: (String, String),
}

/// In shares of the earlier total.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub change: f64,
    /// Half the width of its confidence interval, if that is known.
    pub margin: Option<f64>,
    pub is_significant: bool,
}

/// A source file to put into the page.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where it was found. Files of one path are embedded once.
    pub path: String,
    pub text: String,
}

/// Writes the viewer with all of `profile`'s samples and frames.
pub fn write_html(
    profile: &Profile,
    options: &HtmlOptions,
    find_source: impl FnMut(&Function) -> Option<Source>,
    out: impl Write,
) -> io::Result<()> {
    let selection = Selection { hidden_frames: true, ..Selection::default() };
    let study = Study::new(&mut profile.clone(), Request { selection, ..Request::default() });
    let study = study.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
    write_viewer(&study, options, find_source, &[], out)
}

/// `find_source` is asked about functions that have line numbers, once for each file or class.
pub fn write_viewer(
    study: &Study,
    options: &HtmlOptions,
    mut find_source: impl FnMut(&Function) -> Option<Source>,
    listings: &[Listing],
    out: impl Write,
) -> io::Result<()> {
    let out = &mut BufWriter::new(out);
    assets::write(out)?;
    let places = Places::new(study, &mut find_source, |index, text| {
        packed::write(out, &format!("source-{index}"), |out| out.write_all(text.as_bytes()))
    })?;
    if !listings.is_empty() {
        packed::write(out, "listings", |out| listings::write(listings, out))?;
    }
    let (profile, activities) = (&study.profile, &study.activities);
    let pack_tables = || {
        let mut packed = Vec::new();
        packed::write(&mut packed, "tables", |out| tables::write(profile, activities, &places, out))
            .map(|()| packed)
    };
    thread::scope(|scope| {
        let tables = thread::Builder::new().spawn_scoped(scope, pack_tables)?;
        description::write(study, options, &places, out)?;
        out.write_all(&tables.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?)?;
        out.flush()
    })
}
