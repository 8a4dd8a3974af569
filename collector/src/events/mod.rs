//! What is sampled: a file for each event.

mod alloc;
mod cpu;
mod lock;
pub mod native_probes;
mod options;
mod timers;
mod virtual_threads;
mod wall;

use std::time::Duration;

pub use alloc::ending;

pub use options::EventOptions;
use options::Kind;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, Marker, ThreadRole, ThreadState};
use stacktick_sampler::{self as sampler, Header};

use self::timers::Timers;
use crate::Options;
use crate::stacks::marker_path;

/// One event of one recording. Times are Unix times.
pub(crate) trait Source: Send {
    /// How the sampler tags its samples, and what the recording calls it.
    fn event(&self) -> (sampler::Event, &Event);

    /// Whether it takes the samples with this tag, and their losses.
    fn takes(&self, tag: sampler::Event) -> bool {
        tag == self.event().0
    }

    /// Names its events in the order in which reports are to offer them.
    fn announce(&self, writer: &mut StreamWriter) {
        writer.announce(self.event().1);
    }

    /// It may come on a thread of the host, and before the collector's thread exists.
    fn start(&mut self, now: Duration, writer: &mut StreamWriter);

    /// Comes before the last drain, and again when the recording is dropped.
    fn stop(&mut self);

    /// When it wants [`Self::look`] to be called, even between two rounds.
    fn due(&self) -> Option<Duration> {
        None
    }

    fn look(&mut self, _now: Duration) {}

    /// Whether its next looks have to wait for a drain.
    fn wants_round(&self) -> bool {
        false
    }

    /// Comes before each drain, from the start until after the stop.
    fn begin_round(&mut self) {}

    /// Takes a drained sample, whose weight is still the header's.
    fn take(&mut self, _header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        writer.sample(self.event().1, sample);
    }

    /// Comes after each drain, from the start until after the stop.
    fn end_round(&mut self, _now: Duration, _writer: &mut StreamWriter) {}

    /// Visits the samples that it holds for later, whose ids are about to change.
    fn each_held(&mut self, _visit: &mut dyn FnMut(&mut WrittenSample)) {}

    /// What follows goes to another file, which must stand alone.
    fn begin_file(&mut self, _now: Duration, _writer: &mut StreamWriter) {}
}

pub(crate) struct Events {
    sources: Vec<Box<dyn Source>>,
    timers: Option<Timers>,
    has_started: bool,
}

impl Events {
    pub fn new(options: &Options, writer: &mut StreamWriter) -> Self {
        let source = |kind: &Kind| -> Box<dyn Source> {
            match kind {
                Kind::Cpu => Box::new(cpu::Cpu::new(options)),
                Kind::Wall => Box::new(wall::Wall::new(options)),
                Kind::Alloc => Box::new(alloc::Alloc::new(options)),
                Kind::Lock => Box::new(lock::Lock::new()),
            }
        };
        let sources: Vec<_> = options.events.kinds().iter().map(source).collect();
        sources.iter().for_each(|source| source.announce(writer));
        let needs_timers = sources.iter().any(|source| source.takes(sampler::Event::CPU));
        Self { sources, timers: needs_timers.then(|| Timers::new(options)), has_started: false }
    }

    pub fn start(&mut self, now: Duration, writer: &mut StreamWriter) {
        self.has_started = true;
        self.sources.iter_mut().for_each(|source| source.start(now, writer));
        let (wanted, gaps) = (native_probes::wanted(), native_probes::refresh());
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
        self.started().for_each(|source| source.stop());
        native_probes::refresh();
    }

    /// Makes the looks that are due, and says when the next is.
    pub fn look(&mut self, now: Duration) -> Option<Duration> {
        let is_due = |source: &&mut Box<dyn Source>| source.due().is_some_and(|due| due <= now);
        self.started().filter(is_due).for_each(|source| source.look(now));
        self.started().filter_map(|source| source.due()).min()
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
        native_probes::refresh();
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

    pub fn end_round(&mut self, now: Duration, writer: &mut StreamWriter) {
        self.timers.iter_mut().for_each(|timers| timers.end_round(now));
        self.started().for_each(|source| source.end_round(now, writer));
        for (tag, loss, weight) in sampler::take_losses() {
            for source in self.started().filter(|source| source.takes(tag)) {
                write_loss(source.event().1, loss.cause(), weight, now, writer);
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

fn write_loss(event: &Event, cause: &str, weight: u64, now: Duration, writer: &mut StreamWriter) {
    let sample = WrittenSample {
        unix_us: now.as_micros() as u64,
        weight,
        thread: writer.thread(0, Marker::Lost.name(), ThreadRole::Application),
        stack: marker_path(Marker::Lost, writer),
        labels: None,
        state: ThreadState::Running,
    };
    writer.sample(event, sample);
    writer.loss(event, cause, weight);
}
