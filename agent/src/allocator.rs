//! The agent's own heap. The host's allocator may be replaced, broken, locked or itself profiled.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use dlmalloc::Dlmalloc;

mod reserve;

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

// SAFETY: each call is passed on to dlmalloc or the reserve, which keep the same contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let block = self.with(|heap| unsafe { heap.malloc(layout.size(), layout.align()) });
        if !block.is_null() {
            return block;
        }
        // Rust would abort the host. So the collector stops, and a host's thread is helped out.
        stacktick_collector::on_failed_allocation();
        reserve::take(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if reserve::holds(block) {
            return reserve::give_back();
        }
        // SAFETY: as above.
        self.with(|heap| unsafe { heap.free(block, layout.size(), layout.align()) });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above; the copy fits both blocks, which are apart.
        unsafe {
            if !reserve::holds(block) {
                let resized =
                    self.with(|heap| heap.realloc(block, layout.size(), layout.align(), size));
                if !resized.is_null() {
                    return resized;
                }
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                ptr::copy_nonoverlapping(block, new, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}
