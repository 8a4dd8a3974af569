//! A VM's stops. Every recording lists them. The event `pause` also makes samples of them, and
//! charges the wait for a safepoint to the threads that were late.

use std::time::Duration;

use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, FrameKind, PauseCoverage, ThreadRole, Unit};
use stacktick_protocol::{EventKind, Options};
use stacktick_sampler::errand::Errand;
use stacktick_sampler::{self as sampler, Header, threads};
use stacktick_sys::proc::Task;

use crate::VmProbes;
use crate::onlooker::{Late, Onlooker, Stop, StopWatch};
use crate::source::{Round, Source, Tokens};

const REACHING: &str = "time to safepoint";
/// Of the threads that are late at one look.
const MOST_ASKED: usize = 16;
/// Of the samples of late threads that one stop keeps.
const MOST_LATE: usize = 1024;

pub struct Pause {
    event: Event,
    /// Otherwise the stops are only listed.
    is_event: bool,
    vm: &'static dyn VmProbes,
    watch: Option<Box<dyn StopWatch>>,
    /// The recording began before there was a VM.
    is_older: bool,
    has_stopped: bool,
    /// Those that have ended, and are yet to be written.
    stops: Vec<Stop>,
    tokens: Tokens,
    /// With the thread's id.
    errands: Vec<(u32, Errand)>,
    /// By the stop's number: its first token, and the samples of late threads.
    late: Vec<(u64, u32, Vec<WrittenSample>)>,
}

impl Pause {
    pub fn new(options: &Options, vm: &'static dyn VmProbes) -> Self {
        let (stops, tokens, errands, late) = Default::default();
        Self {
            event: Event { name: "pause".into(), unit: Unit::Nanoseconds, period: 1 },
            is_event: options.events.has(EventKind::Pause),
            vm,
            watch: None,
            is_older: false,
            has_stopped: false,
            stops,
            tokens,
            errands,
            late,
        }
    }

    fn poll(&mut self, is_last: bool) {
        if self.watch.is_none() && !self.has_stopped {
            self.watch = self.vm.stop_watch(self.is_event, self.is_older);
        }
        if let Some(watch) = self.watch.as_mut().filter(|_| !self.has_stopped) {
            self.stops.extend(watch.stops(is_last));
        }
    }

    fn ask(&mut self, Late { stop, tids, condition }: Late) {
        if self.late.last().is_none_or(|last| last.0 != stop) {
            self.errands.clear();
            self.late.push((stop, self.tokens.take(), Vec::new()));
        }
        self.errands.retain(|(_, errand)| !errand.is_done());
        for tid in tids.into_iter().take(MOST_ASKED) {
            if self.errands.iter().all(|asked| asked.0 != tid)
                && let Some((thread, task)) = threads::find(tid).zip(Task::of(tid))
            {
                let order = (sampler::Event::PAUSE, self.tokens.take());
                let errand = Errand::send(thread, task.blocked, order, condition);
                self.errands.extend(errand.map(|errand| (tid, errand)));
            }
        }
    }

    fn write_samples(&mut self, stop: &Stop, start_us: u64, writer: &mut StreamWriter) {
        let position = self.late.iter().position(|late| late.0 == stop.number);
        let mut late = position.map(|at| self.late.remove(at).2).unwrap_or_default();
        let cause = if stop.cause.is_empty() {
            stacktick_profile::Pause::UNKNOWN_CAUSE
        } else {
            &stop.cause
        };
        let [cause, reaching] =
            [cause, REACHING].map(|it| writer.named_location(it, FrameKind::Class));
        let thread = writer.thread(0, "VM Thread", ThreadRole::Vm);
        let stopped = WrittenSample::new(start_us, 0, thread, writer.node(None, cause));
        if late.is_empty() {
            late.push(stopped);
        }
        // The parts follow one another, so that any range of time has no more than its length.
        let (total, count) = (stop.reaching.as_nanos() as u64, late.len() as u64);
        for (index, sample) in (0..).zip(late) {
            let [from, to] = [index, index + 1].map(|edge| total * edge / count);
            let (unix_us, stack) =
                (start_us + from / 1000, writer.node(Some(sample.stack), reaching));
            if to > from {
                writer.sample(
                    &self.event,
                    WrittenSample { unix_us, weight: to - from, stack, ..sample },
                );
            }
        }
        if let weight @ 1.. = stop.length.saturating_sub(stop.reaching).as_nanos() as u64 {
            let unix_us = start_us + total / 1000;
            writer.sample(&self.event, WrittenSample { unix_us, weight, ..stopped });
        }
    }
}

impl Source for Pause {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::PAUSE, &self.event)
    }

    fn announce(&self, writer: &mut StreamWriter) {
        if self.is_event {
            writer.announce(&self.event);
        }
    }

    fn start(&mut self, _: Duration, _: &mut StreamWriter) {
        self.is_older = !self.vm.is_present();
    }

    fn stop(&mut self) {
        if self.watch.is_some() {
            self.poll(true);
        }
        self.has_stopped = true;
        self.errands.clear();
    }

    fn wants_looks(&self) -> bool {
        self.is_event && !self.has_stopped
    }

    fn look(&mut self, _: Duration, _: Option<&mut dyn Onlooker>) {
        self.poll(false);
        match self.watch.as_ref().and_then(|watch| watch.late()) {
            Some(late) => self.ask(late),
            None => self.errands.clear(),
        }
    }

    fn begin_round(&mut self) {
        self.poll(false);
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, _: &mut StreamWriter) {
        let late = self.late.iter_mut().rfind(|late| u64::from(late.1) < header.token);
        late.filter(|late| late.2.len() < MOST_LATE)
            .into_iter()
            .for_each(|late| late.2.push(sample));
    }

    fn end_round(&mut self, round: Round, writer: &mut StreamWriter) {
        let coverage = self.watch.as_ref().map_or(PauseCoverage::None, |watch| watch.coverage());
        writer.set_pause_coverage(coverage);
        for stop in std::mem::take(&mut self.stops) {
            let start_us = (round.monotonic_origin + stop.start).as_micros() as u64;
            writer.pause(start_us, [stop.length, stop.reaching], &stop.cause);
            if self.is_event {
                self.write_samples(&stop, start_us, writer);
            }
        }
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.late.iter_mut().flat_map(|late| &mut late.2).for_each(visit);
    }
}
