//! What the kernel tells of one of the process's threads without disturbing it.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use stacktick_unwind::arch::Sleep;

#[derive(Clone, Copy)]
pub struct Scheduling {
    pub cpu_time: Duration,
    /// All the time that it has waited for a CPU.
    pub queued: Duration,
    /// How often it has been given one.
    pub runs: u64,
}

fn read<T>(tid: u32, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
    let mut buffer = [0; 256];
    let length = File::open(format!("/proc/self/task/{tid}/{name}"))?.read(&mut buffer)?;
    let text = str::from_utf8(&buffer[..length]).ok();
    text.and_then(parse).ok_or(io::ErrorKind::InvalidData.into())
}

/// `None` if it is on a CPU or waits for one. The pc is 0 if it has ended. A process that has
/// changed its user may not read this of itself.
pub fn sleep(tid: u32) -> io::Result<Option<Sleep>> {
    read(tid, "syscall", |text| {
        let mut words = text.split_ascii_whitespace();
        // Outside a call, as in a page fault, the number is -1 and there are no arguments.
        let Ok(number) = words.next()?.parse::<isize>() else { return Some(None) };
        let mut values = words.map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (pc, sp) = (values.next_back()??, values.next_back()??);
        let arguments = std::array::from_fn(|_| values.next().flatten().unwrap_or(0));
        Some(Some(Sleep { number: number as usize, arguments, sp, pc }))
    })
}

pub fn scheduling(tid: u32) -> Option<Scheduling> {
    let parse = |text: &str| {
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        let [cpu_time, queued] = [numbers.next()??, numbers.next()??].map(Duration::from_nanos);
        Some(Scheduling { cpu_time, queued, runs: numbers.next()?? })
    };
    read(tid, "schedstat", parse).ok()
}
