//! The anonymous mappings that were made during the recording, and what each sampled one counts for.

use std::ops::Range;
use std::time::Duration;

use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};
use stacktick_profile::Event;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_sampler::Header;
use stacktick_sys::arch::SMALLEST_PAGE;

use super::probes::{Kind, decode};
use super::survey::{Survey, common};
use crate::Fate;
use crate::alloc::chance::of_being_missed;
use crate::alloc::live::Live;

/// Twice the number of areas that a process may usually have.
const MOST_RANGES: usize = 1 << 17;
/// A reserve is written anew only when it has changed by one part in so many.
const FINEST_STEP: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Owner {
    /// Notes from different threads may come out of order.
    ticks: u64,
    is_reserve: bool,
    /// 0 unless it was sampled.
    id: u64,
}

struct Sampled {
    sample: WrittenSample,
    /// One over its chance of being sampled.
    scale: f64,
    /// How much of it is still mapped, and how much of that counts.
    size: usize,
    bytes: u64,
    /// What has been written of it, oldest first: each step's token and weight.
    steps: Vec<(u64, u64)>,
    is_written: bool,
}

#[derive(Default)]
pub struct Mappings {
    interval: u64,
    notes: Vec<(u64, u64, Option<WrittenSample>)>,
    ranges: RangeMap<usize, Owner>,
    /// By the page of their descriptors: an id, and whether the last look missed it.
    threads: FxHashMap<usize, (u64, bool)>,
    sampled: FxHashMap<u64, Sampled>,
    changed: FxHashSet<u64>,
    last_id: u64,
}

impl Mappings {
    pub fn new(interval: u64) -> Self {
        Self { interval, ..Self::default() }
    }

    pub fn note(&mut self, header: &Header, sample: Option<WrittenSample>) {
        self.notes.push((header.ticks, header.token, sample));
    }

    pub fn apply_notes(&mut self) {
        let mut notes = std::mem::take(&mut self.notes);
        notes.sort_by_key(|note| note.0);
        for (ticks, token, sample) in notes {
            let (kind, range) = decode(token);
            if range.is_empty() {
                continue;
            }
            let id = sample.map_or(0, |sample| self.add(kind, range.len(), sample));
            if kind == Kind::Thread {
                let ended = self.threads.insert(range.start, (id, false));
                ended.inspect(|thread| self.shrink(thread.0, usize::MAX));
                continue;
            }
            self.remove(&range, ticks);
            let is_later = |range| self.ranges.overlaps(range) || self.ranges.len() >= MOST_RANGES;
            match kind {
                Kind::Unmapped => {}
                _ if is_later(&range) => self.shrink(id, usize::MAX),
                _ => self
                    .ranges
                    .insert(range, Owner { ticks, is_reserve: kind == Kind::Reserve, id }),
            }
        }
    }

    fn add(&mut self, kind: Kind, size: usize, sample: WrittenSample) -> u64 {
        let missed =
            if kind == Kind::Thread { 0.0 } else { of_being_missed(size as u64, self.interval) };
        let (scale, bytes) =
            (1.0 / (1.0 - missed), if kind == Kind::Plain { size as u64 } else { 0 });
        self.last_id += 1;
        let sampled = Sampled {
            sample,
            scale,
            size,
            bytes,
            steps: Vec::new(),
            is_written: kind != Kind::Plain,
        };
        self.sampled.insert(self.last_id, sampled);
        self.changed.insert(self.last_id);
        self.last_id
    }

    /// Takes out what was mapped there before that time.
    pub fn remove(&mut self, range: &Range<usize>, ticks: u64) {
        let older = self.ranges.overlapping(range).filter(|(_, owner)| owner.ticks <= ticks);
        let parts = older.map(|(other, owner)| (common(other, range), owner.id));
        for (part, id) in Vec::from_iter(parts) {
            self.shrink(id, part.len());
            self.ranges.remove(part);
        }
    }

