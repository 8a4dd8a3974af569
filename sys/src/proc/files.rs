//! Finding and listing the files of `/proc`.

use crate::arch::syscall;
use crate::thread;
use crate::with_std::*;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// A file of the calling thread's. `/proc/self` is empty once the main thread has ended.
pub fn own(name: &str) -> PathBuf {
    /// From Linux 3.17.
    const OWN: &str = "/proc/thread-self";
    if Path::new(OWN).exists() { Path::new(OWN).join(name) } else { of_thread(thread::id(), name) }
}

pub(super) fn of_thread(tid: u32, name: &str) -> PathBuf {
    format!("/proc/self/task/{tid}/{name}").into()
}

/// These files have no size, so `fs::read` would ask for it in vain, and then read in tiny steps.
pub(super) fn read(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Lists any folder. `read_dir` would call the host's `malloc`.
pub fn each_name_in(mut folder: &File, mut visit: impl FnMut(&[u8])) {
    /// Of the fields of a `linux_dirent64`.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0u8; 4096];
    let _ = folder.rewind();
    loop {
        let arguments = [folder.as_raw_fd() as usize, &raw mut buffer as usize, buffer.len(), 0];
        // SAFETY: the buffer has that size.
        let size @ 1.. = (unsafe { syscall(libc::SYS_getdents64, arguments) }) else { return };
        let mut rest = buffer.get(..size as usize).unwrap_or_default();
        while let Some(&length) = rest.get(LENGTH_AT..).and_then(<[u8]>::first_chunk)
            && let Some((entry, others)) = rest.split_at_checked(u16::from_ne_bytes(length).into())
            && let Some(name) = entry.get(NAME_AT..).and_then(|it| it.split(|&it| it == 0).next())
        {
            visit(name);
            rest = others;
        }
    }
}

/// The names that are numbers, in order.
pub fn numbers_in(folder: &File) -> Vec<u32> {
    let mut numbers = Vec::new();
    each_name_in(folder, |name| {
        numbers.extend(str::from_utf8(name).ok().and_then(|name| name.parse::<u32>().ok()));
    });
    numbers.sort_unstable();
    numbers
}
