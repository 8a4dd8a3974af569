//! What interrupts running threads, for CPU and wall-clock time alike.

use std::time::Duration;

use stacktick_sampler::threads;

use crate::Options;

pub struct Timers {
    interval: Duration,
}

impl Timers {
    pub fn new(options: &Options) -> Self {
        Self { interval: options.interval }
    }

    pub fn start(&mut self) {
        threads::set_interval(Some(self.interval));
    }

    pub fn stop(&mut self) {
        threads::set_interval(None);
    }
}
