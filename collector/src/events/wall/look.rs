//! One look at one thread: is it waiting, and where?

use std::io;
use std::time::Duration;

use stacktick_sampler::threads::{self, Sampled};
use stacktick_sampler::{Rest, Unsampled, ask_resting, sample_native_part, sample_resting};
use stacktick_unwind::arch::Sleep;

use crate::scheduler;
use crate::tasks::Task;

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

#[derive(Default)]
pub struct Looker {
    last_token: u32,
}

impl Looker {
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
            let mut asked = None;
            let outcome = sample_resting(thread, rest, token, has_not_run).or_else(|cause| {
                let Unsampled::NeedsSignal = cause else { return Err(cause) };
                // The signal would outlast an `exec`, and end the new program.
                let task = Task::of(thread.tid).filter(|_| !is_exec(system_call));
                let runs = runs().filter(|_| has_not_run()).ok_or(Unsampled::Woke)?;
                if task.is_some_and(|task| ask_resting(thread, token, task.blocked)) {
                    asked = Some((rest, runs + 1));
                    return Ok(());
                }
                sample_native_part(thread, rest, token, has_not_run)
            });
            match outcome {
                Ok(()) => {}
                Err(Unsampled::Woke) => continue,
                Err(Unsampled::Lost(loss)) => return Seen::Lost(loss.cause()),
                Err(Unsampled::NeedsSignal) => {
                    return Seen::Lost("a waiting thread blocks signals");
                }
            }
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
    match Task::of(thread.tid) {
        None if threads::cpu_time(thread.tid).is_none() => Seen::Ended,
        Some(Task { state: 'R', .. }) => Seen::Runnable,
        Some(_) if error.kind() == io::ErrorKind::PermissionDenied => {
            Seen::Lost("a process that has changed its user may not see its own threads' waits")
        }
        _ => Seen::Lost("/proc does not show the threads' waits"),
    }
}
