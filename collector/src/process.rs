//! What the kernel says of this process. `/proc/self` is empty once the main thread has ended.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use stacktick_profile::Process;

pub const EXECUTABLE: &str = "/proc/thread-self/exe";

fn without_deletion_mark(path: &[u8]) -> PathBuf {
    std::ffi::OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

pub fn executable() -> PathBuf {
    without_deletion_mark(fs::read_link(EXECUTABLE).unwrap_or_default().as_os_str().as_bytes())
}

pub fn describe(parent_pid: u32) -> Process {
    let line = fs::read("/proc/thread-self/cmdline").unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    Process {
        pid: std::process::id(),
        parent_pid,
        name: executable().file_name().unwrap_or_default().to_string_lossy().into_owned(),
        command: line.split_terminator('\0').map(str::to_owned).collect(),
        ..Process::default()
    }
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
    let maps = BufReader::new(fs::File::open("/proc/thread-self/maps").ok()?);
    let line =
        maps.split(b'\n').map_while(Result::ok).find(|line| line.starts_with(prefix.as_bytes()))?;
    let end = line[prefix.len()..].split(|&byte| byte == b' ').next()?;
    let end = usize::from_str_radix(str::from_utf8(end).ok()?, 16).ok()?;
    let name = &line[line.iter().position(|&byte| byte == b'/')?..];
    let path = without_deletion_mark(name);
    let link = format!("/proc/self/map_files/{address:x}-{end:x}").into();
    Some(Mapping { is_deleted: path.as_os_str().len() < name.len(), path, link })
}

/// In hundredths of a second since the boot. `None` once the process has ended.
pub fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18)?.parse().ok()
}

/// Its resident memory that belongs to no file, in bytes.
pub fn anonymous_memory() -> Option<u64> {
    let text = fs::read_to_string("/proc/thread-self/statm").ok()?;
    let mut pages = text.split(' ').skip(1).map(str::parse::<u64>);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * 4096)
}

/// Whether the main thread has ended, and only one other is left.
pub fn is_only_collector_left(threads: u64) -> bool {
    let is_zombie =
        |stat: String| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'));
    threads == 2 && fs::read_to_string("/proc/self/stat").is_ok_and(is_zombie)
}
