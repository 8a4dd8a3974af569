//! The viewer as one self-contained page. Its own source is in the crate's `viewer` folder.
//!
//! The profile goes in as a description in JSON, and as tables and source files that are each
//! gzipped and in base64.

mod assets;
mod description;
mod packed;
mod places;
mod tables;

use std::io::{self, BufWriter, Write};

use stacktick_profile::query::Spelling;
use stacktick_profile::{Function, Profile};

use places::Places;

/// What the page shows first. Its reader can change all of it.
#[derive(Clone, Debug, Default)]
pub struct HtmlOptions {
    /// The profile's first event if there is none of this name.
    pub event: Option<String>,
    pub spelling: Spelling,
}

/// A source file to put into the page.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where it was found. Files of one path are embedded once.
    pub path: String,
    pub text: String,
}

/// Writes the viewer with all of `profile`'s events.
///
/// `find_source` is asked about functions that have line numbers, once for each file or class.
pub fn write_html(
    profile: &Profile,
    options: &HtmlOptions,
    mut find_source: impl FnMut(&Function) -> Option<Source>,
    out: impl Write,
) -> io::Result<()> {
    if profile.samples.is_empty() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the profile has no samples"));
    }
    let out = &mut BufWriter::new(out);
    assets::write(out)?;
    let places = Places::new(profile, &mut find_source, |index, text| {
        packed::write(out, &format!("source-{index}"), |out| out.write_all(text.as_bytes()))
    })?;
    description::write(profile, options, &places, out)?;
    packed::write(out, "tables", |out| tables::write(profile, &places, out))?;
    out.flush()
}
