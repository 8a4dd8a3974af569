//! What `/proc` says of another process.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, geteuid};
use stacktick_profile::Profile;
use stacktick_protocol::proc::Stat;
use stacktick_symbolizer::Symbolizer;

use super::user::User;
use crate::agent;

const NO_SUCH_PROCESS: &str = "there is no such process; `ps -e` lists them";

pub struct Target {
    pub pid: u32,
    /// Its id in its own pid namespace.
    pub own_pid: u32,
    pub user: User,
    /// Tells it from a later process with its id.
    start: u64,
    root: OwnedFd,
}

/// A thread's id in our pid namespace, and in its own.
#[derive(Clone, Copy)]
pub struct ThreadIds {
    pub outer: u32,
    pub inner: u32,
}

/// The files that it has mapped, by its own paths.
pub struct Libraries(Vec<String>);

/// A folder of the target's, held open so that its path stays within the target's root.
pub struct Folder(OwnedFd);

pub(super) fn field<'a>(status: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap_or_default().split_whitespace()
}

/// A set of signals or of capabilities.
pub(super) fn bits(status: &str, name: &str) -> Result<u64> {
    Ok(u64::from_str_radix(field(status, name).next().unwrap_or_default(), 16)?)
}

fn refusal(error: io::Error, user: User) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied if geteuid().is_root() => {
            anyhow!("permission is denied; in a container, add the capability SYS_PTRACE")
        }
        ErrorKind::PermissionDenied if geteuid().as_raw() == user.uid => {
            anyhow!("permission is denied, as it has other groups or privileges; run as root")
        }
        ErrorKind::PermissionDenied => {
            anyhow!(
                "permission is denied, as it belongs to user {}; run as that user or as root",
                user.uid
            )
        }
        ErrorKind::NotFound => anyhow!("it has ended"),
        _ => error.into(),
    }
}

/// Whether the process that started at that time has ended, or does within a moment.
fn is_ending(pid: u32, start: u64) -> bool {
    let is_alive = || {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
        Stat::of(pid).is_some_and(|stat| stat.start == start && (!stat.is_zombie || threads > 1))
    };
    let mut pauses = (0..30).map(|_| std::thread::sleep(Duration::from_millis(10)));
    !is_alive() || pauses.any(|()| !is_alive())
}

impl Target {
    pub fn find(pid: u32) -> Result<Self> {
        let start = Stat::of(pid).context(NO_SUCH_PROCESS)?.start;
        let status = fs::read(format!("/proc/{pid}/status")).ok().context(NO_SUCH_PROCESS)?;
        let status = String::from_utf8_lossy(&status);
        let numbers = |name| field(&status, name).filter_map(|number| number.parse::<u32>().ok());
        if let Some(process) = numbers("Tgid").find(|&process| process != pid) {
            bail!("it is a thread; give the id of its process, {process}");
        }
        let is_zombie = field(&status, "State").next() == Some("Z");
        if is_zombie && !is_ending(pid, start) {
            bail!("its main thread has ended, which hides it; start it under `stacktick record`");
        }
        let effective = |name| numbers(name).nth(1).context(NO_SUCH_PROCESS);
        let user = User { uid: effective("Uid")?, gid: effective("Gid")? };
        let root = open(&*format!("/proc/{pid}/root"), OFlag::O_PATH, Mode::empty());
        let root = root.map_err(|error| refusal(error.into(), user))?;
        let own_pid = numbers("NSpid").last().unwrap_or(pid);
        Ok(Self { pid, own_pid, user, start, root })
    }

    pub fn refusal(&self, error: io::Error) -> Error {
        refusal(error, self.user)
    }

    /// A process that is ending fails in many ways, which all have one cause.
    pub fn explain(&self, error: Error) -> Error {
        if self.has_ended() { anyhow!("it has ended") } else { error }
    }

    pub fn has_ended(&self) -> bool {
        is_ending(self.pid, self.start)
    }

    /// A file of its folder in `/proc`.
    pub fn read(&self, name: &str) -> Result<String> {
        let bytes = fs::read(format!("/proc/{}/{name}", self.pid));
        Ok(String::from_utf8_lossy(&bytes.map_err(|error| self.refusal(error))?).into_owned())
    }

    pub fn check_running(&self) -> Result<()> {
        let state = field(&self.read("status")?, "State").next().map(str::to_lowercase);
        ensure!(state.as_deref() != Some("z"), "it has ended");
        ensure!(
            state.as_deref() != Some("t"),
            "it is stopped; let it go on, as with `kill -CONT {}`",
            self.pid
        );
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.read("status").is_ok_and(|status| field(&status, "State").next() == Some("T"))
    }

