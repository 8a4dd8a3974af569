//! A recording as it is, or else messages that are sealed here so as to pass the checksum. Each
//! of those is a byte for its stream, two for its length, and its content.

#![no_main]

use stacktick_profile::recording::{self, seal_for_fuzzing};

fn sealed(mut rest: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    while let [stream, low, high, tail @ ..] = rest {
        let len = usize::from(u16::from_le_bytes([*low, *high])).min(tail.len());
        file.extend(seal_for_fuzzing((*stream).into(), &tail[..len]));
        rest = &tail[len..];
    }
    file
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = if recording::is_recording(bytes) { bytes.to_vec() } else { sealed(bytes) };
    recording::Tally::default().update(&file[..]).unwrap();
    if let Ok(profile) = recording::read(&file[..]) {
        stacktick_fuzz::check(&profile);
    }
});
