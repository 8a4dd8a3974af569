//! Where a process's memory goes: the event `nativemem`, the account of its resident size, and what
//! holds a VM's objects.

mod account;
mod glibc;
mod mappings;
mod probes;
mod retained;
mod survey;

use std::time::Duration;

use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Unit};
use stacktick_protocol::{EventOptions, Options};
use stacktick_sampler::{self as sampler, Header};

use self::account::Accountant;
use self::mappings::Mappings;
pub(crate) use self::probes::all_probes;
pub use self::probes::note_thread;
pub(crate) use self::retained::Retained;
pub use self::retained::{HeapBudget, PathNode, Retainers};
pub use self::survey::{Survey, VmMemory};
use crate::alloc::blocks;
use crate::alloc::live::Live;
pub use crate::alloc::native::{allocated, forget as freeing};
use crate::source::{Round, Source};
use crate::{VmProbes, probe};

pub(crate) struct Nativemem {
    event: Event,
    options: EventOptions,
    live: Option<Live>,
    mappings: Mappings,
    accountant: Accountant,
    is_on: bool,
}

impl Nativemem {
    pub fn new(options: &Options, vm: &'static dyn VmProbes) -> Self {
        let options = options.events.clone();
        Self {
            event: Event { name: "nativemem".into(), unit: Unit::Bytes, period: 1 },
            live: options.is_live.then(|| Live::new(true)),
            mappings: Mappings::new(options.alloc_interval()),
            accountant: Accountant::new(vm),
            is_on: false,
            options,
        }
    }
}

impl Source for Nativemem {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::MALLOC, &self.event)
    }

    fn takes(&self, tag: sampler::Event) -> bool {
        self.options.has_nativemem()
            && [sampler::Event::MALLOC, sampler::Event::MAPPING].contains(&tag)
    }

    fn announce(&self, writer: &mut StreamWriter) {
        self.live.iter().for_each(|live| writer.announce(&live.event));
        if self.options.has_nativemem() {
            writer.announce(&self.event);
        }
    }

    fn start(&mut self, now: Duration, _: &mut StreamWriter) {
        self.is_on = true;
        self.accountant.start(now);
        if self.live.is_some() {
            blocks::clear();
        }
        probe::want_allocations(Some(&self.options));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_on) {
            probe::want_allocations(None);
        }
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        if header.event == sampler::Event::MAPPING {
            return self.mappings.note(header, Some(sample));
        }
        writer.sample(&self.event, sample);
        self.live.iter_mut().for_each(|live| live.follow(header.token, sample));
    }

    fn take_note(&mut self, header: &Header) {
        self.mappings.note(header, None);
    }

    fn end_round(&mut self, round: Round, writer: &mut StreamWriter) {
        self.mappings.apply_notes();
        let is_last = !self.is_on || round.ending == Ending::Exit;
        if let Some((account, limit)) = self.accountant.look(round.now, is_last, &mut self.mappings)
        {
            writer.memory(
                round.now.as_micros() as u64,
                account,
                limit,
                self.options.alloc_interval(),
            );
        }
        self.mappings.write_changes(round.now, &self.event, self.live.as_mut(), writer);
        self.live.iter_mut().for_each(|live| live.write_changes(round.ending, false, writer));
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.live.iter_mut().flat_map(Live::samples).chain(self.mappings.samples()).for_each(visit);
    }

    fn begin_file(&mut self, now: Duration, writer: &mut StreamWriter) {
        self.accountant.begin_file(now);
        self.live.iter_mut().for_each(|live| live.write_all(now, writer));
    }
}
