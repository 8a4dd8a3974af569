//! One look at one thread: is it waiting, and where?

use std::io;
use std::time::Duration;

use stacktick_sampler::threads::{self, Descriptors, Sampled};
use stacktick_sampler::{Rest, Unsampled, ask_resting, sample_resting};
use stacktick_unwind::arch::Sleep;

use crate::scheduler;

/// A thread that wakes while its stack is read is mostly waiting again a moment later.
const ATTEMPTS: usize = 3;

pub enum Seen {
    Ended,
    Runnable,
    /// In the wait whose sample has this token.
    Resting(u32),
    Lost(&'static str),
}

/// A wait that has been sampled.
pub struct Wait {
    pub token: u32,
    /// For as long as the thread's clock shows this, it has not left.
    cpu_time: Duration,
    /// If it was signalled: where it waited, and its count of runs once it has answered.
    asked: Option<(Rest, u64)>,
}

pub struct Looker {
    descriptors: Option<Descriptors>,
    last_token: u32,
}

impl Looker {
    pub fn new() -> Self {
        Self { descriptors: Descriptors::learn(), last_token: 0 }
    }

    /// `wait` is what the last look at the thread has left.
    pub fn look(&mut self, thread: Sampled, wait: &mut Option<Wait>) -> Seen {
        for attempt in 0..ATTEMPTS {
            let Some(cpu_time) = threads::cpu_time(thread.tid) else { return Seen::Ended };
            if let Some(same) = wait.as_ref().filter(|wait| wait.cpu_time == cpu_time) {
                return Seen::Resting(same.token);
            }
            let earlier = wait.take();
            let (rest, system_call) = match scheduler::sleep(thread.tid) {
                Ok(Some(Sleep { pc: 0, .. })) => return Seen::Ended,
                Ok(Some(Sleep { pc, sp, number, .. })) => (Rest { pc, sp }, number as i64),
                Ok(None) if attempt == 0 => return Seen::Runnable,
                Ok(None) => continue,
                Err(error) => return unreadable(thread, &error),
            };
            let runs = || scheduler::scheduling(thread.tid).map(|now| now.runs);
            if let Some(Wait { token, asked: Some(asked), .. }) = earlier
                && Some(asked) == runs().map(|runs| (rest, runs))
            {
                *wait = Some(Wait { token, cpu_time, asked: None });
                return Seen::Resting(token);
            }
            self.last_token = self.last_token.wrapping_add(1);
            let token = self.last_token;
            let has_not_run = || threads::cpu_time(thread.tid) == Some(cpu_time);
            let asked = match sample_resting(thread, rest, token, self.descriptors, has_not_run) {
                Ok(()) => None,
                Err(Unsampled::Woke) => continue,
                Err(Unsampled::Lost(loss)) => return Seen::Lost(loss.cause()),
                // The signal would outlast an `exec`, and end the new program.
                Err(Unsampled::NeedsSignal) => match runs().filter(|_| !is_exec(system_call)) {
                    Some(runs) if ask_resting(thread, token) => Some((rest, runs + 1)),
                    _ => return Seen::Lost("a waiting thread could not be signalled"),
                },
            };
            *wait = Some(Wait { token, cpu_time, asked });
            return Seen::Resting(token);
        }
        Seen::Lost("a wait ended while its stack was read")
    }
}

fn is_exec(system_call: i64) -> bool {
    [libc::SYS_execve, libc::SYS_execveat].contains(&system_call)
}

fn unreadable(thread: Sampled, error: &io::Error) -> Seen {
    match threads::cpu_time(thread.tid) {
        None => Seen::Ended,
        Some(_) if error.kind() == io::ErrorKind::PermissionDenied => {
            Seen::Lost("a process that has changed its user may not see its own threads' waits")
        }
        Some(_) => Seen::Lost("/proc does not show the threads' waits"),
    }
}
