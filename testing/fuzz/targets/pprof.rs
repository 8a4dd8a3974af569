//! pprof, unpacked, behind a field that makes sure that it is taken for pprof.

#![no_main]

const EMPTY_STRING: &[u8] = b"\x32\x00";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stacktick_fuzz::import(&[EMPTY_STRING, bytes].concat()));
