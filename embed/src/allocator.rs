//! Tells the agent of what an allocator that is linked in hands out.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stacktick_sys::symbols::{self, Scope};

/// The agent's `AllocatorApi`.
#[repr(C)]
struct Agent {
    allocated: extern "C" fn(usize, usize),
    freeing: extern "C" fn(usize),
}

const UNKNOWN: usize = 1;
/// No lock guards it, since the lookup may allocate.
static AGENT: AtomicUsize = AtomicUsize::new(UNKNOWN);

#[inline]
fn agent() -> Option<&'static Agent> {
    if AGENT.load(Relaxed) == UNKNOWN {
        look_up();
    }
    // SAFETY: the agent, which is never unloaded, gives the name this type.
    unsafe { (AGENT.load(Relaxed) as *const Agent).as_ref() }
}

#[cold]
fn look_up() {
    if AGENT.compare_exchange(UNKNOWN, 0, Relaxed, Relaxed).is_ok() {
        AGENT.store(symbols::find(Scope::Default, c"stacktick_allocator_v1").unwrap_or(0), Relaxed);
    }
}

/// Lets `stacktick record -e alloc` see a global allocator that does not call `malloc`, such as
/// mimalloc or jemalloc. Without the agent it only passes the calls on.
///
/// ```
/// #[global_allocator]
/// static HEAP: stacktick_embed::Allocator<std::alloc::System> = stacktick_embed::Allocator(std::alloc::System);
/// ```
#[derive(Debug, Default)]
pub struct Allocator<A>(pub A);

#[inline]
fn noted(block: *mut u8, size: usize) -> *mut u8 {
    agent().inspect(|agent| (agent.allocated)(block as usize, size));
    block
}

/// Before the block is freed, since its address may then be given out again at once.
#[inline]
fn freeing(block: *mut u8) {
    agent().inspect(|agent| (agent.freeing)(block as usize));
}

// SAFETY: each call is passed on unchanged. The agent has a heap of its own, and does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        freeing(block);
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        freeing(block);
        // SAFETY: as above.
        noted(unsafe { self.0.realloc(block, layout, size) }, size)
    }
}
