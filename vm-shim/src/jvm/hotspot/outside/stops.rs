//! Turns readings of the VM's running totals into single stops.
//!
//! Each collection leaves a reading, and so does each look. Only stops that share the time between two
//! readings have to share out their length. Their count and their total are always exact.

use std::time::Duration;

use stacktick_events::onlooker::{Late, Stop, StopWatch};
use stacktick_profile::PauseCoverage;
use stacktick_sampler::errand::Condition;
use stacktick_sys::memory::read;
use stacktick_sys::with_std::*;

use super::java_threads;
use super::safepoints::{Phase, Reading};
use crate::jvm::hotspot::HotSpot;

/// Between two readings. It bounds what a damaged counter can cost.
const MOST_NEW: u64 = 10_000;
/// Time that belongs to no stop goes to the next, unless it is enough to mislead.
const LONGEST_CARRIED_NS: u64 = 1_000_000;
/// The states of a thread that is in the VM or in Java code, or on its way out of either.
const RUNNING_STATES: std::ops::RangeInclusive<u32> = 6..=9;

/// One that has begun, and is not known to have ended.
#[derive(Default)]
struct Open {
    number: u64,
    /// It began between these.
    earliest: Duration,
    latest: Duration,
    start: Option<Duration>,
    collection_start: Option<Duration>,
    reaching_ns: Option<u64>,
    operation: Option<String>,
    collection: Option<String>,
}

pub struct Stops {
    vm: &'static HotSpot,
    /// The time of the last reading, and the totals that have been given to stops.
    time: Duration,
    count: u64,
    reaching: u64,
    stopped: u64,
    phase: Option<Phase>,
    open: Vec<Open>,
}

impl Stops {
    /// `None` until the VM has counters. It is `from_birth` if the recording is older than the VM.
    pub fn new(vm: &'static HotSpot, from_birth: bool) -> Option<Self> {
        let Reading { time, count, reaching, stopped, .. } = vm.safepoints.read()?;
        let stops = Self { vm, time, count, reaching, stopped, phase: None, open: Vec::new() };
        Some(if from_birth { Self { count: 0, reaching: 0, stopped: 0, ..stops } } else { stops })
    }

    fn add(&mut self, reading: &Reading, ended: &mut Vec<Stop>) {
        let (earliest, latest) = (self.time.min(reading.time), reading.time);
        let numbers = (self.count + 1..=reading.count).take(MOST_NEW as usize);
        self.open.extend(numbers.map(|number| Open {
            number,
            earliest,
            latest,
            ..Open::default()
        }));
        if let Some(open) = self.open.iter_mut().find(|open| open.number == reading.count) {
            open.start = reading.times.map(|times| Duration::from_nanos(times[0])).or(open.start);
            open.operation =
                open.operation.take().or_else(|| self.vm.safepoints.operation(reading));
            if let Some(cause) = reading.collection() {
                open.collection =
                    open.collection.take().filter(|known| !known.is_empty()).or(Some(cause));
                open.collection_start.get_or_insert(reading.time);
            }
        }
        if reading.count < self.count {
            return;
        }
        (self.count, self.phase) = (reading.count, reading.phase);

        let gap = reading.time.saturating_sub(self.time).as_nanos() as u64;
        let all_but_last = |is_left_out: bool| self.open.len().saturating_sub(is_left_out.into());
        let reached = all_but_last(reading.phase == Some(Phase::Reaching));
        let over = all_but_last(reading.phase.is_some_and(|phase| phase != Phase::Running));
        let exact = |open: &Open, part: usize| {
            let times = reading.times.filter(|_| open.number == reading.count)?;
            times[part + 1].checked_sub(times[part])
        };
        // One that has just begun has had no more time than the gap.
        let bounds =
            |open: &Open, part| (exact(open, part), (open.latest == reading.time).then_some(gap));

        let reaching = reading.reaching.saturating_sub(self.reaching);
        let mut unreached =
            Vec::from_iter(self.open[..reached].iter_mut().filter(|it| it.reaching_ns.is_none()));
        if reaching > 0 && !unreached.is_empty() {
            let parts =
                divide(reaching, Vec::from_iter(unreached.iter().map(|open| bounds(open, 0))));
            unreached.iter_mut().zip(parts).for_each(|(open, part)| open.reaching_ns = Some(part));
            self.reaching = reading.reaching;
        }
        let stopped = reading.stopped.saturating_sub(self.stopped);
        let mut over = Vec::from_iter(self.open.drain(..if stopped > 0 { over } else { 0 }));
        if over.is_empty() && stopped > LONGEST_CARRIED_NS {
            let reaching_ns =
                self.open.is_empty().then(|| reading.reaching.saturating_sub(self.reaching));
            self.reaching += reaching_ns.unwrap_or(0);
            over.push(Open { latest, reaching_ns, ..Open::default() });
        }
        if !over.is_empty() {
            let parts = divide(stopped, Vec::from_iter(over.iter().map(|open| bounds(open, 1))));
            ended.extend(
                over.into_iter()
                    .zip(parts)
                    .map(|(open, part)| self.close(open, part, reading.time)),
            );
            self.stopped = reading.stopped;
        }
        self.time = self.time.max(reading.time);
    }

