//! Time spent waiting for locks. A long wait is written round by round, so that a deadlock shows
//! even if the process is killed.

pub mod native;
pub mod waits;

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, ThreadState, Unit};
use stacktick_sampler::{self as sampler, Header};

use self::waits::{LongWait, Watcher};
use crate::source::{Round, Source};
use crate::{VmProbes, probe};

struct Watched {
    wait: LongWait,
    written_until_us: u64,
    is_submitted: bool,
    sample: Option<WrittenSample>,
}

pub struct Lock {
    event: Event,
    vm: &'static dyn VmProbes,
    watcher: Option<Watcher>,
    /// By token.
    watched: FxHashMap<u64, Watched>,
    stopped_us: Option<u64>,
    /// What turns the waits' clock into Unix time.
    to_unix_us: u64,
}

impl Lock {
    pub fn new(vm: &'static dyn VmProbes) -> Self {
        vm.expect();
        let event = Event { name: "lock".into(), unit: Unit::Nanoseconds, period: 1 };
        let watched = FxHashMap::default();
        Self { event, vm, watcher: None, watched, stopped_us: None, to_unix_us: 0 }
    }

    fn now_us(&self) -> u64 {
        self.stopped_us.unwrap_or_else(waits::now_us)
    }
}

impl Source for Lock {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::LOCK, &self.event)
    }

    fn start(&mut self, now: Duration, _: &mut StreamWriter) {
        self.to_unix_us = (now.as_micros() as u64).wrapping_sub(waits::now_us());
        self.watcher = Some(Watcher::open());
        probe::want_locks(true);
        self.vm.want_locks(true);
    }

    fn stop(&mut self) {
        if self.stopped_us.replace(self.now_us()).is_none() {
            self.watcher.iter().for_each(Watcher::close);
            probe::want_locks(false);
            self.vm.want_locks(false);
        }
    }

    fn begin_round(&mut self) {
        self.vm.check_earlier_waits();
        let now = self.now_us();
        let Some(watcher) = &mut self.watcher else { return };
        self.watched.extend(watcher.take_long_waits(now).map(|wait| {
            let written_until_us = wait.start_us;
            (wait.token(), Watched { wait, written_until_us, is_submitted: false, sample: None })
        }));
        for watched in self.watched.values_mut().filter(|watched| !watched.is_submitted) {
            watched.is_submitted = watcher.submit(&watched.wait);
        }
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        let sample = WrittenSample { state: ThreadState::Sleeping, ..sample };
        match self.watched.get_mut(&header.token) {
            Some(watched) => watched.sample = Some(sample),
            None if header.token == 0 => {
                let unix_us = sample.unix_us.saturating_sub(sample.weight / 1000);
                writer.sample(&self.event, WrittenSample { unix_us, ..sample });
            }
            None => {}
        }
    }

    fn end_round(&mut self, _: Round, writer: &mut StreamWriter) {
        let to_unix = self.to_unix_us;
        // Read first, so that a wait that is then found to go on has lasted this long.
        let now = self.now_us();
        let Some(watcher) = &self.watcher else { return };
        let ended = self.watched.extract_if(|_, watched| {
            let Some(sample) = watched.sample else { return false };
            let end = watcher.end_us(&watched.wait);
            let until = end.unwrap_or(self.vm.known_until(watched.wait.start_us, now));
            let length = until.saturating_sub(watched.written_until_us);
            if length > 0 {
                let unix_us = watched.written_until_us.wrapping_add(to_unix);
                writer.sample(
                    &self.event,
                    WrittenSample { unix_us, weight: length * 1000, ..sample },
                );
                watched.written_until_us += length;
            }
            end.is_some()
        });
        ended.for_each(|(_, watched)| watcher.release(watched.wait));
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.watched.values_mut().filter_map(|watched| watched.sample.as_mut()).for_each(visit);
    }
}
