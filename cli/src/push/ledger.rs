//! What has been sent of a rotating recording, kept on disk beside it for the next `push`.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::output::note;

/// The count of a file with which there is nothing more to do.
pub const ALL: usize = usize::MAX;
/// A file can be missed for a moment while it is renamed.
const FORGET_AFTER: Duration = Duration::from_secs(60);

pub struct Ledger {
    path: PathBuf,
    /// By each file's id: how many of its samples are done, and when it was last seen.
    files: BTreeMap<String, (usize, Instant)>,
    _lock: File,
}

impl Ledger {
    /// Each server has a ledger of its own.
    pub fn open(folder: &Path, live_name: &str, server: &str) -> Result<Self> {
        let stem = format!(".{live_name}.{:08x}", crc32fast::hash(server.as_bytes()));
        let lock = File::create(folder.join(format!("{stem}.lock"))).with_context(|| {
            let folder = folder.display();
            format!("--follow must be able to write in {folder}, to note what it has sent")
        })?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another `stacktick push` already sends {live_name} to {server}; stop it first");
        }
        let path = folder.join(format!("{stem}.pushed"));
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let entry = |line: &str| {
            let (id, done) = line.split_once(' ')?;
            let done = if done == "all" { ALL } else { done.parse().ok()? };
            Some((id.to_owned(), (done, Instant::now())))
        };
        let files = String::from_utf8_lossy(&text).lines().filter_map(entry).collect();
        Ok(Self { path, files, _lock: lock })
    }

    /// How many samples are done of a file that still exists.
    pub fn see(&mut self, id: &str) -> usize {
        self.files.get_mut(id).map_or(0, |(done, seen)| {
            *seen = Instant::now();
            *done
        })
    }

    /// Forgets the files that were not seen in a look at the folder that began at `start`.
    pub fn forget_unseen(&mut self, start: Instant) {
        self.files.retain(|_, (_, seen)| start.duration_since(*seen) < FORGET_AFTER);
    }

    pub fn set(&mut self, id: &str, done: usize) {
        self.files.insert(id.into(), (done, Instant::now()));
        // A full disk is no reason to stop sending.
        if let Err(error) = self.save() {
            let path = self.path.display();
            note(&format!(
                "warning: cannot write {path}, so a restart may send files again: {error}"
            ));
        }
    }

    fn save(&self) -> io::Result<()> {
        let line = |(id, &(done, _)): (&String, &(usize, Instant))| match done {
            ALL => format!("{id} all\n"),
            done => format!("{id} {done}\n"),
        };
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(self.files.iter().map(line).collect::<String>().as_bytes())?;
        file.sync_data()?;
        fs::rename(draft, &self.path)
    }
}
