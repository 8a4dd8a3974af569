//! The agent's own heap. The host's allocator may be replaced, broken, locked or itself profiled.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use dlmalloc::Dlmalloc;
use stacktick_sys::futex::Lock;

use self::pages::Pages;

mod pages;
mod reserve;

struct Heap(Lock<Dlmalloc<Pages>>);

#[global_allocator]
static HEAP: Heap = Heap(Lock::new(Dlmalloc::new_with_allocator(Pages)));

/// The parent's heap may have been in the middle of a change, so the child leaves it be.
///
/// # Safety
/// There must be one thread, and nothing that was allocated before may be freed or resized.
pub unsafe fn restart_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { HEAP.0.reset(Dlmalloc::new_with_allocator(Pages)) }
}

// SAFETY: each call is passed on to dlmalloc or the reserve, which keep the same contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let block = self.0.with(|heap| unsafe { heap.malloc(layout.size(), layout.align()) });
        if !block.is_null() {
            return block;
        }
        // Rust would abort the host. So the collector stops, and a host's thread is helped out.
        stacktick_collector::Runtime::on_failed_allocation();
        reserve::take(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if reserve::holds(block) {
            return reserve::give_back();
        }
        // SAFETY: as above.
        self.0.with(|heap| unsafe { heap.free(block, layout.size(), layout.align()) });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above; the copy fits both blocks, which are apart.
        unsafe {
            if !reserve::holds(block) {
                let resized =
                    self.0.with(|heap| heap.realloc(block, layout.size(), layout.align(), size));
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
