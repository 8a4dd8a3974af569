//! How one file of a run gives way to the next. Any of the run's processes may do it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_WRLCK, flock};

use super::header::{CLOSED_AT, Opening, RunFile};

impl RunFile {
    /// The Unix time from which this file's samples count.
    pub fn start(&self) -> Option<Duration> {
        self.opening().map(|opening| opening.start)
    }

    /// Whether nothing was added to it after its opening.
    pub fn is_blank(&self) -> bool {
        let blank = self.opening().map(|opening| opening.encode(0));
        blank
            .zip(self.file.metadata().ok())
            .is_some_and(|(blank, file)| blank.len() as u64 == file.len())
    }

    /// Gives this file the name `finished`, and puts one that starts at `now` in its place.
    /// Returns that one, unless another process has done so, is doing so, or has ended the run.
    pub fn rotate(&self, finished: &Path, now: Duration) -> io::Result<Option<Self>> {
        let Some(live) = self.lock_live()? else { return Ok(None) };
        let open = self.header().filter(|header| !header.closed);
        let Some((header, opening)) = open.zip(self.opening()) else { return Ok(None) };
        let (old, draft) = (live.metadata()?, self.draft_path());
        let _ = fs::remove_file(&draft);
        let next = Self::create(&draft, header.run, Opening { start: now, ..opening })?.file;
        // Whoever was let in to the old file needs the new one too.
        let _ = fchown(&next, Some(old.uid()), Some(old.gid()));
        let _ = next.set_permissions(old.permissions());
        // With a link the live name is never missing. Some file systems have no links.
        fs::hard_link(&self.path, finished).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if self.is_at(finished) => Ok(()),
            io::ErrorKind::AlreadyExists => Err(error),
            _ => fs::rename(&self.path, finished),
        })?;
        fs::rename(draft, &self.path)?;
        live.write_all_at(&[1], CLOSED_AT as u64)?;
        Ok(Some(Self { file: next, path: self.path.clone() }))
    }

    /// Closes whichever file of this run is live now, and returns it.
    pub fn close_rotating_run(self) -> io::Result<Self> {
        const PAUSE: Duration = Duration::from_millis(10);
        const ATTEMPTS: u32 = 100;
        let run = self.header().map(|header| header.run);
        for attempt in 1.. {
            let live = Self::join(&self.path)?;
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

    /// The lock lasts as long as the result. It never waits, since its holder may be stopped. It is
    /// a POSIX lock, which has no bearing on the `flock` that every process of the run holds.
    fn lock_live(&self) -> io::Result<Option<File>> {
        let live = File::options().write(true).open(&self.path)?;
        let whole = flock { l_type: F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        match fcntl(&live, FcntlArg::F_SETLK(&whole)) {
            Ok(_) => Ok(self.is_at(&self.path).then_some(live)),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn draft_path(&self) -> PathBuf {
        let mut name = std::ffi::OsString::from(".");
        name.extend([self.path.file_name().unwrap_or_default(), ".next".as_ref()]);
        self.path.with_file_name(name)
    }
}
