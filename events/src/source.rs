//! What each event does for a recording.

use std::time::Duration;

use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Id, Marker, StackNode, ThreadRole};
use stacktick_sampler::{self as sampler, Header};

use crate::onlooker::Onlooker;
use crate::parked;

/// One pass of the collector over the rings.
#[derive(Clone, Copy)]
pub struct Round {
    pub now: Duration,
    /// How the process is about to end, if it is.
    pub ending: Ending,
    /// What turns a time of the monotonic clock into Unix time.
    pub monotonic_origin: Duration,
    pub ns_per_tick: f64,
}

/// Numbers that match samples with the requests for them. None is 0.
#[derive(Default)]
pub struct Tokens(u32);

impl Tokens {
    pub fn take(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(1).max(1);
        self.0
    }
}

/// One event of one recording. Times are Unix times.
pub trait Source: Send {
    /// How the sampler tags its samples, and what the recording calls it.
    fn event(&self) -> (sampler::Event, &Event);

    /// Whether it takes the samples with this tag.
    fn takes(&self, tag: sampler::Event) -> bool {
        tag == self.event().0
    }

    /// Whether the weight of a lost sample with this tag is of its own event.
    fn bears_losses(&self, tag: sampler::Event) -> bool {
        self.takes(tag)
    }

    /// What a lost weight with that tag is in its own event.
    fn lost_weight(&self, _tag: sampler::Event, weight: u64) -> u64 {
        weight
    }

    /// Names its events in the order in which reports are to offer them.
    fn announce(&self, writer: &mut StreamWriter) {
        writer.announce(self.event().1);
    }

    /// It may come on a thread of the host, and before the collector's thread exists.
    fn start(&mut self, now: Duration, writer: &mut StreamWriter);

    /// Comes before the last drain, and again when the recording is dropped.
    fn stop(&mut self);

    /// Whether it wants a [`Self::look`] in each interval, even between two rounds.
    fn wants_looks(&self) -> bool {
        false
    }

    fn look(&mut self, _now: Duration, _vm: Option<&mut dyn Onlooker>) {}

    /// It comes after [`Self::look`], in a VM that has virtual threads.
    fn take_parked(&mut self, _look: &parked::Look, _vm: &mut dyn Onlooker) {}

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

    /// In place of [`Self::take`], for a wait that turns out to be for work.
    fn dismiss(&mut self, _header: &Header) {}

    /// Takes a record whose event is [`sampler::Event::RANGE`].
    fn take_note(&mut self, _header: &Header) {}

    /// Comes after each drain, from the start until after the stop.
    fn end_round(&mut self, _round: Round, _writer: &mut StreamWriter) {}

    /// Visits the samples that it holds for later, whose ids are about to change.
    fn each_held(&mut self, _visit: &mut dyn FnMut(&mut WrittenSample)) {}

    /// What follows goes to another file, which must stand alone.
    fn begin_file(&mut self, _now: Duration, _writer: &mut StreamWriter) {}
}

pub fn write_loss(
    event: &Event,
    cause: &str,
    weight: u64,
    now: Duration,
    writer: &mut StreamWriter,
) {
    let thread = writer.thread(0, Marker::Lost.name(), ThreadRole::Application);
    let stack = marker_path(Marker::Lost, writer);
    writer.sample(event, WrittenSample::new(now.as_micros() as u64, weight, thread, stack));
    writer.loss(event, cause, weight);
}

/// A stack of nothing but a marker.
pub fn marker_path(marker: Marker, writer: &mut StreamWriter) -> Id<StackNode> {
    let location = writer.marker(marker);
    writer.node(None, location)
}
