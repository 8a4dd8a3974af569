//! What the kernel says of the process's threads.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use stacktick_sampler::threads;
use stacktick_unwind::arch::Sleep;

use crate::scheduler;

#[derive(Clone)]
pub struct Task {
    pub name: String,
    /// As `ps` shows it.
    pub state: char,
    /// The signals that would not reach our handler now.
    pub blocked: u64,
    pub sleep: Option<Sleep>,
    /// From before the rest was read.
    cpu_time: Duration,
}

pub fn list() -> Vec<u32> {
    File::open("/proc/self/task")
        .map(|mut tasks| crate::threads::list(&mut tasks))
        .unwrap_or_default()
}

fn text(tid: u32, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/self/task/{tid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl Task {
    /// `None` once it has ended.
    pub fn of(tid: u32) -> Option<Self> {
        let cpu_time = threads::cpu_time(tid).unwrap_or_default();
        let (name, status) = (text(tid, "comm")?, text(tid, "status")?);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let state = field("State:")?.chars().next().filter(|state| !"ZX".contains(*state))?;
        let blocked = u64::from_str_radix(field("SigBlk:")?, 16).ok()?;
        let sleep = scheduler::sleep(tid).ok().flatten().filter(|sleep| sleep.pc != 0);
        let awaited = awaited_signals(tid, sleep);
        let name = name.strip_suffix('\n').unwrap_or(&name).to_owned();
        Some(Self { name, state, blocked: blocked | awaited, sleep, cpu_time })
    }

    pub fn has_run_since(&self, tid: u32) -> bool {
        threads::cpu_time(tid) != Some(self.cpu_time)
    }
}

/// While a thread is in `sigwait` these count as open, but it would take ours for its own.
fn awaited_signals(tid: u32, sleep: Option<Sleep>) -> u64 {
    let Some(sleep) = sleep else {
        let waits = text(tid, "wchan").is_some_and(|place| place.contains("sigtimedwait"));
        return if waits { u64::MAX } else { 0 };
    };
    if sleep.number != libc::SYS_rt_sigtimedwait as usize {
        return 0;
    }
    // Not by a guarded read, since OpenJ9 keeps the faults for itself.
    let (memory, mut set) = (File::open("/proc/thread-self/mem"), [0; 8]);
    let read = memory.and_then(|memory| memory.read_exact_at(&mut set, sleep.arguments[0] as u64));
    read.map_or(u64::MAX, |()| u64::from_ne_bytes(set))
}

pub fn exists(tid: u32) -> bool {
    fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true)
}
