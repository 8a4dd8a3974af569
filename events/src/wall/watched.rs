//! What is kept of a thread from one look to the next. Times are counted in intervals.

use std::time::Duration;

use stacktick_sampler::threads::Sampled;
use stacktick_sys::proc::{self, Scheduling};

use super::look::{Looker, Seen, Wait};
use super::plan::Plan;

/// A walk may have failed only because the VM was starting. It is tried again when the wait is this
/// old, and then at ages that grow by the same factor.
const RETRY_AGE: u64 = 8;

pub struct Watched {
    pub thread: Sampled,
    /// It had run before the last look.
    pub is_wakeful: bool,
    plan: Plan,
    wait: Option<Wait>,
    /// When it was first seen in that wait, and when the wait's stack was last walked.
    since: u64,
    walked: u64,
    retry: Option<u64>,
    /// As of the last look, if that found it runnable.
    scheduling: Option<Scheduling>,
    /// How long it ran or waited for a CPU between two such looks. Unknown counts as for ever.
    pub busy: Duration,
    /// Waiting for a CPU that no sample has taken yet.
    owed: Duration,
}

impl Watched {
    pub fn new(thread: Sampled, now: u64) -> Self {
        Self {
            thread,
            is_wakeful: false,
            plan: Plan::new(now),
            wait: None,
            since: now,
            walked: now,
            retry: None,
            scheduling: None,
            busy: Duration::MAX,
            owed: Duration::ZERO,
        }
    }

    pub fn is_due(&self, now: u64) -> bool {
        self.plan.is_due(now)
    }

    pub fn token(&self) -> Option<u32> {
        self.wait.as_ref().map(|wait| wait.token)
    }

    /// Gives what was seen, and its weight. `spans` are the limits of the next span.
    pub fn look(&mut self, looker: &mut Looker, now: u64, spans: [u64; 2]) -> (Seen, u64) {
        let is_retry =
            self.retry.take_if(|retry| *retry <= now).and_then(|_| self.wait.take()).is_some();
        let before = self.token();
        let (seen, weight) = (looker.look(self.thread, &mut self.wait), self.plan.weight(now));
        let is_same = before.is_some() && before == self.token();
        self.is_wakeful = !(is_same || is_retry && self.wait.is_some());
        if !is_same {
            (self.walked, self.retry) = (now, None);
        }
        if self.is_wakeful {
            self.since = now;
        }
        self.note_queueing(matches!(seen, Seen::Runnable));
        self.plan.advance(now, now - self.since, spans);
        (seen, weight)
    }

    pub fn plan_retry(&mut self, token: u32) {
        if self.token() == Some(token) {
            self.retry = Some(self.since + (self.walked - self.since).max(1) * RETRY_AGE);
        }
    }

    /// Waiting for a CPU right after a sleep has been counted as part of that sleep.
    fn note_queueing(&mut self, is_runnable: bool) {
        let is_needed = is_runnable || self.scheduling.is_some();
        let now = is_needed.then(|| proc::scheduling(self.thread.tid)).flatten();
        self.busy = Duration::MAX;
        if let Some((before, now)) = self.scheduling.zip(now) {
            let queued = now.queued.saturating_sub(before.queued);
            self.owed += queued;
            self.busy = queued + now.cpu_time.saturating_sub(before.cpu_time);
        }
        self.scheduling = now.filter(|_| is_runnable);
    }

    /// The whole intervals for which it has waited for a CPU.
    pub fn take_queued(&mut self, interval: Duration) -> u64 {
        let intervals = self.owed.div_duration_f64(interval) as u32;
        self.owed = self.owed.saturating_sub(interval * intervals);
        intervals.into()
    }
}
