//! Which process the sampler's memory belongs to.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stacktick_sys::thread;

static OWNER: AtomicU32 = AtomicU32::new(0);

pub fn claim() {
    OWNER.store(thread::process_id(), Relaxed);
}

pub fn is_installed() -> bool {
    OWNER.load(Relaxed) != 0
}

/// False before the sampler is installed, and in a child of `vfork` or `clone` that shares or has
/// copied our memory without our knowledge. It costs a system call.
pub fn is_own_process() -> bool {
    is_installed() && OWNER.load(Relaxed) == thread::process_id()
}
