//! `.eh_frame_hdr` and `.eh_frame`, after two bytes that say how far before them the code lies.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((distance, sections)) = bytes.split_first_chunk() else { return };
    // A block of its own, so that a sanitizer sees a read on either side.
    let sections = sections.to_vec();
    let offset = -isize::from(i16::from_le_bytes(*distance));
    stacktick_unwind::fuzz_call_frame_information(&sections, offset as usize);
});
