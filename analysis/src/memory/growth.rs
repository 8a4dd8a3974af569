//! Tells a leak from a cache that has filled, by how each site's live bytes went on in the later half
//! of the time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stacktick_profile::query::Selection;
use stacktick_profile::{MemoryReading, Profile};

use crate::blame::NO_OWN_CODE;
use crate::explain::explain;
use crate::own::Ownership;

/// Each process's time is cut into so many slices. A level is the lowest over some of them, which takes out what
/// rises and falls with each collection or request.
const SLICES: usize = 64;
const SLICES_PER_LEVEL: usize = 8;
/// In standard deviations of the sampling error.
const CERTAINTY: f64 = 2.5;
/// Growth has levelled off if the last quarter adds less than this part of what the one before did.
const LEAST_PACE: f64 = 0.4;
/// A process that adds less than this part of what another does has no say in the rate.
const LEAST_PART: f64 = 0.05;
/// In less time, all that a program takes seems to grow.
const SHORTEST_NS: u64 = 1_000_000_000;

/// No text is escaped.
pub struct Site {
    pub event: String,
    /// The own function, and what most of the bytes are.
    pub function: String,
    pub doing: String,
    /// Live at the end.
    pub bytes: u64,
    /// Over the later half, if it is sure to be growing.
    pub bytes_per_second: Option<f64>,
    pub gain: f64,
    /// With too few samples it is neither.
    pub has_levelled: bool,
}

struct History<'a> {
    /// How the live bytes changed in each slice.
    changes: [f64; SLICES + 1],
    /// Of the changes in the later half.
    variance: f64,
    doing: FxHashMap<&'a str, u64>,
    /// The start and the end of the later half in each of its processes, with what that added.
    halves: BTreeMap<(u64, u64), f64>,
    interval: f64,
}

/// Those that keep growing come first, the fastest first, and then the largest.
pub fn sites(whole: &Profile, selection: &Selection, ownership: &Ownership) -> Vec<Site> {
    let mut last_readings = FxHashMap::<u32, &MemoryReading>::default();
    for reading in &whole.timeline.memory {
        let last = last_readings.entry(reading.pid).or_insert(reading);
        *last = std::cmp::max_by_key(*last, reading, |it| it.time_ns);
    }
    let Some((profile, ends)) =
        last_readings.values().next().and_then(|_| selection.lifetimes(whole))
    else {
        return Vec::new();
    };
    // In a rotating recording's later file, all that is older is dated at its start.
    let mut starts = FxHashMap::default();
    for sample in &profile.samples {
        let start = starts.entry(profile.process_of(sample).pid).or_insert(u64::MAX);
        *start = sample.time_ns.max(selection.range().start).min(*start);
    }
    let mut sites = explain(&profile, ownership, |explanations| {
        let mut histories = FxHashMap::default();
        for ((sample, freed), it) in profile.samples.iter().zip(ends).zip(explanations) {
            let event = &*profile.events[sample.event].name;
            let pid = profile.process_of(sample).pid;
            let Some(last) = last_readings.get(&pid) else { continue };
            let known =
                last.time_ns.saturating_sub(if event == "live" { last.unexamined_ns } else { 0 });
            let (start, end) = (starts[&pid], known.min(selection.range().end));
            let length = end.saturating_sub(start).max(1);
            let slice = |time: u64| {
                (time.saturating_sub(start) as f64 / length as f64 * SLICES as f64).ceil() as usize
            };
            let key = (event, it.function, if it.function == NO_OWN_CODE { it.doing } else { "" });
            let new = || History {
                changes: [0.0; _],
                variance: 0.0,
                doing: FxHashMap::default(),
                halves: BTreeMap::new(),
                interval: last.alloc_interval as f64,
            };
            let (history, weight) =
                (histories.entry(key).or_insert_with(new), sample.weight as f64);
            let [born, freed] = [sample.time_ns, freed].map(slice);
            let is_live_at = |slice| (born..freed).contains(&slice);
            if is_live_at(SLICES) {
                let bytes = history.doing.entry(it.doing).or_default();
                *bytes = bytes.saturating_add(sample.weight);
            }
            if length < SHORTEST_NS {
                continue;
            }
            for (slice, change) in [(born, weight), (freed, -weight)] {
                history.changes.get_mut(slice).into_iter().for_each(|it| *it += change);
            }
            let added = history.halves.entry((end - length / 2, end)).or_default();
            if is_live_at(SLICES / 2) != is_live_at(SLICES) {
                history.variance += variance(weight, history.interval);
                *added += if is_live_at(SLICES) { weight } else { -weight };
            }
        }
        Vec::from_iter(histories.into_iter().filter_map(|((event, function, _), history)| {
            history.halves.first_key_value()?;
            let doing = *history.doing.iter().max_by_key(|it| (it.1, it.0))?.0;
            let trend = history.gain();
            let (gain, has_levelled) = (trend.ok(), trend == Err(true));
            Some(Site {
                event: event.into(),
                function: function.into(),
                doing: doing.into(),
                bytes: history.doing.values().copied().fold(0, u64::saturating_add),
                bytes_per_second: gain.map(|gain| gain / history.seconds()),
                gain: gain.unwrap_or(0.0),
                has_levelled,
            })
        }))
    });
    let rate = |site: &Site| site.bytes_per_second.unwrap_or(0.0);
    sites.sort_by(|a, b| {
        rate(b).total_cmp(&rate(a)).then((b.bytes, &a.function, &a.doing).cmp(&(
            a.bytes,
            &b.function,
            &b.doing,
        )))
    });
    sites
}

