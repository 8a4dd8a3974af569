//! The allocations that survive. Each is written once it is known to have outlasted a round or a
//! GC, and withdrawn when it is freed, so the recording is right whenever it ends.

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Unit};

use super::blocks;
use crate::{Fate, VmProbes, probe};

struct Followed {
    sample: WrittenSample,
    /// Its key in the recording, or 0 while it is not there.
    key: u64,
}

pub struct Live {
    pub event: Event,
    vm: &'static dyn VmProbes,
    /// By token.
    followed: FxHashMap<u64, Followed>,
    /// Learnt before a drain, which brings any of their samples that are missing.
    fates: Vec<(u64, Fate)>,
    last_key: u64,
    has_warned: bool,
}

impl Live {
    pub fn new(vm: &'static dyn VmProbes) -> Self {
        let (followed, fates) = Default::default();
        let event = Event { name: "live".into(), unit: Unit::Bytes, period: 1 };
        Self { event, vm, followed, fates, last_key: 0, has_warned: false }
    }

    pub fn learn_fates(&mut self, is_last: bool) {
        self.fates.extend(self.vm.take_fates(is_last));
    }

    pub fn follow(&mut self, token: u64, sample: WrittenSample) {
        if token != 0 {
            self.followed.insert(token, Followed { sample, key: 0 });
        }
    }

    pub fn write_changes(&mut self, ending: Ending, writer: &mut StreamWriter) {
        writer.set_ending(ending);
        // Once a VM has brought its own probes, `free` is no longer watched.
        let sees_frees = !probe::is_left_to_vm();
        for (&token, followed) in self.followed.iter().filter(|it| blocks::is_token(*it.0)) {
            if !sees_frees || !blocks::is_allocated(token) {
                self.fates.push((token, Fate::Freed));
            } else if followed.key == 0 {
                self.fates.push((token, Fate::Survived));
            }
        }
        for (token, fate) in self.fates.drain(..) {
            if fate == Fate::Freed {
                let written = self.followed.remove(&token).filter(|followed| followed.key != 0);
                written.inspect(|followed| writer.withdraw(followed.key));
            } else if let Some(followed) = self.followed.get_mut(&token) {
                self.last_key += 1;
                followed.key = self.last_key;
                writer.keyed_sample(&self.event, followed.sample, followed.key);
            }
        }
        if !self.has_warned && (self.vm.has_overflowed() || blocks::has_overflowed()) {
            self.has_warned = true;
            writer.warning_about(
                &["live"],
                "live is too low, as too many samples survive; raise --alloc-interval",
            );
        }
    }

    pub fn samples(&mut self) -> impl Iterator<Item = &mut WrittenSample> {
        self.followed.values_mut().map(|followed| &mut followed.sample)
    }

    /// For a new file, at whose start they are shown.
    pub fn write_all(&mut self, now: Duration, writer: &mut StreamWriter) {
        let unix_us = now.as_micros() as u64;
        for followed in self.followed.values_mut() {
            followed.sample.unix_us = unix_us;
            if followed.key != 0 {
                writer.keyed_sample(&self.event, followed.sample, followed.key);
            }
        }
    }
}
