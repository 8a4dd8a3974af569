//! The agent's own heap. The host's allocator may be replaced, broken, locked or itself profiled.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::{Mutex, PoisonError};

use dlmalloc::Dlmalloc;

struct Heap(UnsafeCell<Mutex<Dlmalloc>>);

// SAFETY: the cell is written only by `restart_after_fork`, when there is one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap(UnsafeCell::new(Mutex::new(Dlmalloc::new())));

/// The parent's heap may have been in the middle of a change, so the child leaves it be.
///
/// # Safety
/// There must be one thread, and nothing that was allocated before may be freed or resized.
pub unsafe fn restart_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { HEAP.0.get().write(Mutex::new(Dlmalloc::new())) }
}

impl Heap {
    fn with<T>(&self, work: impl FnOnce(&mut Dlmalloc) -> T) -> T {
        // SAFETY: see `Sync` above.
        work(&mut unsafe { &*self.0.get() }.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Rust would abort the host, so the collector stops instead.
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        stacktick_collector::halt_if_collector();
    }
    block
}

// SAFETY: each call is passed on to dlmalloc, which keeps the same contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(self.with(|heap| unsafe { heap.malloc(layout.size(), layout.align()) }))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        self.with(|heap| unsafe { heap.free(block, layout.size(), layout.align()) });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(
            self.with(|heap| unsafe { heap.realloc(block, layout.size(), layout.align(), size) }),
        )
    }
}