/// That of a sample's weight. A block that is much larger than the interval is sure to be sampled.
fn variance(weight: f64, interval: f64) -> f64 {
    let size = (2.0 * (weight - interval)).clamp(0.0, weight);
    weight * weight * (-size / interval.max(1.0)).exp()
}

impl History<'_> {
    /// The time that lies in the later half of any process that has had a part in the gain.
    fn seconds(&self) -> f64 {
        let most = self.halves.values().copied().fold(f64::MIN, f64::max);
        let halves = self.halves.iter().filter(|it| *it.1 >= most.min(most * LEAST_PART));
        let add = |(sum, reach): (u64, u64), &(start, end): &(u64, u64)| {
            (sum + end.saturating_sub(start.max(reach)), end.max(reach))
        };
        halves.map(|it| it.0).fold((0, 0), add).0 as f64 / 1e9
    }

    /// What the later half has added, if it went on to the end and is more than chance. Otherwise whether
    /// it is sure that the last quarter has added much less than its share.
    fn gain(&self) -> Result<f64, bool> {
        let mut levels = self.changes;
        (1..levels.len()).for_each(|at| levels[at] += levels[at - 1]);
        let floor = |end: usize| {
            levels[end - SLICES_PER_LEVEL..=end].iter().copied().fold(f64::MAX, f64::min)
        };
        let [middle, later, last] = [2, 3, 4].map(|quarters| floor(SLICES * quarters / 4));
        if later > middle
            && last - later >= (later - middle) * LEAST_PACE
            && last - middle > CERTAINTY * self.variance.sqrt()
        {
            return Ok(last - middle);
        }
        let share = levels[SLICES] / 4.0;
        Err(share - (last - later) > CERTAINTY * (share * self.interval).sqrt()
            && levels[SLICES] - last < share)
    }
}

#[cfg(test)]
mod tests {
    use stacktick_profile::query::ProfileBuilder;
    use stacktick_profile::{Freed, Id, Process, Thread, ThreadRole};

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// Each allocates 1,000 bytes ten times a second for 100 s, and frees them at the time that it gives.
    fn rate(freed: impl Fn(u64) -> Option<u64>) -> Option<f64> {
        let mut builder = ProfileBuilder::default();
        (0..1000).for_each(|step| {
            builder.add(&["main", "site", "malloc"], 1000).time_ns = step * SECOND / 10
        });
        let mut profile = builder.profile;
        profile.events[Id::from_index(0)].name = "live".into();
        for sample in std::mem::take(&mut profile.samples) {
            match freed(sample.time_ns).filter(|&end| end < 100 * SECOND) {
                Some(end_ns) => profile.freed.push(Freed { sample, end_ns }),
                None => profile.samples.push(sample),
            }
        }
        let reading = MemoryReading {
            time_ns: 100 * SECOND,
            alloc_interval: 1000,
            ..MemoryReading::default()
        };
        profile.timeline.memory.push(reading);
        sites(&profile, &Selection::default(), &Ownership::guess(&profile))[0].bytes_per_second
    }

    #[test]
    fn a_rate_does_not_depend_on_how_long_another_process_lived() {
        // Each lives between two times, and leaks 10,000 bytes a second until the third.
        for (lives, truth, bytes) in [
            ([(0, 10, 10), (0, 100, 100)], 10_000.0, 1_100_000),
            ([(0, 1, 1), (0, 100, 100)], 10_000.0, 1_010_000),
            ([(0, 50, 50), (50, 100, 100)], 10_000.0, 1_000_000),
            ([(0, 100, 100), (0, 100, 100)], 20_000.0, 2_000_000),
            ([(0, 100, 1), (0, 20, 20)], 10_000.0, 210_000),
        ] {
            let mut builder = ProfileBuilder::default();
            for (pid, (start, end, last_leak)) in (1..).zip(lives) {
                let process = builder.process(Process { pid, ..Process::default() });
                let role = ThreadRole::Application;
                let thread = builder.thread(Thread { process, tid: 0, name: "".into(), role });
                for step in start * 10..last_leak * 10 {
                    let sample = builder.add(&["main", "site", "malloc"], 1000);
                    (sample.thread, sample.time_ns) = (thread, step * SECOND / 10);
                }
                let (time_ns, alloc_interval) = (end * SECOND - 1, 1000);
                let reading = MemoryReading { pid, time_ns, alloc_interval, ..Default::default() };
                builder.profile.timeline.memory.push(reading);
            }
            let mut profile = builder.profile;
            profile.events[Id::from_index(0)].name = "live".into();
            let sites = sites(&profile, &Selection::default(), &Ownership::guess(&profile));
            let rate = sites[0].bytes_per_second.unwrap();
            assert!((rate / truth - 1.0).abs() < 0.03, "{lives:?}: {rate}");
            assert_eq!(sites[0].bytes, bytes);
        }
    }

    #[test]
    fn only_a_leak_keeps_growing() {
        let leak = rate(|_| None).unwrap();
        assert!((9_700.0..10_300.0).contains(&leak), "{leak}");
        let evicting = |time| Some(time + 30 * SECOND);
        let filling = |time| (time > 60 * SECOND).then_some(time + 1);
        let collected = |time: u64| Some((time + 1).next_multiple_of(9 * SECOND));
        assert_eq!([rate(evicting), rate(filling), rate(collected)], [None; 3]);
    }
}
