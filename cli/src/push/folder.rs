//! The files of a rotating recording: `NAME.tick` grows, and `NAME.20250131T235959.123Z.tick`
//! and its like are finished. A run that finds the name in use takes `NAME.2`, `NAME.3` and so on.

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
    last: Regex,
}

pub struct Listing {
    /// Oldest first.
    pub rotated: Vec<String>,
    /// The end of a run stays under its live name, until the next run moves it aside.
    pub last: Vec<String>,
}

/// A file to which no more samples will be added, once it has settled.
pub struct Finished {
    /// Follows from the contents, so it lasts through a rename.
    pub id: String,
    pub has_settled: bool,
    pub name: String,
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
        let stem = name.strip_suffix(".tick").unwrap_or(name);
        let extension = regex::escape(&name[stem.len()..]);
        let stem = format!(r"^{}(?:\.(?:[2-9]|[1-9][0-9]+))?", regex::escape(stem));
        let rotated = Regex::new(&format!(r"{stem}\.([0-9]{{8}}T[0-9]{{6}}\.[0-9]{{3}})Z\.tick$"))?;
        let last = Regex::new(&format!(r"{stem}{extension}(\.old)?$"))?;
        Ok(Self { path: path.into(), live_name: name.into(), rotated, last })
    }

    pub fn list(&self) -> Result<Listing> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.with_context(|| format!("cannot list {}", self.path.display()))?;
        let (mut rotated, mut last) = (Vec::new(), Vec::new());
        for name in entries.iter().filter_map(|entry| entry.file_name().into_string().ok()) {
            if let Some(parts) = self.rotated.captures(&name) {
                rotated.push((parts[1].to_owned(), name));
            } else if let Some(parts) = self.last.captures(&name) {
                last.push((parts.get(1).is_none(), name));
            }
        }
        Ok(Listing { rotated: in_order(rotated), last: in_order(last) })
    }

    pub fn is_rotated(&self, name: &str) -> bool {
        self.rotated.is_match(name)
    }

    fn is_live(&self, name: &str) -> bool {
        self.last.captures(name).is_some_and(|parts| parts.get(1).is_none())
    }

    /// `None` if the file is gone, or still grows.
    pub fn finished(&self, name: &str) -> Result<Option<Finished>> {
        Ok(self.open(name)?.map(|(finished, _)| finished))
    }

    /// The whole file, unless another has taken its name meanwhile.
    pub fn reader(&self, file: &Finished) -> Result<Option<impl Read + use<>>> {
        let opened = self.open(&file.name)?.filter(|(now, _)| now.id == file.id);
        Ok(opened.map(|(_, reader)| reader))
    }

    fn open(&self, name: &str) -> Result<Option<(Finished, impl Read + use<>)>> {
        let path = self.path.join(name);
        // A folder or a pipe may have such a name.
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            return Ok(None);
        }
        let failure =
            || format!("cannot read {}; run push as the user who records", path.display());
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.with_context(failure)?,
        };
        let mut start = Vec::new();
        (&mut file)
            .take(IDENTIFYING_BYTES.end as u64)
            .read_to_end(&mut start)
            .with_context(failure)?;
        if self.is_live(name) && !Header::decode(&start).is_some_and(|h| h.closed) {
            return Ok(None);
        }
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
        let id = start.iter().skip(IDENTIFYING_BYTES.start).map(|byte| format!("{byte:02x}"));
        let finished =
            Finished { id: id.collect(), has_settled: age >= SETTLING_TIME, name: name.into() };
        Ok(Some((finished, io::Cursor::new(start).chain(file))))
    }
}

fn in_order<K: Ord>(mut names: Vec<(K, String)>) -> Vec<String> {
    names.sort_unstable();
    names.into_iter().map(|(_, name)| name).collect()
}