    fn shrink(&mut self, id: u64, by: usize) {
        if let Some(sampled) = self.sampled.get_mut(&id) {
            sampled.size = sampled.size.saturating_sub(by);
            sampled.bytes = sampled.bytes.min(sampled.size as u64);
            self.changed.insert(id);
        }
    }

    pub fn ranges(&self, are_reserves: bool) -> impl Iterator<Item = Range<usize>> {
        self.ranges.iter().filter(move |it| it.1.is_reserve == are_reserves).map(|it| it.0.clone())
    }

    /// Drops what has gone unnoticed, and measures the reserves. `stacks` has each thread's descriptor,
    /// and the resident size of its stack.
    pub fn measure(&mut self, survey: &Survey, stacks: &[(usize, u64)]) {
        survey.not_anonymous().for_each(|range| self.remove(&range, u64::MAX));
        let mut resident = FxHashMap::<u64, u64>::default();
        for (range, owner) in self.ranges.iter().filter(|it| it.1.is_reserve && it.1.id != 0) {
            *resident.entry(owner.id).or_default() += survey.resident(range);
        }
        // A stack that the program has mapped itself counts there.
        let stacks =
            stacks.iter().map(|it| (it.0, if self.ranges.contains_key(&it.0) { 0 } else { it.1 }));
        let stacks =
            FxHashMap::from_iter(stacks.map(|it| (it.0 / SMALLEST_PAGE * SMALLEST_PAGE, it.1)));
        // One that has just been started cannot be found yet, so it may be missed once.
        let ended = self.threads.extract_if(|page, (id, was_missed)| {
            resident.insert(*id, stacks.get(page).copied().unwrap_or(0));
            std::mem::replace(was_missed, !stacks.contains_key(page)) && *was_missed
        });
        Vec::from_iter(ended).into_iter().for_each(|(_, (id, _))| self.shrink(id, usize::MAX));
        for (id, bytes) in resident {
            if let Some(sampled) = self
                .sampled
                .get_mut(&id)
                .filter(|it| it.bytes.abs_diff(bytes) * FINEST_STEP > it.bytes)
            {
                sampled.bytes = bytes;
                self.changed.insert(id);
            }
        }
    }

    /// A reserve's growth is a sample of the time at which it was seen.
    pub fn write_changes(
        &mut self,
        now: Duration,
        event: &Event,
        mut live: Option<&mut Live>,
        writer: &mut StreamWriter,
    ) {
        for id in self.changed.drain() {
            let Some(sampled) = self.sampled.get_mut(&id) else { continue };
            let wanted = (sampled.bytes as f64 * sampled.scale) as u64;
            let before = sampled.steps.iter().map(|step| step.1).sum::<u64>();
            let mut sample = sampled.sample;
            if !std::mem::replace(&mut sampled.is_written, true) {
                writer.sample(event, sample);
            } else if wanted > before {
                sample.unix_us = now.as_micros() as u64;
                writer.sample(event, WrittenSample { weight: wanted - before, ..sample });
            } else {
                sample.unix_us = now.as_micros() as u64;
            }
            let mut counted = before;
            while let Some((token, weight)) = sampled.steps.pop_if(|_| counted > wanted) {
                counted -= weight;
                live.iter_mut().for_each(|live| live.learn([(token, Fate::Freed)]));
            }
            if counted < wanted {
                self.last_id += 1;
                sampled.steps.push((self.last_id, wanted - counted));
                if let Some(live) = &mut live {
                    live.follow(self.last_id, WrittenSample { weight: wanted - counted, ..sample });
                    live.learn([(self.last_id, Fate::Survived)]);
                }
            }
            if sampled.size == 0 {
                self.sampled.remove(&id);
            }
        }
    }

    pub fn samples(&mut self) -> impl Iterator<Item = &mut WrittenSample> {
        self.sampled.values_mut().map(|sampled| &mut sampled.sample)
    }
}