    /// It has ended between the last reading and `now`.
    fn close(&self, open: Open, stopped_ns: u64, now: Duration) -> Stop {
        let reaching = Duration::from_nanos(open.reaching_ns.unwrap_or(0));
        let length = match Duration::from_nanos(stopped_ns) {
            stopped if self.vm.safepoints.counts_reaching_twice() => stopped.max(reaching),
            stopped => stopped + reaching,
        };
        let latest = open.latest.min(now.saturating_sub(length));
        let earliest = open.earliest.max(self.time.saturating_sub(length)).min(latest);
        let by_collection = open.collection_start.map(|time| time.saturating_sub(reaching));
        let start = open.start.or(by_collection).unwrap_or((earliest + latest) / 2);
        Stop { start, length, reaching, number: open.number, cause: open.cause() }
    }
}

/// Gives each stop its part of a total. Of each, the part may be known, or the most that it can be.
fn divide(total: u64, bounds: Vec<(Option<u64>, Option<u64>)>) -> Vec<u64> {
    let (mut left, mut parts) = (total, vec![0; bounds.len()]);
    let count = bounds.len() as u64;
    // The first is the oldest, and takes what the others leave.
    for (index, (exact, most)) in bounds.into_iter().enumerate().rev() {
        let even = left / (index as u64 + 1);
        let part = exact.unwrap_or(most.map_or(even, |most| even.min(most / count)));
        parts[index] = if index == 0 { left } else { part.min(left) };
        left -= parts[index];
    }
    parts
}

impl Open {
    fn cause(self) -> String {
        let operation = self.operation.or_else(|| self.collection.as_ref().map(|_| "GC".into()));
        match (operation.unwrap_or_default(), self.collection.filter(|cause| !cause.is_empty())) {
            (operation, Some(cause)) => format!("{operation} ({cause})"),
            (operation, None) => operation,
        }
    }
}

impl StopWatch for Stops {
    fn coverage(&self) -> PauseCoverage {
        if self.vm.safepoints.counts_all() {
            PauseCoverage::All
        } else {
            PauseCoverage::Collections
        }
    }

    fn stops(&mut self, is_last: bool) -> Vec<Stop> {
        let own = self.vm.safepoints.read();
        let (mut readings, mut ended) = (self.vm.safepoints.take_readings(), Vec::new());
        readings.extend(own);
        readings.sort_by_key(|reading| reading.time);
        readings.iter().for_each(|reading| self.add(reading, &mut ended));
        // A JVM that hangs on its way to a safepoint is worth knowing of.
        if let Some(open) = self.open.pop_if(|_| is_last) {
            let start = open.start.unwrap_or(open.latest);
            let length = self.time.saturating_sub(start);
            let reaching = open.reaching_ns.map_or(length, Duration::from_nanos).min(length);
            ended.extend((!length.is_zero()).then(|| Stop {
                start,
                length,
                reaching,
                number: open.number,
                cause: open.cause(),
            }));
        }
        ended
    }

    fn late(&self) -> Option<Late> {
        let open = self.open.last().filter(|open| open.reaching_ns.is_none())?;
        self.phase.is_none_or(|phase| phase == Phase::Reaching).then_some(())?;
        let (address, state) =
            (self.vm.safepoints.reaching_counter()?, self.vm.layout.outside.thread_state?);
        let running = java_threads::all(self.vm.layout).filter(|thread| {
            read(thread.1 + state).is_some_and(|state| RUNNING_STATES.contains(&state))
        });
        let tids = running.filter_map(|thread| thread.tid()).collect();
        Some(Late {
            stop: open.number,
            tids,
            condition: Condition { address, value: self.reaching as u32 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stop_keeps_its_time_when_a_short_one_follows_at_once() {
        assert_eq!(divide(300, vec![(None, None), (Some(1), Some(10))]), [299, 1]);
        assert_eq!(divide(300, vec![(None, None), (None, Some(10))]), [295, 5]);
        assert_eq!(divide(6, vec![(None, Some(10)); 3]), [2, 2, 2]);
    }
}
