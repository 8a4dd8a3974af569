//! Files with sound checksums and hostile contents, framed here as profile/FORMAT.md says.

use prost::encoding::{WireType, encode_key, encode_varint};
use stacktick_profile::Profile;
use stacktick_profile::recording::{Error, read};
use stacktick_testkit::Metered;

use crate::header;

const MEMORY_CAP: usize = 320 << 20;
const MAX_MESSAGE: usize = 1 << 20;
const DEFINITIONS: u32 = 6;

fn framed(version: u8, stream: u64, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_le_bytes();
    let checked = [&[version], &len[..3], &stream.to_le_bytes(), payload].concat();
    [b"\xf7tck", &crc32fast::hash(&checked).to_le_bytes()[..], &checked].concat()
}

pub fn chunk(stream: u64, message: &[u8]) -> Vec<u8> {
    assert!(message.len() <= MAX_MESSAGE, "a reader would skip {} bytes", message.len());
    framed(1, stream, &lz4_flex::compress_prepend_size(message))
}

pub fn field(tag: u32, contents: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(contents.len() as u64, &mut bytes);
    [&bytes, contents].concat()
}

fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::Varint, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

fn read_within_cap(what: &str, chunks: &[u8]) -> Result<Profile, Error> {
    let file = [&header(), chunks].concat();
    let (result, peak) = Metered::peak(|| read(&file[..]));
    assert!(peak < MEMORY_CAP, "{what}: {} bytes took {} MiB", file.len(), peak >> 20);
    result
}

fn assert_too_large(what: &str, chunks: &[u8]) {
    let result = read_within_cap(what, chunks).map(|profile| profile.warnings);
    assert!(matches!(result, Err(Error::TooLarge)), "{what}: {result:?}");
}

#[test]
fn floods_of_empty_rows_are_refused() {
    let flood = |tag| field(tag, b"").repeat(MAX_MESSAGE / 2 - 8);
    let defined = |tag| field(DEFINITIONS, &flood(tag));
    let zeros = vec![0; MAX_MESSAGE - 16];
    for (what, message) in [
        ("blocks of samples", flood(7)),
        ("losses", flood(8)),
        ("warnings", flood(9)),
        ("words of a command", field(5, &flood(4))),
        ("strings", defined(2)),
        ("modules", defined(4)),
        ("locations", defined(8)),
        ("threads", defined(12)),
        ("label sets", defined(14)),
        ("functions", field(DEFINITIONS, &field(6, &zeros))),
        ("nodes", field(DEFINITIONS, &field(10, &zeros))),
        ("samples", field(7, &field(6, &zeros))),
    ] {
        let message = lz4_flex::compress_prepend_size(&message);
        let chunks: Vec<_> = (0..24).flat_map(|stream| framed(1, stream, &message)).collect();
        assert_too_large(what, &chunks);
    }
}

#[test]
fn one_long_string_cannot_be_copied_without_end() {
    let string = [number(1, 1), field(2, &[b'x'; 500_000])].concat();
    let uses = [1; 400_000];
    for (what, rows) in [("functions", field(6, &uses)), ("labels", field(14, &field(1, &uses)))] {
        assert_too_large(what, &chunk(1, &field(DEFINITIONS, &[&string[..], &rows].concat())));
    }
}

#[test]
fn deep_symbols_cannot_be_copied_to_every_location() {
    let names = [number(3, 1), field(4, b""), number(5, 1), field(6, &[0; 4])].concat();
    let at_one_address = |frames: &[u8]| field(8, &[number(1, 1), field(3, frames)].concat());
    let mut locations = names.clone();
    for line in 0..10_000u32 {
        locations.extend(at_one_address(&[1, 0, (line % 100) as u8, (line / 100) as u8]));
    }
    let symbols = [names, at_one_address(&[1, 0, 0, 0].repeat(200_000))].concat();
    let symbols = [field(DEFINITIONS, &symbols), number(10, 1)].concat();
    let chunks = [chunk(1, &field(DEFINITIONS, &locations)), chunk(2, &symbols)].concat();
    assert_too_large("symbols", &chunks);
}

#[test]
fn ids_and_sizes_that_lie_allocate_nothing() {
    let last_ids = [1, 3, 5, 7, 9, 11, 13].map(|tag| number(tag, u32::MAX.into())).concat();
    let rows = [2, 4, 8, 12, 14].map(|tag| field(tag, b"").repeat(3)).concat();
    let file = [
        header(),
        chunk(1, &field(DEFINITIONS, &[last_ids, rows].concat())),
        framed(1, 2, b"\xff\xff\xff\xff\x10a"),
        chunk(3, b"\x32\xff\xff\xff\xff\x0f"),
    ];
    let (profile, peak) = Metered::peak(|| read(&file.concat()[..]).unwrap());
    assert!(peak < 1 << 20, "it took {peak} bytes");
    let skipped = file[2].len() + file[3].len();
    assert!(profile.warnings[0].contains(&format!(" {skipped} of ")), "{:?}", profile.warnings);
}

/// Checking each in full would hash 4 TB, and the test would never end.
#[test]
fn forged_headers_that_each_claim_the_rest_are_given_up_on() {
    let forged = b"\xf7tck\0\0\0\0\x01\0\0\x80\0\0\0\0".repeat(1 << 20);
    let profile = read_within_cap("forged headers", &forged).unwrap();
    assert!(profile.warnings[0].contains("cut or damaged"), "{:?}", profile.warnings);
}

#[test]
fn a_newer_version_asks_for_an_upgrade_and_an_unknown_field_does_not() {
    let error = read_within_cap("version 2", &framed(2, 1, b"anything")).unwrap_err().to_string();
    assert!(error.contains("version 2") && error.contains("upgrade"), "{error}");
    let message = [field(99, b"new"), field(9, b"kept")].concat();
    assert_eq!(read_within_cap("field 99", &chunk(1, &message)).unwrap().warnings, ["kept"]);
}
