//! The allocations that survive. Each is written once it is known to have outlasted a round or a
//! GC, and withdrawn when it is freed, so the recording is right whenever it ends.

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Unit};

use super::blocks;
use crate::{Fate, probe};

struct Followed {
    sample: WrittenSample,
    /// Its key in the recording, or 0 while it is not there.
    key: u64,
}

pub struct Live {
    pub event: Event,
    is_native: bool,
    /// By token.
    followed: FxHashMap<u64, Followed>,
    /// Learnt before a drain, which brings any of their samples that are missing.
    fates: Vec<(u64, Fate)>,
    last_key: u64,
    has_warned: bool,
}

impl Live {
    /// The two events' keys must differ, so one has the odd ones.
    pub fn new(is_native: bool) -> Self {
        let (followed, fates) = Default::default();
        let name = if is_native { "nativemem-live" } else { "live" }.into();
        let event = Event { name, unit: Unit::Bytes, period: 1 };
        Self { event, is_native, followed, fates, last_key: is_native.into(), has_warned: false }
    }

    pub fn learn(&mut self, fates: impl IntoIterator<Item = (u64, Fate)>) {
        self.fates.extend(fates);
    }

    /// The Unix time of the first sample that is not yet known to have survived.
    pub fn oldest_unexamined_us(&self) -> Option<u64> {
        self.followed.values().filter(|it| it.key == 0).map(|it| it.sample.unix_us).min()
    }

    pub fn follow(&mut self, token: u64, sample: WrittenSample) {
        if token != 0 {
            self.followed.insert(token, Followed { sample, key: 0 });
        }
    }

    pub fn write_changes(
        &mut self,
        ending: Ending,
        has_overflowed: bool,
        writer: &mut StreamWriter,
    ) {
        writer.set_ending(ending);
        // Once a VM has brought its own probes, the blocks of its launcher are not the program's.
        let keeps_blocks = self.is_native || !probe::is_left_to_vm();
        for (&token, followed) in self.followed.iter().filter(|it| blocks::is_token(*it.0)) {
            if !keeps_blocks || !blocks::is_allocated(token) {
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
                self.last_key += 2;
                followed.key = self.last_key;
                writer.keyed_sample(&self.event, followed.sample, followed.key);
            }
        }
        if !self.has_warned && (has_overflowed || keeps_blocks && blocks::has_overflowed()) {
            self.has_warned = true;
            writer.warning_about(
                if self.is_native { &["nativemem-live"] } else { &["live"] },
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
