//! How one file of a run gives way to the next. Any of the run's processes may do it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;

use super::chunk::{self, Chunks};
use super::header::{CLOSED_AT, Header, LEN, RunFile};
use super::wire;

/// Room for the header and for the chunk that says when the file starts.
const OPENING: usize = LEN + 64;

impl RunFile {
    /// The Unix time at which this file took over, or else that of the run's start.
    pub fn start(&self) -> Option<Duration> {
        let mut bytes = [0; OPENING];
        let length = self.file.read_at(&mut bytes, 0).ok()?;
        let run = Duration::from_nanos(Header::decode(&bytes[..length])?.run);
        let first = Chunks::new(&bytes[..length]).next().and_then(|chunk| chunk.message());
        let body = first.and_then(|message| wire::Body::decode(&message[..]).ok());
        let stated = body.map(|body| body.file_start_us).filter(|&start| start > 0);
        Some(stated.map_or(run, Duration::from_micros))
    }

    /// Whether this is a file that took over from another, and nothing was added to it.
    pub fn is_blank(&self) -> bool {
        let blank = self.header().zip(self.start()).map(|(header, start)| opening(header, start));
        blank
            .zip(self.file.metadata().ok())
            .is_some_and(|(blank, file)| blank.len() as u64 == file.len())
    }

    /// Gives this file the name `finished`, and puts one that starts at `now` in its place.
    /// Returns false if another process has done so, is doing so, or has ended the run.
    pub fn rotate(&self, finished: &Path, now: Duration) -> io::Result<bool> {
        let Some(live) = self.lock_live()? else { return Ok(false) };
        let Some(header) = self.header().filter(|header| !header.closed) else { return Ok(false) };
        let (old, draft) = (live.metadata()?, self.draft_path());
        let _ = fs::remove_file(&draft);
        let mut next = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        // Whoever was let in to the old file needs the new one too.
        let _ = fchown(&next, Some(old.uid()), Some(old.gid()));
        let _ = next.set_permissions(old.permissions());
        next.write_all(&opening(header, now))?;
        // With a link the live name is never missing. Some file systems have no links.
        fs::hard_link(&self.path, finished).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if self.is_at(finished) => Ok(()),
            io::ErrorKind::AlreadyExists => Err(error),
            _ => fs::rename(&self.path, finished),
        })?;
        fs::rename(draft, &self.path)?;
        live.write_all_at(&[1], CLOSED_AT as u64)?;
        Ok(true)
    }

    /// Closes whichever file of this run is live now, and returns it.
    pub fn close_rotating_run(self) -> io::Result<Self> {
        const PAUSE: Duration = Duration::from_millis(10);
        const ATTEMPTS: u32 = 100;
        let run = self.header().map(|header| header.run);
        for attempt in 1.. {
            let live = Self::open(&self.path)?;
            if live.header().map(|header| header.run) != run {
                break;
            }
            let lock = live.lock_live()?;
            if lock.is_some() || attempt == ATTEMPTS {
                return live.close_run().map(|()| live);
            }
            std::thread::sleep(PAUSE);
        }
        Err(io::Error::other("another file has taken the recording's place"))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let own = self.file.metadata().map(identity);
        own.is_ok_and(|own| fs::metadata(path).map(identity).is_ok_and(|other| other == own))
    }

    /// The lock lasts as long as the result. It never waits, since its holder may be stopped.
    fn lock_live(&self) -> io::Result<Option<File>> {
        let live = File::options().write(true).open(&self.path)?;
        match live.try_lock() {
            Ok(()) => Ok(self.is_at(&self.path).then_some(live)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn draft_path(&self) -> PathBuf {
        let mut name = std::ffi::OsString::from(".");
        name.extend([self.path.file_name().unwrap_or_default(), ".next".as_ref()]);
        self.path.with_file_name(name)
    }
}

fn opening(header: Header, start: Duration) -> Vec<u8> {
    let mut bytes = Header { closed: false, write_error: 0, ..header }.encode().to_vec();
    let file_start_us = start.as_micros() as u64;
    // A chunk of symbols belongs to no process.
    let body = wire::Body { symbols: true, file_start_us, ..Default::default() };
    chunk::seal(0, &body.encode_to_vec(), &mut bytes);
    bytes
}
