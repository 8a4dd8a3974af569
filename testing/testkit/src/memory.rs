//! Measures the heap that a piece of code needs, for tests of hostile input.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static IN_USE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

/// Past this, allocation fails and the test aborts, before a bomb can take the machine's memory.
const HARD_LIMIT: isize = 2 << 30;

/// A test program that calls [`Metered::peak`] makes this its `#[global_allocator]`.
pub struct Metered;

impl Metered {
    /// The result of `work`, and the most bytes that it held at once on this thread.
    pub fn peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
        IN_USE.set(0);
        PEAK.set(0);
        drop(std::hint::black_box(Box::new(0u8)));
        assert!(PEAK.get() > 0, "Metered is not the global allocator");
        (work(), PEAK.get() as usize)
    }

    fn grant(bytes: isize) -> bool {
        let in_use = IN_USE.get().saturating_add(bytes);
        if in_use <= HARD_LIMIT {
            IN_USE.set(in_use);
            PEAK.set(PEAK.get().max(in_use));
        }
        in_use <= HARD_LIMIT
    }
}

// SAFETY: each call either fails with null, or goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !Self::grant(layout.size() as isize) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        Self::grant(-(layout.size() as isize));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !Self::grant(size as isize - layout.size() as isize) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(block, layout, size) }
    }
}
