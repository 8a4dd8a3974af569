//! The events of one recording.

use std::time::Duration;

use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_protocol::{EventKind, Options};
use stacktick_sampler::{self as sampler, Header, Record};

use crate::cpu::Timers;
use crate::schedule::Schedule;
use crate::source::{Round, Source, write_loss};
use crate::spans::Spans;
use crate::{Onlooker, VmProbes, alloc, cpu, lock, memory, parked, patching, pause, probe, wall};

/// How often the VM is asked for its blind spots.
const RECHECK: Duration = Duration::from_secs(1);

pub struct Events {
    sources: Vec<Box<dyn Source>>,
    timers: Option<Timers>,
    spans: Spans,
    /// All events look at the same moment, so that the collector wakes once.
    schedule: Schedule,
    parked: Option<parked::Watcher>,
    vm: &'static dyn VmProbes,
    onlooker: Option<Box<dyn Onlooker>>,
    has_started: bool,
    /// The names of the events that are not known to miss anything.
    unwarned: Vec<&'static str>,
    next_check: Duration,
}

impl Events {
    pub fn new(options: &Options, vm: &'static dyn VmProbes, writer: &mut StreamWriter) -> Self {
        let source = |kind: &EventKind| -> Box<dyn Source> {
            match kind {
                EventKind::Cpu => Box::new(cpu::Cpu::new(options)),
                EventKind::Wall => Box::new(wall::Wall::new(options)),
                EventKind::Alloc => Box::new(alloc::Alloc::new(options, vm)),
                EventKind::Nativemem => Box::new(memory::Nativemem::new(options, vm)),
                EventKind::Lock => Box::new(lock::Lock::new(vm)),
                EventKind::Pause => Box::new(pause::Pause::new(options, vm)),
            }
        };
        let kinds = options.events.kinds();
        // These do a part of their work unasked: the account of memory, and the count of pauses.
        let account = options.events.is_about_memory().then_some(EventKind::Nativemem);
        let unasked = Vec::from_iter(
            account.into_iter().chain([EventKind::Pause]).filter(|it| !kinds.contains(it)),
        );
        let mut sources: Vec<_> = kinds.iter().chain(&unasked).map(source).collect();
        sources.extend(
            options.events.retainers.map(|limit| Box::new(memory::Retained::new(limit, vm)) as _),
        );
        sources.iter().for_each(|source| source.announce(writer));
        let implied = account.filter(|it| options.events.has_nativemem() && !kinds.contains(it));
        let needs_timers = sources.iter().any(|source| source.takes(sampler::Event::CPU));
        let timers = needs_timers.then(|| Timers::new(options));
        Self {
            sources,
            timers,
            spans: Spans::new(options.events.traces(), vm),
            schedule: Schedule::new(options.look_interval()),
            parked: parked::Watcher::new(options),
            vm,
            onlooker: None,
            has_started: false,
            unwarned: kinds.iter().chain(&implied).map(|kind| kind.name()).collect(),
            next_check: Duration::ZERO,
        }
    }

    pub fn start(&mut self, now: Duration, writer: &mut StreamWriter) {
        self.has_started = true;
        self.sources.iter_mut().for_each(|source| source.start(now, writer));
        self.spans.start(now);
        self.parked.iter_mut().for_each(|parked| parked.start(now));
        if self.sources.iter().any(|source| source.wants_looks()) {
            self.schedule.start(now);
        }
        let (wanted, gaps) = (probe::wanted(), patching::refresh());
        if let Some(gap) = gaps.allocations.filter(|_| wanted.allocations) {
            writer.warning_about(alloc::EVENTS, gap);
        }
        if let Some(gap) = gaps.locks.filter(|_| wanted.locks) {
            writer.warning_about(&["lock"], gap);
        }
        // Last, so that no sample is of our own start.
        self.timers.iter_mut().for_each(Timers::start);
    }

    pub fn stop(&mut self) {
        self.timers.iter_mut().for_each(Timers::stop);
        self.schedule.due = None;
        self.spans.stop();
        self.started().for_each(|source| source.stop());
        patching::refresh();
    }

