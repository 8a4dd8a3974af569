//! What can be told of a program before it runs: whether the agent can follow it.

use core::ffi::{CStr, c_int};
use core::mem;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use libc::Elf64_Ehdr;

use crate::arch::ELF_MACHINE;
use crate::elf::{self, Image};
use crate::memory::Memory;

const LONGEST_PATH: usize = 4096;
const USUAL_PATH: &[u8] = b"/bin:/usr/bin";
/// The kernel follows so many `#!` lines.
const DEEPEST_SCRIPT: usize = 4;

/// Why a program runs without the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    OtherCpu,
    SetId,
    ClearedEnvironment,
    UnreadableAgent,
    UnwritableRecording,
    MissingRecording,
    MemoryLimit,
    DescriptorLimit,
}

impl Obstacle {
    /// The cause and, where there is one, the cure. It follows "as".
    pub fn cause(self) -> &'static str {
        match self {
            Self::Static => {
                "it is statically linked; link it dynamically (for Go, -ldflags=-linkmode=external)"
            }
            Self::OtherCpu => "it is a 32-bit program, or one for another CPU",
            Self::SetId => {
                "it is set-user-ID or set-group-ID, or has capabilities; run stacktick as its owner"
            }
            Self::ClearedEnvironment => {
                "its environment lacks LD_PRELOAD or STACKTICK, which could not be added; pass both on"
            }
            Self::UnreadableAgent | Self::UnwritableRecording => {
                "it runs as another user or in another root folder; start stacktick there"
            }
            Self::MissingRecording => {
                "the recording had been moved or deleted, or lies outside its root folder"
            }
            Self::DescriptorLimit => "its `ulimit -n` leaves no descriptor for the recording",
            Self::MemoryLimit => {
                "its `ulimit -v` or `ulimit -d` is under 256 MB, which leaves no room for stacktick"
            }
        }
    }

    /// Whether the agent must be taken out of `LD_PRELOAD`, lest the loader complain or the program
    /// suffer. Otherwise it stays there for the program's own children.
    pub fn forbids_preloading(self) -> bool {
        !matches!(self, Self::Static | Self::SetId | Self::ClearedEnvironment)
    }
}

/// Room for a path and its terminator.
pub struct PathBuffer([u8; LONGEST_PATH]);

impl Default for PathBuffer {
    fn default() -> Self {
        Self([0; LONGEST_PATH])
    }
}

impl PathBuffer {
    pub fn join(&mut self, parts: &[&[u8]]) -> Option<&CStr> {
        let mut free = &mut self.0[..];
        for part in parts.iter().chain([&&b"\0"[..]]) {
            let (taken, rest) = free.split_at_mut_checked(part.len())?;
            taken.copy_from_slice(part);
            free = rest;
        }
        CStr::from_bytes_until_nul(&self.0).ok()
    }

    /// The file that `execvp` would run, given the value of `PATH`.
    pub fn search(&mut self, name: &[u8], folders: Option<&[u8]>) -> Option<&CStr> {
        if name.contains(&b'/') {
            return self.join(&[name]);
        }
        let mut folders = folders.unwrap_or(USUAL_PATH).split(|&byte| byte == b':');
        folders.find(|folder| {
            let separator: &[u8] = if folder.is_empty() { b"" } else { b"/" };
            self.join(&[folder, separator, name]).is_some_and(is_executable)
        })?;
        CStr::from_bytes_until_nul(&self.0).ok()
    }
}

fn status(path: &CStr) -> Option<libc::stat> {
    // SAFETY: all zeros is a valid `stat`, and the path is a C string.
    unsafe {
        let mut status = mem::zeroed();
        (libc::stat(path.as_ptr(), &mut status) == 0).then_some(status)
    }
}

/// `mode` is as for `access`.
pub fn may_access(path: &CStr, mode: c_int) -> bool {
    // SAFETY: the path is a C string.
    unsafe { libc::access(path.as_ptr(), mode) == 0 }
}

pub fn is_executable(path: &CStr) -> bool {
    let is_file = status(path).is_some_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG);
    is_file && may_access(path, libc::X_OK)
}

/// What the executable file at `path` has against the agent. For a script, its interpreter counts.
pub fn obstacle_in(path: &CStr) -> Option<Obstacle> {
    examine(path, DEEPEST_SCRIPT)
}

