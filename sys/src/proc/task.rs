//! What the kernel tells of the process's threads without disturbing them.

use core::time::Duration;

use super::files::{self, numbers_in, of_thread, own};
use super::process::Stat;
use crate::arch::Sleep;
use crate::time;
use crate::with_std::*;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};

/// The folder that lists the process's threads.
pub struct Tasks(File);

impl Tasks {
    pub fn open() -> Option<Self> {
        File::open("/proc/self/task").ok().map(Self)
    }

    /// Their ids, in order.
    pub fn list(&self) -> Vec<u32> {
        numbers_in(&self.0)
    }

    pub fn count(&self) -> u64 {
        // The folder has a link for each thread, and two more.
        self.0.metadata().map_or(0, |folder| folder.nlink().saturating_sub(2))
    }

    /// Whether the main thread has ended, and the calling one is the only other.
    pub fn is_caller_alone(&self) -> bool {
        self.count() == 2 && Stat::own().is_some_and(|stat| stat.is_zombie)
    }
}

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

fn text(tid: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&files::read(of_thread(tid, name))?).into_owned())
}

pub fn thread_name(tid: u32) -> Option<String> {
    text(tid, "comm").map(|name| name.strip_suffix('\n').unwrap_or(&name).to_owned())
}

impl Task {
    /// `None` once it has ended.
    pub fn of(tid: u32) -> Option<Self> {
        let cpu_time = time::thread_cpu(tid).unwrap_or_default();
        let (name, status) = (thread_name(tid)?, text(tid, "status")?);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let state = field("State:")?.chars().next().filter(|state| !"ZX".contains(*state))?;
        let blocked = u64::from_str_radix(field("SigBlk:")?, 16).ok()?;
        let sleep = sleep(tid).ok().flatten().filter(|sleep| sleep.pc != 0);
        Some(Self { name, state, blocked: blocked | awaited_signals(tid, sleep), sleep, cpu_time })
    }

    pub fn has_run_since(&self, tid: u32) -> bool {
        crate::memory::order_reads();
        time::thread_cpu(tid) != Some(self.cpu_time)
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
    let (memory, mut set) = (File::open(own("mem")), [0; 8]);
    let read = memory.and_then(|memory| memory.read_exact_at(&mut set, sleep.arguments[0] as u64));
    read.map_or(u64::MAX, |()| u64::from_ne_bytes(set))
}

#[derive(Clone, Copy)]
pub struct Scheduling {
    pub cpu_time: Duration,
    /// All the time that it has waited for a CPU.
    pub queued: Duration,
    /// How often it has been given one.
    pub runs: u64,
}

/// With a single read, since wall-clock sampling makes many.
fn read_line<T>(tid: u32, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
    let mut buffer = [0; 256];
    let length = File::open(of_thread(tid, name))?.read(&mut buffer)?;
    let text = buffer.get(..length).and_then(|bytes| str::from_utf8(bytes).ok());
    text.and_then(parse).ok_or(io::ErrorKind::InvalidData.into())
}

/// `None` if it is on a CPU or waits for one. The pc is 0 if it has ended. A process that has
/// changed its user may not read this of itself.
pub fn sleep(tid: u32) -> io::Result<Option<Sleep>> {
    read_line(tid, "syscall", |text| {
        let mut words = text.split_ascii_whitespace();
        // Outside a call, as in a page fault, the number is -1 and there are no arguments.
        let Ok(number) = words.next()?.parse::<isize>() else { return Some(None) };
        let mut values = words.map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (pc, sp) = (values.next_back()??, values.next_back()??);
        let arguments = core::array::from_fn(|_| values.next().flatten().unwrap_or(0));
        Some(Some(Sleep { number: number as usize, arguments, sp, pc }))
    })
}

pub fn scheduling(tid: u32) -> Option<Scheduling> {
    let parse = |text: &str| {
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        let [cpu_time, queued] = [numbers.next()??, numbers.next()??].map(Duration::from_nanos);
        Some(Scheduling { cpu_time, queued, runs: numbers.next()?? })
    };
    read_line(tid, "schedstat", parse).ok()
}
