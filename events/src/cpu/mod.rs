//! CPU time, as the `timers` sample it.

mod kernel;
mod perf;
mod timers;

use std::time::Duration;

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Event, Unit};
use stacktick_protocol::Options;
use stacktick_sampler as sampler;

pub use self::timers::Timers;
use crate::source::Source;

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

    fn start(&mut self, _: Duration, _: &mut StreamWriter) {}

    fn stop(&mut self) {}
}
