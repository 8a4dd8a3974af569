//! Wall-clock time. The CPU timers sample threads that run, and the collector looks at those that
//! are blocked (off-CPU), so that no signal cuts a wait short.

mod look;
mod plan;
mod watched;

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Sighting, ThreadState, Unit};
use stacktick_protocol::Options;
use stacktick_sampler::threads::{self, Sampled};
use stacktick_sampler::{self as sampler, Header};

use self::look::{Looker, Seen};
use self::watched::Watched;
use crate::onlooker::Onlooker;
use crate::parked;
use crate::source::{Round, Source, write_loss};

const LONGEST_SPAN: Duration = Duration::from_millis(500);
/// For a thread that has had a span, whose next must not pass unseen.
const LONGEST_BETWEEN_SPANS: Duration = Duration::from_millis(40);
/// In the token of a parked thread's sample.
const IS_RUNNABLE: u64 = 1;
const IS_IN_CROWD: u64 = 2;
/// Threads that keep waking share one look in this time, which bounds the cost of very many.
const TIME_PER_WAKEFUL_LOOK: Duration = Duration::from_micros(500);
/// A look that is so late was held up by more than a busy machine.
const STANDSTILL: Duration = Duration::from_millis(200);
/// More new stacks in one round would crowd the CPU samples out of the rings.
const MOST_WALKS_PER_ROUND: usize = 1024;

/// What a look has found, until the stack that it refers to is drained.
struct Finding {
    token: u32,
    weight: u64,
    time: Duration,
    is_old: bool,
}

pub struct Wall {
    event: Event,
    interval: Duration,
    /// Of the samples of running threads, in nanoseconds.
    timer_period: u64,
    looker: Looker,
    /// Intervals are counted from here.
    origin: Duration,
    has_stopped: bool,
    /// The monotonic clock at the origin, and the threads' lifetimes up to then.
    clock_at_origin: Duration,
    earlier_lifetimes: Duration,
    /// The intervals that have been written, as samples or as lost.
    written: u64,
    /// With the monotonic time of each one's arrival.
    threads: Vec<(Sampled, Duration)>,
    by_slot: Vec<Option<Watched>>,
    findings: Vec<Finding>,
    /// The samples of the waits that go on, by token.
    waits: FxHashMap<u32, WrittenSample>,
    ended_waits: Vec<u32>,
    losses: FxHashMap<&'static str, u64>,
    walks: usize,
}

/// How many periods the time is, rounded at random so that sums have no bias.
fn rounded(nanoseconds: u64, period: u64) -> u64 {
    (nanoseconds + stacktick_sys::time::random_below(period)) / period
}

impl Wall {
    pub fn new(options: &Options) -> Self {
        let period = options.look_interval().as_nanos() as u64;
        Self {
            event: Event { name: "wall".into(), unit: Unit::Nanoseconds, period },
            interval: options.look_interval(),
            timer_period: options.timer_interval().as_nanos() as u64,
            looker: Looker::default(),
            origin: Duration::ZERO,
            has_stopped: false,
            clock_at_origin: Duration::ZERO,
            earlier_lifetimes: Duration::ZERO,
            written: 0,
            threads: Vec::new(),
            by_slot: Vec::new(),
            findings: Vec::new(),
            waits: FxHashMap::default(),
            ended_waits: Vec::new(),
            losses: FxHashMap::default(),
            walks: 0,
        }
    }

    fn intervals(&self, time: Duration) -> u64 {
        time.as_nanos() as u64 / self.event.period
    }

    /// Brings the watched threads up to date, and counts those that have run lately.
    fn take_census(&mut self, now: u64) -> u32 {
        // The list grows outside the lock, which starting threads need.
        loop {
            let room = self.threads.len();
            let count = threads::list_sampled(&mut self.threads);
            self.threads.resize(count, Default::default());
            if count <= room {
                break;
            }
        }
        let slots = self.threads.last().map_or(0, |last| usize::from(last.0.slot) + 1);
        self.by_slot.resize_with(self.by_slot.len().max(slots), || None);
        let (mut living, mut wakeful) = (self.threads.iter().peekable(), 0);
        for (slot, watched) in self.by_slot.iter_mut().enumerate() {
            let thread = living.next_if(|thread| usize::from(thread.0.slot) == slot);
            if watched.as_ref().map(|watched| watched.thread) != thread.map(|thread| thread.0) {
                let new = thread.map(|&(thread, arrival)| {
                    let age = arrival.saturating_sub(self.clock_at_origin).as_nanos() as u64;
                    // Unless the look is late, the interval of its arrival has had its chance.
                    Watched::new(thread, now.min(age / self.event.period + 1))
                });
                let ended = std::mem::replace(watched, new);
                self.ended_waits.extend(ended.and_then(|ended| ended.token()));
            }
            wakeful += u32::from(watched.as_ref().is_some_and(|watched| watched.is_wakeful));
        }
        wakeful
    }

    /// The intervals of the threads' lives that nothing has been written for, if that is beyond chance.
    fn missing(&self, is_last: bool) -> u64 {
        let (lifetimes, clock) = threads::lifetimes();
        let lived = self.intervals(lifetimes.saturating_sub(self.earlier_lifetimes));
        let now = self.intervals(clock.saturating_sub(self.clock_at_origin));
        let missing = lived.saturating_sub(self.written);
        let longest_span = self.intervals(LONGEST_SPAN).min(now / 16).max(1);
        let chance =
            lived / 100 + 3 * lived.isqrt() + longest_span * (self.by_slot.len() as u64).isqrt();
        // A look that comes late still makes up for the time before it.
        let pending =
            if is_last { 0 } else { self.intervals(4 * LONGEST_SPAN) * self.threads.len() as u64 };
        if missing > chance + pending { missing - pending } else { 0 }
    }
}

