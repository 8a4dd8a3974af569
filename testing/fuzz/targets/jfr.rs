//! JFR. A size of 0 stands for the input's own, so that a mutation may change the length.

#![no_main]

const SIZE: std::ops::Range<usize> = 8..16;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = [b"FLR\0", bytes].concat();
    let len = file.len() as u64;
    if let Some(size) = file.get_mut(SIZE).filter(|size| **size == [0; 8]) {
        size.copy_from_slice(&len.to_be_bytes());
    }
    stacktick_fuzz::import(&file);
});
