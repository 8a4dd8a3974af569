//! Sampled allocations, and those of them that survive.

pub mod blocks;
pub mod ending;
mod live;
mod options;

use std::time::Duration;

use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, Unit};
use stacktick_sampler::{self as sampler, Header};
use stacktick_vm_shim::probes::java::{self, Allocations};

use self::live::Live;
pub use self::options::AllocOptions;
use super::{Source, native_probes};
use crate::Options;

pub const EVENTS: &[&str] = &["alloc", "live"];

pub struct Alloc {
    event: Event,
    interval: u64,
    live: Option<Live>,
    is_on: bool,
    has_had_round: bool,
    /// Anonymous resident memory as the file began.
    memory_at_start: Option<u64>,
}

fn in_bytes(name: &str) -> Event {
    Event { name: name.into(), unit: Unit::Bytes, period: 1 }
}

impl Alloc {
    pub fn new(options: &Options) -> Self {
        java::expect();
        let options = &options.events.alloc;
        let (interval, live) = (options.interval(), options.is_live.then(Live::new));
        Self {
            event: in_bytes("alloc"),
            interval,
            live,
            is_on: false,
            has_had_round: false,
            memory_at_start: None,
        }
    }
}

impl Source for Alloc {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::ALLOC, &self.event)
    }

    fn announce(&self, writer: &mut StreamWriter) {
        self.live.iter().for_each(|live| writer.announce(&live.event));
        writer.announce(&self.event);
    }

    fn start(&mut self, _: Duration, writer: &mut StreamWriter) {
        self.is_on = true;
        let (interval, follows_survivors) = (self.interval, self.live.is_some());
        if follows_survivors {
            blocks::clear();
        }
        native_probes::want_allocations(interval, follows_survivors);
        self.memory_at_start = crate::process::anonymous_memory();
        if stacktick_vm_shim::is_dart() {
            writer.warning_about(
                EVENTS,
                "alloc has only the Dart VM's calls to malloc, and no Dart objects",
            );
        }
        java::want_allocations(Some(Allocations { interval, follows_survivors }));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_on) {
            self.live.iter_mut().for_each(|live| live.learn_fates(true));
            native_probes::want_allocations(0, false);
            java::want_allocations(None);
        }
    }

    fn begin_round(&mut self) {
        self.live.iter_mut().filter(|_| self.is_on).for_each(|live| live.learn_fates(false));
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        writer.sample(&self.event, sample);
        self.live.iter_mut().for_each(|live| live.follow(header.token, sample));
    }

    fn end_round(&mut self, _: Duration, writer: &mut StreamWriter) {
        java::write_warnings(writer);
        if !std::mem::replace(&mut self.has_had_round, true) {
            native_probes::warn_if_absent("alloc", writer);
        }
        self.live.iter_mut().for_each(|live| live.write_changes(writer));
        if let Some(memory) = crate::process::anonymous_memory() {
            writer.set_memory_growth(
                memory.saturating_sub(*self.memory_at_start.get_or_insert(memory)),
            );
        }
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.live.iter_mut().flat_map(Live::samples).for_each(visit);
    }

    fn begin_file(&mut self, now: Duration, writer: &mut StreamWriter) {
        self.memory_at_start = None;
        self.live.iter_mut().for_each(|live| live.write_all(now, writer));
    }
}
