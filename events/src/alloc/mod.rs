//! Sampled allocations, and those of them that survive. The native probes are turned on by `memory`.

pub mod blocks;
pub mod chance;
pub mod live;
pub mod native;

use std::time::Duration;

use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, Unit};
use stacktick_protocol::Options;
use stacktick_sampler::{self as sampler, Header};
use stacktick_sys::proc;

use self::live::Live;
use crate::source::{Round, Source};
use crate::{Allocations, VmProbes, probe};

pub const EVENTS: &[&str] = &["alloc", "live", "nativemem", "nativemem-live"];

pub struct Alloc {
    event: Event,
    vm: &'static dyn VmProbes,
    interval: u64,
    live: Option<Live>,
    is_on: bool,
    /// Anonymous resident memory as the file began.
    memory_at_start: Option<u64>,
}

impl Alloc {
    pub fn new(options: &Options, vm: &'static dyn VmProbes) -> Self {
        vm.expect();
        let event = Event { name: "alloc".into(), unit: Unit::Bytes, period: 1 };
        let live = options.events.is_live.then(|| Live::new(false));
        let interval = options.events.alloc_interval();
        Self { event, vm, interval, live, is_on: false, memory_at_start: None }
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

    fn takes(&self, tag: sampler::Event) -> bool {
        tag == sampler::Event::ALLOC || tag == sampler::Event::MALLOC && !probe::is_left_to_vm()
    }

    fn start(&mut self, _: Duration, _: &mut StreamWriter) {
        self.is_on = true;
        let (interval, follows_survivors) = (self.interval, self.live.is_some());
        self.memory_at_start = proc::anonymous_memory();
        self.vm.want_allocations(Some(Allocations { interval, follows_survivors }));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_on) {
            self.live.iter_mut().for_each(|live| live.learn(self.vm.take_fates(true)));
            self.vm.want_allocations(None);
        }
    }

    fn begin_round(&mut self) {
        self.live
            .iter_mut()
            .filter(|_| self.is_on)
            .for_each(|live| live.learn(self.vm.take_fates(false)));
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        writer.sample(&self.event, sample);
        self.live.iter_mut().for_each(|live| live.follow(header.token, sample));
    }

    fn end_round(&mut self, round: Round, writer: &mut StreamWriter) {
        if let Some(live) = &mut self.live {
            live.write_changes(round.ending, self.vm.has_overflowed(), writer);
            writer.set_oldest_unexamined(live.oldest_unexamined_us());
        }
        if let Some(memory) = proc::anonymous_memory() {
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
