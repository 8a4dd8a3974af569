//! What the kernel says of a process: this one, unless an id is given.

use core::time::Duration;

use super::files::{self, own};
use crate::mapping::page_size;
use crate::time;
use crate::with_std::*;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The parts of a process's `stat` that we use.
pub struct Stat {
    /// Its main thread has ended, though others may run.
    pub is_zombie: bool,
    pub parent: u32,
    /// With that of the children that it has reaped.
    pub cpu: Duration,
    /// In hundredths of a second since the boot.
    pub start: u64,
}

fn hundredths(count: u64) -> Duration {
    Duration::from_millis(10 * count)
}

impl Stat {
    /// `None` once the process has been reaped.
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat"))
    }

    pub fn own() -> Option<Self> {
        Self::read("/proc/self/stat")
    }

    fn read(path: &str) -> Option<Self> {
        let bytes = files::read(path)?;
        let text = String::from_utf8_lossy(&bytes);
        // The name before them may hold any character.
        let fields = Vec::from_iter(text.rsplit_once(") ")?.1.split(' '));
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            is_zombie: fields.first() == Some(&"Z"),
            parent: number(1)? as u32,
            cpu: hundredths((11..15).filter_map(number).sum()),
            start: number(19)?,
        })
    }

    /// `None` if the process has another time namespace.
    pub fn age(&self) -> Option<Duration> {
        time::since_boot().checked_sub(hundredths(self.start))
    }
}

fn without_deletion_mark(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

pub fn executable() -> PathBuf {
    without_deletion_mark(fs::read_link(own("exe")).unwrap_or_default().as_os_str().as_bytes())
}

pub fn command_line() -> Vec<String> {
    let line = files::read(own("cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
}

pub struct Mapping {
    pub path: PathBuf,
    pub is_deleted: bool,
    /// It leads to the file even then, but only a privileged process may follow it.
    pub link: PathBuf,
}

/// The mapping of a file that starts at `address`.
pub fn mapping_at(address: usize) -> Option<Mapping> {
    let prefix = format!("{address:08x}-");
    let maps = BufReader::new(fs::File::open(own("maps")).ok()?);
    let line =
        maps.split(b'\n').map_while(Result::ok).find(|line| line.starts_with(prefix.as_bytes()))?;
    let end = line.get(prefix.len()..)?.split(|&byte| byte == b' ').next()?;
    let end = usize::from_str_radix(str::from_utf8(end).ok()?, 16).ok()?;
    let name = line.get(line.iter().position(|&byte| byte == b'/')?..)?;
    let path = without_deletion_mark(name);
    let link = format!("/proc/self/map_files/{address:x}-{end:x}").into();
    Some(Mapping { is_deleted: path.as_os_str().len() < name.len(), path, link })
}

/// Its resident memory that belongs to no file, in bytes.
pub fn anonymous_memory() -> Option<u64> {
    let text = fs::read_to_string(own("statm")).ok()?;
    let mut pages = text.split(' ').skip(1).map(str::parse::<u64>);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * page_size() as u64)
}
