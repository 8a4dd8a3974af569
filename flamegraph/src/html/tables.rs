//! The places, locations, stacks and samples, as varints. `viewer/src/data/profile.js` reads them.
//!
//! Each table starts with its length. Stacks and label sets count from 1, and 0 is none. Stacks are
//! in preorder and samples in order of their stack, so that the page need sort nothing.

use std::io::{self, Write};

use stacktick_analysis::Activities;
use stacktick_profile::{Id, Profile, StackNode};

use super::places::Places;
use crate::palette::color_of;

const BATCH_BYTES: usize = 64 << 10;
const BATCH_SAMPLES: usize = 256;

pub(super) fn write(
    profile: &Profile,
    activities: &Activities,
    places: &Places,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    let mut row = |numbers: &[u64]| -> io::Result<()> {
        for &number in numbers {
            match u8::try_from(number) {
                Ok(byte @ ..0x80) => bytes.push(byte),
                _ => prost::encoding::encode_varint(number, &mut bytes),
            }
        }
        if bytes.len() >= BATCH_BYTES {
            out.write_all(&bytes)?;
            bytes.clear();
        }
        Ok(())
    };

    row(&[places.places.len() as u64])?;
    for place in places.places.rows() {
        row(&[
            from_0(place.name),
            from_0(place.file),
            zigzag(place.line.code()),
            place.is_own.into(),
        ])?;
    }

    row(&[profile.locations.len() as u64])?;
    let mut places_of_frames = places.of_frames.iter();
    for location in profile.locations.rows() {
        row(&[location.frames.len() as u64])?;
        for (frame, &place) in location.frames.iter().zip(&mut places_of_frames) {
            row(&[from_0(place), color_of(frame.kind, frame.inlined).into()])?;
        }
    }

    let numbers = preorder(profile);
    let number = |stack: Id<StackNode>| u64::from(numbers[stack.index()]);
    let stacks = in_order(numbers.iter().copied(), numbers.len());
    row(&[stacks.len() as u64])?;
    for stack in stacks.into_iter().map(|index| Id::from_index(index as usize)) {
        let node = profile.stacks[stack];
        row(&[number(stack) - node.caller.map_or(0, number), from_0(node.location)])?;
    }

    let keys = profile.samples.iter().map(|sample| numbers[sample.stack.index()]);
    let order = in_order(keys, numbers.len());
    // Copied in batches, whose cache misses overlap.
    let samples = order.chunks(BATCH_SAMPLES).flat_map(|batch| {
        let copy = |&at: &u32| (profile.samples[at as usize], activities.of_samples[at as usize]);
        batch.iter().map(copy).collect::<Vec<_>>()
    });
    row(&[order.len() as u64])?;
    let (mut previous_stack, mut previous_us) = (0, 0);
    for (sample, activity) in samples {
        let time_us = (sample.time_ns / 1000) as i64;
        row(&[
            number(sample.stack) - previous_stack,
            zigzag(time_us - previous_us),
            sample.weight,
            from_0(sample.event),
            from_0(sample.thread),
            from_1(sample.labels),
            sample.state as u64
                | u64::from(sample.length_ns(&profile.events[sample.event]) > 0) << 1,
            sample.observations.into(),
            from_0(activity),
        ])?;
        (previous_stack, previous_us) = (number(sample.stack), time_us);
    }
    out.write_all(&bytes)
}

/// The positions of `keys` in order of key, by counting. None is above `highest`.
fn in_order(keys: impl ExactSizeIterator<Item = u32> + Clone, highest: usize) -> Vec<u32> {
    let (mut next, mut order) = (vec![0; highest + 2], vec![0; keys.len()]);
    keys.clone().for_each(|key| next[key as usize + 1] += 1);
    (1..next.len()).for_each(|key| next[key] += next[key - 1]);
    for (position, key) in (0..).zip(keys) {
        order[next[key as usize]] = position;
        next[key as usize] += 1;
    }
    order
}

/// Each stack's number, such that all that it calls follows it directly.
fn preorder(profile: &Profile) -> Vec<u32> {
    let callers = || profile.stacks.rows().iter().map(|node| from_1(node.caller) as usize);
    // Both start with the root, which is no stack.
    let mut sizes = vec![1; profile.stacks.len() + 1];
    let mut next_free = sizes.clone();
    for (index, caller) in callers().enumerate().rev() {
        sizes[caller] += sizes[index + 1];
    }
    let number = |(index, caller): (usize, usize)| {
        let number = next_free[caller];
        next_free[caller] += sizes[index + 1];
        next_free[index + 1] = number + 1;
        number
    };
    callers().enumerate().map(number).collect()
}

fn from_0<T>(id: Id<T>) -> u64 {
    id.index() as u64
}

fn from_1<T>(id: Option<Id<T>>) -> u64 {
    id.map_or(0, |id| from_0(id) + 1)
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}
