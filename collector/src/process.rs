//! What the kernel says of this process. `/proc/self` is empty once the main thread has ended.

use std::fs;
use std::io::{self, BufRead, BufReader};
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

/// The file whose mapping starts at `address`.
pub fn file_mapped_at(address: usize) -> Option<PathBuf> {
    let prefix = format!("{address:08x}-");
    let maps = BufReader::new(fs::File::open("/proc/thread-self/maps").ok()?);
    let line =
        maps.split(b'\n').map_while(Result::ok).find(|line| line.starts_with(prefix.as_bytes()))?;
    Some(without_deletion_mark(&line[line.iter().position(|&byte| byte == b'/')?..]))
}

/// A child opens the recording anew, and has nowhere to say that it cannot.
pub fn obstacle_to_children() -> Option<io::Error> {
    let error = fs::File::open(crate::control::own_output()?).err()?;
    // A rotating recording is missing for a moment now and then.
    (error.kind() != io::ErrorKind::NotFound).then_some(error)
}

/// Whether the main thread has ended, and only one other is left.
pub fn is_only_collector_left(threads: u64) -> bool {
    let is_zombie =
        |stat: String| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'));
    threads == 2 && fs::read_to_string("/proc/self/stat").is_ok_and(is_zombie)
}
