//! The places, locations, stacks and samples, as varints. `viewer/src/data/profile.js` reads them.
//!
//! Each table starts with its length. Stacks and label sets count from 1, and 0 is none. Stacks are
//! in preorder and samples in order of their stack, so that the page need sort nothing.

use std::io::{self, Write};

use stacktick_profile::{Id, Profile, StackNode};

use super::places::Places;
use crate::palette::color_of;

pub(super) fn write(profile: &Profile, places: &Places, out: &mut dyn Write) -> io::Result<()> {
    let mut bytes = Vec::new();
    let mut row = |numbers: &[u64]| {
        bytes.clear();
        numbers.iter().for_each(|&number| prost::encoding::encode_varint(number, &mut bytes));
        out.write_all(&bytes)
    };

    row(&[places.places.len() as u64])?;
    for place in places.places.rows() {
        row(&[from_0(place.name), from_0(place.file), zigzag(place.line.code())])?;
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
    let mut stacks: Vec<_> = (0..profile.stacks.len()).map(Id::from_index).collect();
    stacks.sort_unstable_by_key(|&stack| number(stack));
    row(&[stacks.len() as u64])?;
    for stack in stacks {
        let node = profile.stacks[stack];
        row(&[number(stack) - node.caller.map_or(0, number), from_0(node.location)])?;
    }

    let mut samples: Vec<_> = profile.samples.iter().collect();
    samples.sort_by_cached_key(|sample| number(sample.stack));
    row(&[samples.len() as u64])?;
    let (mut previous_stack, mut previous_us) = (0, 0);
    for sample in samples {
        let time_us = (sample.time_ns / 1000) as i64;
        row(&[
            number(sample.stack) - previous_stack,
            zigzag(time_us - previous_us),
            sample.weight,
            from_0(sample.event),
            from_0(sample.thread),
            from_1(sample.labels),
            sample.state as u64,
        ])?;
        (previous_stack, previous_us) = (number(sample.stack), time_us);
    }
    Ok(())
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
