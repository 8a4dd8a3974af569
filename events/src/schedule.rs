//! One look in each interval, at a random moment of it, so that no periodic program is in step.

use std::time::Duration;

use stacktick_sys::time::random_below;

#[derive(Clone, Copy)]
pub struct Schedule {
    period_ns: u64,
    /// Intervals are counted from here.
    origin: Duration,
    /// `None` unless it has started.
    pub due: Option<Duration>,
}

impl Schedule {
    pub fn new(interval: Duration) -> Self {
        Self { period_ns: interval.as_nanos() as u64, origin: Duration::ZERO, due: None }
    }

    pub fn start(&mut self, now: Duration) {
        self.origin = now;
        self.plan(0);
    }

    /// Of the interval that a time lies in.
    pub fn number(&self, time: Duration) -> u64 {
        time.saturating_sub(self.origin).as_nanos() as u64 / self.period_ns
    }

    /// Returns whether a look is due, and plans the next if so.
    pub fn take_turn(&mut self, now: Duration) -> bool {
        let is_due = self.due.is_some_and(|due| due <= now);
        if is_due {
            self.plan(self.number(now) + 1);
        }
        is_due
    }

    fn plan(&mut self, interval: u64) {
        let offset = interval * self.period_ns + random_below(self.period_ns);
        self.due = Some(self.origin + Duration::from_nanos(offset));
    }
}