    /// Makes the looks that are due, and says when the next is.
    pub fn look(&mut self, now: Duration) -> Option<Duration> {
        if !self.schedule.take_turn(now) {
            return self.schedule.due;
        }
        if self.onlooker.is_none() && self.parked.is_some() {
            self.onlooker = self.vm.onlooker();
        }
        let Self { sources, parked, onlooker, schedule, .. } = self;
        for source in sources.iter_mut().filter(|source| source.wants_looks()) {
            source.look(now, onlooker.as_mut().map(|vm| &mut **vm as _));
        }
        if let Some((parked, vm)) = parked.as_mut().zip(onlooker.as_deref_mut()) {
            parked.look((now, schedule.number(now)), vm, |look, vm| {
                sources.iter_mut().for_each(|source| source.take_parked(&look, vm));
            });
        }
        schedule.due
    }

    pub fn wants_round(&self) -> bool {
        self.sources.iter().any(|source| source.wants_round())
    }

    fn started(&mut self) -> impl Iterator<Item = &mut Box<dyn Source>> {
        self.sources.iter_mut().filter(|_| self.has_started)
    }

    pub fn close_files(&mut self) {
        self.timers.iter_mut().for_each(Timers::close_files);
    }

    pub fn begin_round(&mut self) {
        patching::refresh();
        self.timers.iter_mut().for_each(Timers::begin_round);
        self.started().for_each(|source| source.begin_round());
    }

    pub fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        let timers = self.timers.as_mut().filter(|_| header.event == sampler::Event::CPU);
        let parts = timers.map(|timers| timers.take(header, sample, writer)).unwrap_or_default();
        for source in self.started().filter(|source| source.takes(header.event)) {
            for &part in if parts.is_empty() { std::slice::from_ref(&sample) } else { &parts } {
                source.take(header, part, writer);
            }
        }
    }

    /// For a record whose event is [`sampler::Event::SPAN`].
    pub fn take_span(record: &Record, unix_us: u64, ns_per_tick: f64, writer: &mut StreamWriter) {
        Spans::take(record, unix_us, ns_per_tick, writer);
    }

    pub fn dismiss(&mut self, header: &Header) {
        self.started().for_each(|source| source.dismiss(header));
    }

    /// For a record whose event is [`sampler::Event::RANGE`].
    pub fn take_note(&mut self, header: &Header) {
        self.started().for_each(|source| source.take_note(header));
    }

    fn warn(&mut self, Round { now, ending, .. }: Round, writer: &mut StreamWriter) {
        self.vm.write_warnings(writer);
        if self.has_started && (now >= self.next_check || ending != Ending::None) {
            self.next_check = now + RECHECK;
            self.unwarned.retain(|event| {
                let spot = self.vm.blind_spot(event);
                spot.map(|(events, text)| writer.warning_about(events, text)).is_none()
            });
        }
    }

    pub fn end_round(&mut self, round @ Round { now, .. }: Round, writer: &mut StreamWriter) {
        self.warn(round, writer);
        self.timers.iter_mut().for_each(|timers| timers.end_round(now));
        self.started().for_each(|source| source.end_round(round, writer));
        if self.has_started {
            self.spans.end_round(round, writer);
        }
        for (tag, loss, weight) in sampler::take_losses() {
            for source in self.started().filter(|source| source.bears_losses(tag)) {
                if let weight @ 1.. = source.lost_weight(tag, weight) {
                    write_loss(source.event().1, loss.cause(), weight, now, writer);
                }
            }
        }
    }

    /// Has the writer forget all but the samples that are held. `new_file` is the start of one.
    pub fn forget(&mut self, new_file: Option<Duration>, writer: &mut StreamWriter) {
        let mut earlier = if new_file.is_some() { writer.begin_file() } else { writer.forget() };
        for source in &mut self.sources {
            source.each_held(&mut |sample| earlier.carry(sample, writer));
        }
        if let Some(now) = new_file {
            self.sources.iter().for_each(|source| source.announce(writer));
            self.started().for_each(|source| source.begin_file(now, writer));
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.stop();
    }
}
