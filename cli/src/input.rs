//! Loading the files that `report`, `view` and `diff` are given, whatever their format.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use stacktick_profile::{Profile, merge, recording};
use stacktick_symbolizer::Symbolizer;

use crate::progress::with_progress;

pub const DEFAULT_FILE: &str = "profile.tick";

#[derive(clap::Args)]
pub struct InputArgs {
    /// Recordings, or pprof, folded or JFR files, which are merged; - is standard input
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
        let mut profile = with_progress(&format!("Reading {name}"), || parse(&read(path)?))
            .with_context(|| format!("cannot read {name}"))?;
        with_progress(&format!("Naming the frames of {name}"), || {
            Symbolizer::new(self.debug_dirs.clone()).symbolize(&mut profile);
        });
        Ok(profile)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path == Path::new("-") {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    fs::read(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!(
            "there is no such file; name a profile, or make one with `stacktick record -- COMMAND`"
        ),
        io::ErrorKind::IsADirectory => anyhow!("it is a folder; name the profiles in it"),
        _ => error.into(),
    })
}

fn parse(bytes: &[u8]) -> Result<Profile> {
    if bytes.is_empty() {
        bail!("the file is empty; make a profile with `stacktick record -- COMMAND`");
    }
    Ok(recording::read(bytes)?)
}
