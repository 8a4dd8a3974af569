//! How the process is about to end, which decides whether its heap still counts as live.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

pub use stacktick_profile::recording::Ending;

static ENDING: AtomicI32 = AtomicI32::new(Ending::None as i32);

/// The next round writes it. It may be called from a signal handler, or in the child of a `vfork`.
pub fn expect(ending: Ending) {
    if stacktick_sampler::is_own_process() {
        ENDING.store(ending as i32, SeqCst);
    }
}

pub(crate) fn expected() -> Ending {
    ENDING.load(SeqCst).try_into().unwrap_or_default()
}

pub(crate) fn forget_after_fork() {
    ENDING.store(Ending::None as i32, SeqCst);
}
