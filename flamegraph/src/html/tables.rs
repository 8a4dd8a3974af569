//! The places, locations, stacks and samples, as varints. `viewer/src/data/profile.js` reads them.
//!
//! Each table starts with its length. Stacks and label sets count from 1, and 0 is none.

use std::io::{self, Write};

use stacktick_profile::{Id, Profile};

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

    row(&[profile.stacks.len() as u64])?;
    for (id, node) in profile.stacks.iter() {
        row(&[from_1(Some(id)) - from_1(node.caller), from_0(node.location)])?;
    }

    // The stacks come first, because the reader sorts the rest by them as it goes.
    row(&[profile.samples.len() as u64])?;
    for sample in &profile.samples {
        row(&[from_1(Some(sample.stack))])?;
    }
    let mut previous_us = 0;
    for sample in &profile.samples {
        let time_us = (sample.time_ns / 1000) as i64;
        row(&[
            zigzag(time_us - previous_us),
            sample.weight,
            from_0(sample.event),
            from_0(sample.thread),
            from_1(sample.labels),
            sample.state as u64,
        ])?;
        previous_us = time_us;
    }
    Ok(())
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
