//! Runs the command as if nothing stood between it and whoever started us.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getsid};
use stacktick_protocol::time;

use super::audit::Audit;
use super::control::MUST_STOP;
use super::status_line::StatusLine;

pub const REDRAW: Duration = Duration::from_millis(250);
pub const ENDINGS: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// With the real-time signals.
const OTHERS_RELAYED: [c_int; 6] =
    [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGWINCH, libc::SIGABRT, libc::SIGPWR];

static INHERITED_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// Runs before Rust's runtime ignores SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: ignoring a signal needs no handler.
        INHERITED_SIGPIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Relaxed);
    }
    note
};

pub struct Child {
    pid: Pid,
    awaited: libc::sigset_t,
    inherited_mask: libc::sigset_t,
}

pub struct Ending {
    /// As a shell reports it.
    pub status: u8,
    pub has_survivors: bool,
}

fn set_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    // SAFETY: both sets are valid, and the call is async-signal-safe.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(how, set, &mut old);
        old
    }
}

pub fn pass_on_sigpipe(command: &mut Command) {
    // SAFETY: the call is async-signal-safe, and the action is one of the two without a handler.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Relaxed));
            Ok(())
        });
    }
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        // Orphans then become our children, which is how we know when the last has ended.
        prctl::set_child_subreaper(true)?;
        let signals =
            ENDINGS.into_iter().chain(OTHERS_RELAYED).chain([libc::SIGCHLD, libc::SIGTSTP]);
        let signals = signals.chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        // SAFETY: all zeros is an empty set, and the default action needs no handler.
        let (awaited, on_child) = unsafe {
            let mut set = mem::zeroed();
            signals.for_each(|signal| _ = libc::sigaddset(&mut set, signal));
            (set, libc::signal(libc::SIGCHLD, libc::SIG_DFL))
        };
        let inherited_mask = set_mask(libc::SIG_BLOCK, &awaited);
        // SAFETY: the closure makes only async-signal-safe calls, and puts back an action that is
        // either of the two without a handler.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGCHLD, on_child);
                set_mask(libc::SIG_SETMASK, &inherited_mask);
                Ok(())
            });
        }
        pass_on_sigpipe(&mut command);
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        // SAFETY: as above. A write past `ulimit -f` then fails, and can be reported.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        Ok(Self { pid, awaited, inherited_mask })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// `None` if `stacktick stop` comes first.
    pub fn wait(
        &mut self,
        for_descendants: bool,
        mut line: Option<&mut StatusLine>,
        audit: &mut Audit,
    ) -> Option<Ending> {
        let (mut status, mut is_interrupted) = (None, false);
        loop {
            let (must_stop, has_children) =
                (MUST_STOP.swap(false, Relaxed), self.reap(&mut status, audit));
            is_interrupted |= must_stop;
            if let Some(status) =
                status.filter(|_| !has_children || !for_descendants || is_interrupted)
            {
                return Some(Ending { status, has_survivors: has_children && !must_stop });
            }
            if must_stop {
                return None;
            }
            line.iter_mut().for_each(|line| line.draw());
            let due =
                audit.keep_schedule().map(|due| due.saturating_duration_since(Instant::now()));
            let Some(info) = self.next_signal(due.unwrap_or(REDRAW).min(REDRAW)) else { continue };
            is_interrupted |= ENDINGS.contains(&info.si_signo);
            if status.is_none() {
                self.relay(&info);
            }
            if info.si_signo == libc::SIGTSTP {
                line.iter_mut().for_each(|line| line.erase());
                let _ = kill(getpid(), Signal::SIGSTOP);
                let _ = status.is_none().then(|| kill(self.pid, Signal::SIGCONT));
            }
        }
    }

    /// From here on, Ctrl-C ends us. The recording is whole by then.
    pub fn stop_relaying(self) {
        while self.next_signal(Duration::ZERO).is_some() {}
        set_mask(libc::SIG_SETMASK, &self.inherited_mask);
    }

    /// Returns whether any child is left.
    fn reap(&self, status: &mut Option<u8>, audit: &mut Audit) -> bool {
        loop {
            let mut raw = 0;
            // SAFETY: all zeros is a valid `rusage`, and both results are writable.
            let (pid, usage) = unsafe {
                let mut usage: libc::rusage = mem::zeroed();
                (libc::wait4(-1, &mut raw, libc::WNOHANG, &mut usage), usage)
            };
            if pid <= 0 {
                return pid == 0;
            }
            audit.note_reaped(pid as u32, time::cpu_in(&usage));
            if pid == self.pid.as_raw() {
                let ending = std::process::ExitStatus::from_raw(raw);
                *status =
                    ending.signal().map(|signal| 128 + signal).or(ending.code()).map(|it| it as u8);
            }
        }
    }

    fn next_signal(&self, limit: Duration) -> Option<libc::siginfo_t> {
        let limit = libc::timespec { tv_sec: 0, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: all zeros is a valid `siginfo_t`, and the pointers are valid.
        unsafe {
            let mut info = mem::zeroed();
            (libc::sigtimedwait(&self.awaited, &mut info, ptr::from_ref(&limit)) > 0)
                .then_some(info)
        }
    }

    /// The terminal signals the whole foreground group, so the command has those already. Only a
    /// hang-up goes to the session's leader alone.
    fn relay(&self, info: &libc::siginfo_t) {
        let is_leader = || getsid(None) == Ok(getpid());
        // SAFETY: a signal that a process sent carries the sender's id.
        let is_from_another = info.si_code <= 0 && unsafe { info.si_pid() } != self.pid.as_raw();
        if info.si_signo != libc::SIGCHLD
            && (is_from_another || info.si_signo == libc::SIGHUP && is_leader())
        {
            // SAFETY: the command has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.pid.as_raw(), info.si_signo) };
        }
    }
}