fn examine(path: &CStr, scripts_left: usize) -> Option<Obstacle> {
    let mut start = [0; 256];
    let Some(file) = File::open(path) else { return changes_id(path).then_some(Obstacle::SetId) };
    file.copy(0, &mut start)?;
    if let Some(line) = start.strip_prefix(b"#!") {
        let name = line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
        let mut interpreter = [0; 256];
        interpreter.get_mut(..name.len())?.copy_from_slice(name);
        let interpreter = CStr::from_bytes_until_nul(&interpreter).ok()?;
        return is_executable(interpreter)
            .then(|| examine(interpreter, scripts_left.checked_sub(1)?))?;
    }
    if !start.starts_with(&elf::MAGIC.to_le_bytes()) {
        return None;
    }
    let machine = file.load(mem::offset_of!(Elf64_Ehdr, e_machine), 2)?;
    if start[libc::EI_CLASS] != libc::ELFCLASS64 || machine != ELF_MACHINE.into() {
        return Some(Obstacle::OtherCpu);
    }
    if changes_id(path) {
        return Some(Obstacle::SetId);
    }
    let mut loaders = Image { start: 0, bias: 0 }.segments_in(&file, libc::PT_INTERP, 0);
    (loaders.next().is_none() && !is_loader(path)).then_some(Obstacle::Static)
}

/// The loader then ignores `LD_PRELOAD`.
fn changes_id(path: &CStr) -> bool {
    let Some(file) = status(path) else { return false };
    // SAFETY: these have no preconditions.
    let [uid, euid, gid, egid] =
        unsafe { [libc::getuid(), libc::geteuid(), libc::getgid(), libc::getegid()] };
    let euid = if file.st_mode & libc::S_ISUID != 0 { file.st_uid } else { euid };
    let egid = if file.st_mode & libc::S_ISGID != 0 { file.st_gid } else { egid };
    let name = c"security.capability".as_ptr();
    // SAFETY: both are C strings, and only the size is asked for.
    let has_capabilities =
        || unsafe { libc::getxattr(path.as_ptr(), name, core::ptr::null_mut(), 0) } > 0;
    (euid, egid) != (uid, gid) || uid != 0 && has_capabilities()
}

/// It can be run as a command, and then preloads as usual.
fn is_loader(path: &CStr) -> bool {
    let name = file_name(path.to_bytes());
    name.starts_with(b"ld-") || name.starts_with(b"ld.so")
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The inode of the last file that we had to leave open.
static LEFT_OPEN: AtomicU64 = AtomicU64::new(0);

struct File {
    descriptor: c_int,
    inode: u64,
}

impl File {
    fn open(path: &CStr) -> Option<Self> {
        let inode = Some(status(path)?.st_ino).filter(|&it| it != LEFT_OPEN.load(Relaxed))?;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        // SAFETY: the path is a C string. Unlike `open`, this is no cancellation point.
        let file = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) };
        (file >= 0).then(|| Self { descriptor: file as c_int, inode })
    }

    /// Whether this process may hold a POSIX lock on the file. The kernel shows only one holder.
    fn may_be_locked(&self) -> bool {
        // SAFETY: all zeros is a valid `flock`, which covers the whole file.
        unsafe {
            let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..mem::zeroed() };
            libc::syscall(libc::SYS_fcntl, self.descriptor, libc::F_OFD_GETLK, &raw mut lock) == 0
                && lock.l_type != libc::F_UNLCK as _
                && (lock.l_pid == libc::getpid() || lock.l_type == libc::F_RDLCK as _)
        }
    }
}

impl Memory for File {
    /// What lies past the end of the file is left as it was.
    fn copy(&self, position: usize, into: &mut [u8]) -> Option<()> {
        let (start, size) = (into.as_mut_ptr(), into.len());
        // SAFETY: the buffer has that size.
        (unsafe { libc::syscall(libc::SYS_pread64, self.descriptor, start, size, position) } > 0)
            .then_some(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // Closing any descriptor of a file, even by `exec`, releases the process's locks on it.
        if self.may_be_locked() {
            LEFT_OPEN.store(self.inode, Relaxed);
            // SAFETY: the descriptor is ours.
            unsafe { libc::syscall(libc::SYS_fcntl, self.descriptor, libc::F_SETFD, 0) };
        } else {
            // SAFETY: as above.
            unsafe { libc::syscall(libc::SYS_close, self.descriptor) };
        }
    }
}
