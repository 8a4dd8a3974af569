//! When to look at a thread, counted in intervals.
//!
//! A thread's time is cut into spans. It is looked at once in each, at a random moment, and what
//! is seen stands for the whole span. The length is fixed before the span begins, so the estimate
//! has no bias, however the lengths are chosen.

use stacktick_sys::time::random_below;

/// A span is at most this part of the time for which its thread has not run.
const PART_OF_WAIT: u64 = 16;

pub struct Plan {
    start: u64,
    end: u64,
    due: u64,
}

impl Plan {
    pub fn new(now: u64) -> Self {
        Self { start: now, end: now + 1, due: now }
    }

    pub fn is_due(&self, now: u64) -> bool {
        now >= self.due
    }

    /// What a look stands for. One that comes late takes in the time that went unwatched.
    pub fn weight(&self, now: u64) -> u64 {
        self.end.max(now + 1) - self.start
    }

    pub fn advance(&mut self, now: u64, waited: u64, [shortest, longest]: [u64; 2]) {
        let length = (waited / PART_OF_WAIT).min(longest).max(shortest);
        self.start = self.end.max(now + 1);
        (self.end, self.due) = (self.start + length, self.start + random_below(length));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_to_the_time_with_far_fewer_looks() {
        let (mut plan, mut total, mut looks) = (Plan::new(0), 0, 0);
        for now in (0..10_000).filter(|now| now % 1000 < 900) {
            if plan.is_due(now) {
                (total, looks) = (total + plan.weight(now), looks + 1);
                plan.advance(now, now, [1, 50]);
            }
        }
        assert_eq!(total, plan.start);
        assert!((9850..=9950).contains(&total) && looks < 300, "{total} in {looks} looks");
    }
}
