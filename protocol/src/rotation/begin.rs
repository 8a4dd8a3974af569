//! Finding a new run its file, without displacing a run that is in progress.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
use stacktick_profile::recording::{Opening, RunFile};
use stacktick_sys::proc::Stat;
use stacktick_sys::{signal, time};

use super::finished::{Finished, numbered};
use crate::{Options, Run};

const MOST_RUNS_AT_ONCE: u32 = 10_000;
/// As in the kernel.
const MOST_LINKS: usize = 40;
/// Each new attempt means that another run has started under the same name in that instant.
const ATTEMPTS: usize = 100;

pub struct Begun {
    /// Keeps other runs away for as long as it is open.
    pub file: RunFile,
    /// The new name of a file that was there.
    pub moved: Option<PathBuf>,
}

/// Creates the recording, and gives the options its run and its true path.
pub fn begin_run(options: &mut Options) -> io::Result<Begun> {
    signal::without_write_signals(|| begin(options))
}

fn begin(options: &mut Options) -> io::Result<Begun> {
    let wanted = follow_links(&options.output)?;
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (id, boot_ns) = (start.as_nanos() as u64, time::since_boot().as_nanos() as u64);
    let pid = std::process::id();
    let owner = (pid, start_time(pid).unwrap_or(0));
    for number in 1..=MOST_RUNS_AT_ONCE {
        options.output = numbered(&wanted, number);
        options.run = Some(Run { id, boot_ns, number });
        let opening = Opening { start: start + options.delay, owner, is_renamed: number > 1 };
        if let Some(begun) = claim(options, id, opening)? {
            return Ok(begun);
        }
    }
    Err(io::Error::other(format!("{MOST_RUNS_AT_ONCE} other runs are using that name")))
}

/// `None` once the process has ended.
fn start_time(pid: u32) -> Option<u64> {
    Stat::of(pid).filter(|stat| !stat.is_zombie).map(|stat| stat.start)
}

/// Whether the calling process began the run, be it as another program before an `exec`.
pub fn is_owner(file: &RunFile) -> bool {
    let is_this = |(pid, start)| pid == std::process::id() && start_time(pid) == Some(start);
    file.opening().is_some_and(|opening| is_this(opening.owner))
}

/// The path of the file that `path` leads to, which need not exist.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // The kernel refuses a link that another user has planted in a shared folder.
    match fs::metadata(path) {
        Ok(file) if !file.is_file() => return Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        if statfs(&path).is_ok_and(|it| it.filesystem_type() == PROC_SUPER_MAGIC) {
            return Err(io::Error::other(
                "it leads to an open descriptor, and not to a file's name",
            ));
        }
        path.push(target);
    }
    Ok(path)
}

/// Gives `None` if the name belongs to a run in progress.
fn claim(options: &Options, run: u64, opening: Opening) -> io::Result<Option<Begun>> {
    let (path, mut moved) = (&options.output, None);
    for _ in 0..ATTEMPTS {
        match RunFile::create(path, run, opening) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return result.map(|file| Some(Begun { file, moved })),
        }
        if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) {
            return Ok(None);
        }
        let earlier = match fs::File::open(path) {
            Ok(file) => RunFile::from_file(file),
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            // Another user's recording may be in progress, for all that we can tell.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
            Err(error) => return Err(error),
        };
        if is_in_progress(&earlier) {
            return Ok(None);
        }
        if earlier.is_at(path) {
            moved = move_aside(&earlier, options)?.or(moved);
        }
    }
    Ok(None)
}

/// Otherwise the file is now locked against other runs that start.
fn is_in_progress(file: &RunFile) -> bool {
    if matches!(file.file().try_lock(), Err(TryLockError::WouldBlock)) {
        return true;
    }
    // Nobody holds the lock while the run's only process is in `exec`.
    let is_alive = |(pid, start)| pid != std::process::id() && start_time(pid) == Some(start);
    file.header().is_some_and(|header| !header.closed)
        && file.opening().is_some_and(|opening| is_alive(opening.owner))
}

fn move_aside(earlier: &RunFile, options: &Options) -> io::Result<Option<PathBuf>> {
    let path = &options.output;
    if earlier.is_blank() || earlier.file().metadata()?.len() == 0 {
        return fs::remove_file(path).map(|()| None);
    }
    // A service that keeps restarting would overwrite NAME.tick.old before anybody had read it.
    let start: Option<Duration> = earlier.start().filter(|_| options.rotate.is_some());
    let Some(start) = start else {
        let aside = path.with_added_extension("old");
        return fs::rename(path, &aside).map(|()| Some(aside));
    };
    let finished = Finished::of(options);
    let aside = finished.path_for(earlier, start);
    let _ = RunFile::open(path).and_then(|file| file.close_run());
    fs::rename(path, &aside)?;
    finished.prune(options.keep, &aside);
    Ok(Some(aside))
}
