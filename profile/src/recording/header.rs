//! The start of a recording, through which the processes of one run agree on its state.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;

use super::chunk::{self, Chunks};
use super::{VERSION, wire};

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

/// What a file's first chunk says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    /// The Unix time from which its samples count.
    pub start: Duration,
    /// The process that began the run, and that process's start as `/proc` gives it.
    pub owner: (u32, u64),
    /// The run took a numbered name, as another had the one that it asked for.
    pub is_renamed: bool,
}

impl Opening {
    /// With the header in front.
    pub(super) fn encode(self, run: u64) -> Vec<u8> {
        let mut bytes = Header { run, closed: false, write_error: 0 }.encode().to_vec();
        let body = wire::Body {
            // Such a chunk belongs to no process.
            symbols: true,
            file_start_us: self.start.as_micros() as u64,
            owner_pid: self.owner.0,
            owner_start: self.owner.1,
            is_renamed: self.is_renamed,
            ..Default::default()
        };
        chunk::seal(0, &body.encode_to_vec(), &mut bytes);
        bytes
    }
}

/// An open recording that a run's processes append to. Each holds a shared `flock` on it, which
/// tells other runs that it is in progress.
pub struct RunFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
}

impl std::os::fd::AsRawFd for RunFile {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.file.as_raw_fd()
    }
}

impl RunFile {
    /// Starts a run in a new file, readable by its owner alone. Another run may take the file for
    /// an abandoned one before it is locked, and that too gives `AlreadyExists`.
    pub fn create(path: &Path, run: u64, opening: Opening) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).append(true).create_new(true).mode(0o600).open(path)?;
        let created = Self { file, path: path.to_owned() };
        if !created.hold() || !created.is_at(path) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        created.append(&opening.encode(run))?;
        Ok(created)
    }

    /// As [`Self::open`], for a process of the run.
    pub fn join(path: &Path) -> io::Result<Self> {
        Self::open(path).inspect(|file| _ = file.hold())
    }

    /// A file system without locks leaves only the owner to tell that the run is in progress.
    fn hold(&self) -> bool {
        !matches!(self.file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
    }

    /// For a file without such a chunk, it gives the run's start alone.
    pub fn opening(&self) -> Option<Opening> {
        let mut bytes = [0; LEN + 128];
        let length = self.file.read_at(&mut bytes, 0).ok()?;
        let run = Duration::from_nanos(Header::decode(&bytes[..length])?.run);
        let first = Chunks::new(&bytes[..length]).next().and_then(|chunk| chunk.message());
        let body = first.and_then(|it| wire::Body::decode(&it[..]).ok()).unwrap_or_default();
        Some(Opening {
            start: if body.file_start_us > 0 {
                Duration::from_micros(body.file_start_us)
            } else {
                run
            },
            owner: (body.owner_pid, body.owner_start),
            is_renamed: body.is_renamed,
        })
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
