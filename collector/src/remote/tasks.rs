//! What the kernel says of the process's threads.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

pub struct Task {
    pub name: String,
    /// As `ps` shows it.
    pub state: char,
    /// The signals that would not reach our handler now.
    pub blocked: u64,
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
        let (name, status) = (text(tid, "comm")?, text(tid, "status")?);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let state = field("State:")?.chars().next().filter(|state| !"ZX".contains(*state))?;
        let blocked = u64::from_str_radix(field("SigBlk:")?, 16).ok()?;
        let awaited = if state == 'R' { 0 } else { awaited_signals(tid) };
        let name = name.strip_suffix('\n').unwrap_or(&name).to_owned();
        Some(Self { name, state, blocked: blocked | awaited })
    }
}

/// While a thread is in `sigwait` these count as open, but it would take ours for its own.
fn awaited_signals(tid: u32) -> u64 {
    // A process that has changed its user may not read this of itself.
    let Some(call) = text(tid, "syscall") else {
        let waits = text(tid, "wchan").is_some_and(|place| place.contains("sigtimedwait"));
        return if waits { u64::MAX } else { 0 };
    };
    let mut words = call.split_whitespace();
    if words.next().and_then(|number| number.parse().ok()) != Some(libc::SYS_rt_sigtimedwait) {
        return 0;
    }
    let set = words.next().and_then(|set| u64::from_str_radix(set.strip_prefix("0x")?, 16).ok());
    // Not by a guarded read, since OpenJ9 keeps the faults for itself.
    let read = |address| {
        let (memory, mut set) = (File::open("/proc/thread-self/mem").ok()?, [0; 8]);
        memory.read_exact_at(&mut set, address).ok().map(|()| u64::from_ne_bytes(set))
    };
    set.and_then(read).unwrap_or(u64::MAX)
}

pub fn exists(tid: u32) -> bool {
    fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true)
}