impl Source for Wall {
    fn lost_weight(&self, tag: sampler::Event, weight: u64) -> u64 {
        if tag == sampler::Event::CPU {
            rounded(weight * self.timer_period, self.event.period)
        } else {
            weight
        }
    }

    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::WALL, &self.event)
    }

    fn takes(&self, tag: sampler::Event) -> bool {
        [sampler::Event::WALL, sampler::Event::CPU].contains(&tag)
    }

    fn start(&mut self, now: Duration, _: &mut StreamWriter) {
        self.origin = now;
        (self.earlier_lifetimes, self.clock_at_origin) = threads::lifetimes();
    }

    fn stop(&mut self) {
        self.has_stopped = true;
    }

    fn wants_looks(&self) -> bool {
        true
    }

    fn wants_round(&self) -> bool {
        self.walks >= MOST_WALKS_PER_ROUND
    }

    fn look(&mut self, time: Duration, _: Option<&mut dyn Onlooker>) {
        let now = self.intervals(time.saturating_sub(self.origin));
        let wakeful = self.take_census(now);
        let [shortest, usual, between_spans] =
            [TIME_PER_WAKEFUL_LOOK * wakeful, LONGEST_SPAN, LONGEST_BETWEEN_SPANS]
                .map(|t| self.intervals(t).max(1));
        let standstill = self.intervals(STANDSTILL).max(2);
        for watched in self.by_slot.iter_mut().flatten() {
            if !watched.is_due(now) || self.walks >= MOST_WALKS_PER_ROUND {
                continue;
            }
            let before = watched.token();
            let spans = [shortest, if watched.thread.has_spans() { between_spans } else { usual }];
            let (seen, weight) = watched.look(&mut self.looker, now, spans);
            if watched.token() != before {
                self.walks += 1;
                self.ended_waits.extend(before);
            }
            match seen {
                Seen::Blocked(token) => {
                    self.findings.push(Finding { token, weight, time, is_old: false })
                }
                Seen::Lost(cause) => *self.losses.entry(cause).or_default() += weight,
                // The timers have sampled it, unless the collector stood still along with it.
                Seen::Runnable if weight >= spans[0] + standstill => {
                    let missed =
                        weight.saturating_sub(watched.busy.div_duration_f64(self.interval) as u64);
                    *self.losses.entry("the process was stopped").or_default() += missed;
                }
                Seen::Runnable | Seen::Ended => {}
            }
        }
    }

    fn take_parked(&mut self, look: &parked::Look, _: &mut dyn Onlooker) {
        for thread in look.threads {
            let flag = |is_set: bool, bit| if is_set { bit } else { 0 };
            let token = flag(thread.is_runnable, IS_RUNNABLE) | flag(thread.crowd > 1, IS_IN_CROWD);
            thread
                .submit((sampler::Event::WALL, look.intervals * thread.crowd, token), thread.top());
        }
    }

    fn take(&mut self, header: &Header, mut sample: WrittenSample, writer: &mut StreamWriter) {
        if header.flags & Header::IS_PARKED != 0 {
            if header.token & IS_RUNNABLE == 0 {
                sample.state = ThreadState::Sleeping;
            }
            if header.token & IS_IN_CROWD != 0 {
                sample.sighting = Sighting::InCrowd;
            }
            return writer.sample(&self.event, sample);
        }
        let watched = self.by_slot.get_mut(usize::from(header.slot)).and_then(Option::as_mut);
        let watched = watched.filter(|watched| watched.thread.tid == header.tid);
        if header.event == sampler::Event::WALL {
            let token = header.token as u32;
            watched
                .filter(|_| header.flags & Header::HAS_FAILED != 0)
                .into_iter()
                .for_each(|w| w.plan_retry(token));
            self.waits.insert(token, WrittenSample { state: ThreadState::Sleeping, ..sample });
        } else {
            sample.weight = rounded(sample.weight * self.timer_period, self.event.period)
                + watched.map_or(0, |it| it.take_queued(self.interval));
            self.written += sample.weight;
            if sample.weight > 0 {
                writer.sample(&self.event, sample);
            }
        }
    }

    fn end_round(&mut self, Round { now, ending, .. }: Round, writer: &mut StreamWriter) {
        let Self { event, findings, waits, losses, has_stopped, written, .. } = self;
        findings.retain_mut(|Finding { token, weight, time, is_old }| {
            if let Some(&wait) = waits.get(token) {
                let unix_us = time.as_micros() as u64;
                writer.sample(event, WrittenSample { unix_us, weight: *weight, ..wait });
                *written += *weight;
            } else if !*has_stopped && !std::mem::replace(is_old, true) {
                // A thread that was signalled may not have had a CPU yet.
                return true;
            } else {
                *losses.entry("a waiting thread did not answer its signal").or_default() += *weight;
            }
            false
        });
        self.ended_waits.retain(|token| {
            waits.remove(token).is_none() && findings.iter().any(|finding| finding.token == *token)
        });
        *written += losses.values().sum::<u64>();
        let is_last = self.has_stopped || ending != Ending::None;
        let missing = self.missing(is_last);
        self.written += missing;
        self.losses
            .insert("threads were not looked at in time, or were waiting for a CPU", missing);
        let Self { event, losses, .. } = self;
        losses.retain(|_, weight| *weight > 0);
        losses.drain().for_each(|(cause, weight)| write_loss(event, cause, weight, now, writer));
        self.walks = 0;
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.waits.values_mut().for_each(visit);
    }
}