    pub fn catches(&self, signal: Signal) -> Result<bool> {
        let status = self.read("status")?;
        let caught = bits(&status, "SigCgt")?;
        Ok(caught >> (signal as i32 - 1) & 1 != 0)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let is_same = Stat::of(self.pid).is_some_and(|stat| stat.start == self.start);
        let sent =
            if is_same { kill(Pid::from_raw(self.pid as i32), signal) } else { Err(Errno::ENOENT) };
        sent.map_err(|error| self.refusal(error.into()))
    }

    pub fn age(&self) -> Duration {
        Stat::of(self.pid).and_then(|stat| stat.age()).unwrap_or(Duration::MAX)
    }

    /// Their folders in `/proc`. The kernel keeps 15 bytes of a name.
    pub fn threads_named(&self, name: &str) -> Vec<PathBuf> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten();
        let is_named = |thread: &PathBuf| {
            fs::read(thread.join("comm")).is_ok_and(|own| own.trim_ascii_end() == name.as_bytes())
        };
        threads.flatten().map(|thread| thread.path()).filter(is_named).collect()
    }

    pub fn thread_ids(&self) -> Vec<ThreadIds> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten();
        let ids = |thread: fs::DirEntry| {
            let outer = thread.file_name().to_str()?.parse().ok()?;
            let status = self.read(&format!("task/{outer}/status")).ok()?;
            let inner = field(&status, "NSpid").last().and_then(|id| id.parse().ok());
            Some(ThreadIds { outer, inner: inner.unwrap_or(outer) })
        };
        threads.flatten().filter_map(ids).collect()
    }

    pub fn libraries(&self) -> Result<Libraries> {
        let maps = self.read("maps")?;
        let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        Ok(Libraries(paths.map(|path| path.trim_end_matches(" (deleted)").to_owned()).collect()))
    }

    /// Opens what the target means by an absolute path.
    pub fn open(&self, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        super::in_root::open(&self.root, path, flags)
    }

    pub fn folder(&self, path: &str) -> io::Result<Folder> {
        self.open(path.as_ref(), OFlag::O_PATH | OFlag::O_DIRECTORY).map(Folder)
    }

    /// Whether a path means the same to it as to us.
    pub fn shares(&self, path: &Path) -> bool {
        let theirs =
            self.open(path, OFlag::O_PATH).and_then(|file| fs::File::from(file).metadata());
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        identity(theirs).is_some_and(|theirs| Some(theirs) == identity(fs::metadata(path)))
    }

    /// Adds inlines and lines, from the binaries as the target sees them.
    pub fn symbolize(&self, profile: &mut Profile) {
        let (modules, maps) = (profile.modules.clone(), self.read("maps").unwrap_or_default());
        for (id, module) in modules.iter() {
            let (path, theirs) = (Path::new(&module.path), format!("/proc/{}/root", self.pid));
            if let Some(link) = self.deleted_file(&maps, &module.path) {
                profile.modules[id].path = link;
            } else if path.is_absolute() && !self.shares(path) && Path::new(&theirs).exists() {
                profile.modules[id].path.insert_str(0, &theirs);
            }
        }
        Symbolizer::new(Vec::new()).symbolize(profile);
        profile.modules = modules;
    }

    /// The way to a file that is deleted but still mapped, if we have the privilege to take it.
    fn deleted_file(&self, maps: &str, path: &str) -> Option<String> {
        let ending = format!(" {path} (deleted)");
        let range = maps.lines().find(|line| line.ends_with(&ending))?.split(' ').next()?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        Some(format!("/proc/{}/map_files/{start}-{end}", self.pid))
            .filter(|link| fs::metadata(link).is_ok())
    }
}

impl Libraries {
    pub fn find(&self, name_start: &str) -> Option<&str> {
        let is_it =
            |path: &&str| path.rsplit('/').next().is_some_and(|it| it.starts_with(name_start));
        self.0.iter().map(String::as_str).find(is_it)
    }

    pub fn jvm(&self) -> Option<&str> {
        self.find("libjvm.so")
    }

    /// The path of a JVM's `hsperfdata` file within its `/tmp`.
    pub fn counters(&self, own_pid: u32) -> Option<String> {
        let within_tmp = |path: &String| Some(path[path.rfind("/hsperfdata_")? + 1..].to_owned());
        self.0.iter().filter_map(within_tmp).find(|path| path.ends_with(&format!("/{own_pid}")))
    }

    pub fn agent(&self) -> Option<&str> {
        self.find(agent::FILE_NAME)
    }
}

impl Folder {
    /// A path that we can use, whichever user we act as.
    pub fn join(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }
}
