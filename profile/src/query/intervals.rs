//! A sample of a wait covers a stretch of time. Other samples are instants.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Event, Profile, Sample, Sighting, ThreadState, Unit};

/// The events whose every sample is a duration.
const DURATIONS: [&str; 6] = ["lock", "owners", "pause", "park", "nativelock", "elapsed"];

impl Event {
    /// Whether a sample in this state starts at its time, and lasts as long as it measures.
    pub fn lasts(&self, state: ThreadState) -> bool {
        self.unit == Unit::Nanoseconds
            && (state == ThreadState::Sleeping || DURATIONS.contains(&self.name.as_str()))
    }
}

impl Sample {
    /// 0 for an instant.
    pub fn length_ns(&self, event: &Event) -> u64 {
        let lasts = event.lasts(self.state) && self.sighting != Sighting::InCrowd;
        if lasts { self.weight.saturating_mul(event.period) } else { 0 }
    }

    /// A time at which the thread is known to have had this stack.
    pub fn moment_ns(&self, event: &Event) -> u64 {
        self.time_ns.saturating_add(match self.sighting {
            Sighting::Once { after_us } => u64::from(after_us) * 1000,
            Sighting::Throughout | Sighting::InCrowd => self.length_ns(event) / 2,
        })
    }
}

/// Moves each sleeping wall-clock sample of a recording to the start of the span that it stands for.
///
/// The recorder notes a random moment of the span. As a thread's spans follow one another, each
/// starts where the last one ended, as far as its own moment allows.
pub fn start_waits_at_their_spans(profile: &mut Profile) {
    let Some((wall, event)) = profile.events.iter().find(|(_, event)| event.name == "wall") else {
        return;
    };
    let is_wait = |sample: &&mut Sample| sample.event == wall && sample.length_ns(event) > 0;
    let mut waits = Vec::from_iter(profile.samples.iter_mut().filter(is_wait));
    waits.sort_by_key(|sample| sample.time_ns);
    let mut ends = FxHashMap::default();
    for wait in waits {
        let length = wait.weight.saturating_mul(event.period);
        // A time of 0 would stand for none.
        let end: &mut u64 = ends.entry(wait.thread).or_insert(1);
        let moment = wait.time_ns;
        wait.time_ns = (*end).clamp(moment.saturating_sub(length), moment);
        wait.sighting = Sighting::Once {
            after_us: ((moment - wait.time_ns) / 1000).try_into().unwrap_or(u32::MAX),
        };
        *end = wait.time_ns.saturating_add(length);
    }
}

/// What lies in `range` of a sample. A period of a wait belongs to the range that has its middle,
/// so the parts of a wait in neighbouring ranges add up to the whole.
pub(super) fn clip(sample: &Sample, event: &Event, range: &Range<u64>) -> Option<Sample> {
    if sample.length_ns(event) == 0 {
        return range.contains(&sample.time_ns).then_some(*sample);
    }
    let period = event.period.max(1);
    let periods_before = |time: u64| {
        let elapsed = time.saturating_sub(sample.time_ns);
        (elapsed.saturating_add(period / 2) / period).min(sample.weight)
    };
    let (skipped, end) = (periods_before(range.start), periods_before(range.end));
    let time_ns = sample.time_ns.saturating_add(skipped.saturating_mul(period));
    (end > skipped).then(|| Sample { time_ns, weight: end - skipped, ..*sample })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Id;
    use crate::query::{ProfileBuilder, Selection};

    const MS: u64 = 1_000_000;

    /// One thread's sleep of 1.6 s, seen at these milliseconds for so many intervals of 10 ms.
    fn sleep(event: &str) -> Profile {
        let mut builder = ProfileBuilder::default();
        for (moment, weight) in [(7, 1), (12, 9), (590, 50), (610, 50), (1590, 50)] {
            let sample = builder.add(&["sleep"], weight);
            (sample.time_ns, sample.state) = (moment * MS, ThreadState::Sleeping);
        }
        builder.profile.events[Id::from_index(0)].name = event.into();
        builder.profile
    }

    fn within(profile: &Profile, from: u64, to: u64) -> u64 {
        let [from, to] = [from, to].map(|ms| Some(Duration::from_millis(ms)));
        let chosen = Selection { from, to, ..Selection::default() }.apply(profile).unwrap();
        chosen.samples.iter().map(|sample| sample.weight * 10).sum()
    }

    #[test]
    fn a_thread_that_sleeps_throughout_fills_any_range_exactly() {
        let mut profile = sleep("wall");
        start_waits_at_their_spans(&mut profile);
        let starts = Vec::from_iter(profile.samples.iter().map(|sample| sample.time_ns / MS));
        assert_eq!(starts, [0, 10, 100, 600, 1100]);
        for from in [0, 150, 450, 700, 1234] {
            assert_eq!(within(&profile, from, from + 300), 300, "from {from}");
        }
        assert_eq!(within(&profile, 0, 777) + within(&profile, 777, 9000), 1600);
    }

    #[test]
    fn a_lock_wait_keeps_its_start_and_is_cut_to_the_range() {
        let mut profile = sleep("lock");
        start_waits_at_their_spans(&mut profile);
        assert_eq!(within(&profile, 2000, 3000), 90);
    }
}
