//! The files of a rotating recording: `NAME.tick` grows, and `NAME.20250131T235959.123Z.tick`
//! and its like are finished.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use stacktick_profile::recording::Header;

/// Processes append their last samples just after a file was closed or renamed.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// From the run's id to the end of the first chunk's header, which has that chunk's checksum.
const IDENTIFYING_BYTES: std::ops::Range<usize> = 12..44;

pub struct Folder {
    pub path: PathBuf,
    pub live_name: String,
    rotated: Regex,
}

/// A file to which no more samples will be added, once it has settled.
pub struct Finished {
    /// Follows from the contents, so it lasts through a rename.
    pub id: String,
    pub has_settled: bool,
    path: PathBuf,
}

impl Folder {
    pub fn of(live: &Path) -> Result<Self> {
        let name = live.file_name().and_then(|name| name.to_str());
        let name =
            name.filter(|_| !live.is_dir() && live != Path::new("-")).with_context(|| {
                format!(
                    "cannot follow {}; give the name that `stacktick record -o` was given",
                    live.display()
                )
            })?;
        let path = live.parent().filter(|path| *path != Path::new("")).unwrap_or(Path::new("."));
        ensure!(path.is_dir(), "there is no folder {}; create it first", path.display());
        let stem = regex::escape(name.strip_suffix(".tick").unwrap_or(name));
        let rotated = Regex::new(&format!(r"^{stem}\.[0-9]{{8}}T[0-9]{{6}}\.[0-9]{{3}}Z\.tick$"))?;
        Ok(Self { path: path.into(), live_name: name.into(), rotated })
    }

    /// The rotated files, oldest first.
    pub fn rotated_names(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.with_context(|| format!("cannot list {}", self.path.display()))?;
        let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| self.rotated.is_match(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// The end of a run stays under the live name, until the next run moves it aside.
    pub fn last_names(&self) -> [String; 2] {
        [format!("{}.old", self.live_name), self.live_name.clone()]
    }

    /// `None` if the file is gone, or still grows.
    pub fn finished(&self, name: &str) -> Result<Option<Finished>> {
        Ok(self.open(&self.path.join(name))?.map(|(finished, _)| finished))
    }

    /// The whole file, unless another has taken its name meanwhile.
    pub fn reader(&self, file: &Finished) -> Result<Option<impl Read + use<>>> {
        let opened = self.open(&file.path)?.filter(|(now, _)| now.id == file.id);
        Ok(opened.map(|(_, reader)| reader))
    }

    fn open(&self, path: &Path) -> Result<Option<(Finished, impl Read + use<>)>> {
        let failure =
            || format!("cannot read {}; run push as the user who records", path.display());
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.with_context(failure)?,
        };
        let mut start = Vec::new();
        (&mut file)
            .take(IDENTIFYING_BYTES.end as u64)
            .read_to_end(&mut start)
            .with_context(failure)?;
        if path.ends_with(&self.live_name) && !Header::decode(&start).is_some_and(|h| h.closed) {
            return Ok(None);
        }
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
        let id = start.iter().skip(IDENTIFYING_BYTES.start).map(|byte| format!("{byte:02x}"));
        let finished =
            Finished { id: id.collect(), has_settled: age >= SETTLING_TIME, path: path.into() };
        Ok(Some((finished, io::Cursor::new(start).chain(file))))
    }
}
