//! Memory for the hooks when the kernel gives no more. It costs nothing until then, is handed out
//! in order, and starts over once all of it is back.

use std::alloc::Layout;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const SIZE: usize = 1 << 20;
const ONE_BLOCK: u64 = 1 << 32;

static mut BYTES: [u8; SIZE] = [0; SIZE];
/// The blocks in use, times [`ONE_BLOCK`], plus the bytes that were handed out.
static STATE: AtomicU64 = AtomicU64::new(0);

fn start() -> usize {
    &raw mut BYTES as usize
}

pub fn holds(block: *mut u8) -> bool {
    (start()..start() + SIZE).contains(&(block as usize))
}

/// Null if even the reserve has run out.
pub fn take(layout: Layout) -> *mut u8 {
    let place =
        |state: u64| (start() + (state % ONE_BLOCK) as usize).next_multiple_of(layout.align());
    let taken = STATE.fetch_update(AcqRel, Acquire, |state| {
        let used = place(state) - start() + layout.size();
        (used <= SIZE).then(|| (state / ONE_BLOCK + 1) * ONE_BLOCK + used as u64)
    });
    taken.map_or(ptr::null_mut(), |before| place(before) as *mut u8)
}

pub fn give_back() {
    let less = |state: u64| Some(if state < 2 * ONE_BLOCK { 0 } else { state - ONE_BLOCK });
    let _ = STATE.fetch_update(AcqRel, Acquire, less);
}
