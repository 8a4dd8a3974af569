//! The start of a recording, through which the processes of one run agree on its state.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::VERSION;

pub(super) const MAGIC: &[u8; 8] = b"\x89TICK\r\n\x1a";
pub(super) const LEN: usize = 24;
const VERSION_AT: usize = 8;
pub(super) const CLOSED_AT: usize = 9;
const WRITE_ERROR_AT: usize = 10;
const RUN_AT: usize = 12;
const CHECKSUM_AT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The run's start in Unix nanoseconds, which also serves as its id.
    pub run: u64,
    /// The file is finished. Unless another has taken over, the run's processes stop sampling.
    pub closed: bool,
    /// The `errno` with which some process failed to append, or 0.
    pub write_error: u8,
}

impl Header {
    pub fn encode(self) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        bytes[..VERSION_AT].copy_from_slice(MAGIC);
        bytes[VERSION_AT] = VERSION;
        bytes[RUN_AT..CHECKSUM_AT].copy_from_slice(&self.run.to_le_bytes());
        // The two flags change in place, so the checksum is taken without them.
        let checksum = crc32fast::hash(&bytes[..CHECKSUM_AT]);
        bytes[CHECKSUM_AT..].copy_from_slice(&checksum.to_le_bytes());
        bytes[CLOSED_AT] = self.closed.into();
        bytes[WRITE_ERROR_AT] = self.write_error;
        bytes
    }

    pub fn decode(file: &[u8]) -> Option<Self> {
        let bytes = file.first_chunk::<LEN>()?;
        let header = Self {
            run: u64::from_le_bytes(*bytes[RUN_AT..].first_chunk()?),
            closed: bytes[CLOSED_AT] != 0,
            write_error: bytes[WRITE_ERROR_AT],
        };
        (header.encode() == *bytes).then_some(header)
    }
}

/// An open recording that a run's processes append to.
pub struct RunFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
}

impl RunFile {
    /// Starts a run at `path`, readable by its owner alone. Returns the run's id, and the new
    /// name of a file that was there before.
    pub fn create(path: &Path) -> io::Result<(u64, Option<PathBuf>)> {
        let moved = match fs::symlink_metadata(path) {
            Ok(old) if old.is_file() || old.is_symlink() && !path.is_dir() => {
                let mut aside = path.as_os_str().to_owned();
                aside.push(".old");
                fs::rename(path, &aside)?;
                Some(aside.into())
            }
            Ok(_) => return Err(io::Error::other("it is not a regular file")),
            Err(_) => None,
        };
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let header = Header { run: since_epoch.as_nanos() as u64, closed: false, write_error: 0 };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(&header.encode())?;
        Ok((header.run, moved))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).append(true).open(path)?;
        Ok(Self { file, path: path.to_owned() })
    }

    /// For a file that another process has opened, and whose path may mean nothing here.
    pub fn from_file(file: File) -> Self {
        Self { file, path: PathBuf::new() }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// `None` once the file has been emptied or overwritten.
    pub fn header(&self) -> Option<Header> {
        let mut bytes = [0; LEN];
        self.file.read_exact_at(&mut bytes, 0).ok()?;
        Header::decode(&bytes)
    }

    /// Appends in one system call, which keeps the chunks of different processes apart.
    pub fn append(&self, chunks: &[u8]) -> io::Result<()> {
        (&self.file).write_all(chunks)
    }

    pub fn close_run(&self) -> io::Result<()> {
        self.overwrite(CLOSED_AT, 1)
    }

    /// Needs no new disk space, so it can report the lack of it.
    pub fn note_write_error(&self, error: &io::Error) -> io::Result<()> {
        const EIO: u8 = 5;
        let errno = error.raw_os_error().and_then(|code| code.try_into().ok());
        self.overwrite(WRITE_ERROR_AT, errno.unwrap_or(EIO))
    }

    /// As [`Self::note_write_error`], for a process that has no memory left.
    pub fn note_error_at(path: &Path, errno: u8) {
        if let Ok(file) = File::options().write(true).open(path) {
            let _ = file.write_all_at(&[errno], WRITE_ERROR_AT as u64);
        }
    }

    // Linux ignores the position of a write to a file that is open for appending.
    fn overwrite(&self, position: usize, byte: u8) -> io::Result<()> {
        let other = Self {
            file: File::options().read(true).write(true).open(&self.path)?,
            path: PathBuf::new(),
        };
        if other.header().map(|header| header.run) != self.header().map(|header| header.run) {
            return Err(io::Error::other("another file has taken the recording's place"));
        }
        other.file.write_all_at(&[byte], position as u64)
    }
}
