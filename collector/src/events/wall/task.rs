//! What the kernel tells of one of the process's threads without disturbing it.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use stacktick_sampler::Rest;

pub enum Activity {
    /// On a CPU, or waiting for one.
    Runnable,
    Resting {
        rest: Rest,
        system_call: i64,
    },
}

#[derive(Clone, Copy)]
pub struct Scheduling {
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

pub fn activity(tid: u32) -> io::Result<Activity> {
    read(tid, "syscall", |text| {
        let mut words = text.split_ascii_whitespace();
        let Ok(system_call) = words.next()?.parse() else { return Some(Activity::Runnable) };
        let mut last = || usize::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
        let (pc, sp) = (last()?, last()?);
        Some(Activity::Resting { rest: Rest { pc, sp }, system_call })
    })
}

pub fn scheduling(tid: u32) -> Option<Scheduling> {
    let parse = |text: &str| {
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        Some(Scheduling { queued: Duration::from_nanos(numbers.nth(1)??), runs: numbers.next()?? })
    };
    read(tid, "schedstat", parse).ok()
}
