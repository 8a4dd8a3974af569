//! One look at one thread: is it waiting, and where?

use std::io;
use std::time::Duration;

use stacktick_sampler::Event;
use stacktick_sampler::blocked::{Blocked, Unsampled};
use stacktick_sampler::threads::Sampled;
use stacktick_sys::arch::Sleep;
use stacktick_sys::proc::{self, Task};
use stacktick_sys::time::{self, Timer};

use crate::source::Tokens;

/// A thread that wakes while its stack is read is mostly waiting again a moment later.
const ATTEMPTS: usize = 3;

pub enum Seen {
    Ended,
    Runnable,
    /// In the wait whose sample has this token.
    Blocked(u32),
    Lost(&'static str),
}

/// A wait that has been sampled.
pub struct Wait {
    pub token: u32,
    /// For as long as the thread's clock shows this, it has not left.
    cpu_time: Duration,
    /// If it was signalled: its pc and stack pointer, its count of runs once it has answered, and
    /// the timer that sends the signal.
    asked: Option<((usize, usize, u64), Timer)>,
}

#[derive(Default)]
pub struct Looker {
    tokens: Tokens,
}

impl Looker {
    /// `wait` is what the last look at the thread has left.
    pub fn look(&mut self, thread: Sampled, wait: &mut Option<Wait>) -> Seen {
        for attempt in 0..ATTEMPTS {
            let Some(cpu_time) = time::thread_cpu(thread.tid) else { return Seen::Ended };
            if let Some(same) = wait.as_ref().filter(|wait| wait.cpu_time == cpu_time) {
                return Seen::Blocked(same.token);
            }
            let earlier = wait.take();
            let sleep = match proc::sleep(thread.tid) {
                Ok(Some(Sleep { pc: 0, .. })) => return Seen::Ended,
                Ok(Some(sleep)) => sleep,
                Ok(None) if attempt == 0 => return Seen::Runnable,
                Ok(None) => continue,
                Err(error) => return unreadable(thread, &error),
            };
            let runs = || proc::scheduling(thread.tid).map(|now| now.runs);
            if let Some(Wait { token, asked: Some((asked, _)), .. }) = earlier
                && Some(asked) == runs().map(|runs| (sleep.pc, sleep.sp, runs))
            {
                *wait = Some(Wait { token, cpu_time, asked: None });
                return Seen::Blocked(token);
            }
            let token = self.tokens.take();
            let has_not_run = || time::thread_cpu(thread.tid) == Some(cpu_time);
            let (blocked, mut asked) = (Blocked { thread, sleep, event: Event::WALL, token }, None);
            let outcome = blocked.sample(has_not_run).or_else(|cause| {
                let Unsampled::NeedsSignal = cause else { return Err(cause) };
                let task = Task::of(thread.tid);
                let runs = runs().filter(|_| has_not_run()).ok_or(Unsampled::Woke)?;
                let timer = task.and_then(|task| blocked.ask(task.blocked));
                asked = timer.map(|timer| ((sleep.pc, sleep.sp, runs + 1), timer));
                if asked.is_some() { Ok(()) } else { blocked.sample_native_part(has_not_run) }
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
            return Seen::Blocked(token);
        }
        Seen::Lost("a wait ended while its stack was read")
    }
}

fn unreadable(thread: Sampled, error: &io::Error) -> Seen {
    match Task::of(thread.tid) {
        None if time::thread_cpu(thread.tid).is_none() => Seen::Ended,
        Some(Task { state: 'R', .. }) => Seen::Runnable,
        Some(_) if error.kind() == io::ErrorKind::PermissionDenied => {
            Seen::Lost("a process that has changed its user may not see its own threads' waits")
        }
        _ => Seen::Lost("/proc does not show the threads' waits"),
    }
}
