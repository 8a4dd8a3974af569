//! Folded text, and telling formats apart.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stacktick_fuzz::import(bytes));
