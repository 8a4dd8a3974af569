//! CPU time, by a timer on each thread's own clock.

use std::time::Duration;

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Event, Unit};
use stacktick_sampler as sampler;

use super::Source;
use crate::Options;

pub struct Cpu(Event);

impl Cpu {
    pub fn new(options: &Options) -> Self {
        let period = options.interval.as_nanos() as u64;
        Self(Event { name: "cpu".into(), unit: Unit::Nanoseconds, period })
    }
}

impl Source for Cpu {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::CPU, &self.0)
    }

    fn start(&mut self, _: Duration, _: &mut StreamWriter) {
        sampler::threads::set_interval(Some(Duration::from_nanos(self.0.period)));
    }

    fn stop(&mut self) {
        sampler::threads::set_interval(None);
    }
}
