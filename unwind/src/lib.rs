//! One native frame step: by `.eh_frame`, or else by what the CPU's instructions prove.
//!
//! All of it runs in a signal handler. The crate has neither `std` nor `alloc`, so it cannot
//! allocate or lock, and the lints below keep out the usual ways to panic.
//!
//! Internal to stacktick: any release may change it.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::panic, clippy::unreachable))]

pub mod arch;
mod blocked;
mod cache;
pub mod code;
mod cursor;
mod digest;
mod eh_frame;
pub mod modules;
mod rule;

pub use blocked::blocked_context;
pub use cache::PcCache;
pub use cursor::{Cursor, NativeFrame, Step, prefault_rules};
pub use digest::digest_rules_near;

/// Reads any bytes as call frame information.
#[cfg(fuzzing)]
pub fn fuzz_call_frame_information(bytes: &[u8], offset: usize) {
    let range = bytes.as_ptr_range();
    let bounds = range.start as usize..range.end as usize;
    let address = bounds.start.wrapping_add(offset);
    core::hint::black_box(eh_frame::find_row(bounds.start, bounds.clone(), address).is_some());
    core::hint::black_box(eh_frame::each_row(bounds.start, bounds, address..usize::MAX, |_, _| {
        Some(())
    }));
}
