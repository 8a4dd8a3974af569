//! Loading the files that `report`, `view` and `diff` are given, whatever their format.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use stacktick_profile::query::start_waits_at_their_spans;
use stacktick_profile::{Profile, merge, recording};
use stacktick_symbolizer::Symbolizer;

use crate::progress::with_progress;

pub const DEFAULT_FILE: &str = "profile.tick";
const SNIFFED_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Recordings or other profilers' files, which are merged; - is standard input
    #[arg(value_name = "FILE", default_value = DEFAULT_FILE)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub loader: Loader,
}

#[derive(clap::Args)]
pub struct Loader {
    /// A folder with the program's binaries or split debug files; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    pub debug_dirs: Vec<PathBuf>,
}

impl InputArgs {
    /// All the files as one profile, with symbols.
    pub fn load(&self) -> Result<Profile> {
        if let [file] = &self.files[..] {
            return self.loader.load(file);
        }
        let profiles = self.files.iter().map(|file| self.loader.load(file));
        let profiles = profiles.collect::<Result<Vec<_>>>()?;
        Ok(with_progress("Merging", || merge(profiles)))
    }
}

impl Loader {
    pub fn load(&self, path: &Path) -> Result<Profile> {
        if let Some(missing) = self.debug_dirs.iter().find(|folder| !folder.is_dir()) {
            bail!("--debug-dir {} is not a folder; give one with debug files", missing.display());
        }
        let name = path.display();
        let mut profile =
            with_progress(&format!("Reading {name}"), || parse(open(path)?, &self.debug_dirs))
                .with_context(|| format!("cannot read {name}"))?;
        with_progress(&format!("Naming the frames of {name}"), || {
            Symbolizer::new(self.debug_dirs.clone()).symbolize(&mut profile);
        });
        Ok(profile)
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    if path.is_dir() {
        bail!("it is a folder; name the profiles in it");
    }
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(
            "there is no such file; name a profile, or make one with `stacktick record -- COMMAND`"
        ),
        file => Ok(Box::new(file?)),
    }
}

fn parse(mut input: impl Read, debug_dirs: &[PathBuf]) -> Result<Profile> {
    let mut start = Vec::new();
    input.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
    if start.is_empty() {
        bail!("the file is empty; make a profile with `stacktick record -- COMMAND`");
    }
    let whole = start.as_slice().chain(input);
    if recording::is_recording(&start) {
        let mut profile = recording::read(whole)?;
        start_waits_at_their_spans(&mut profile);
        return Ok(profile);
    }
    Ok(stacktick_formats::read_with_binaries(whole, debug_dirs)?)
}
