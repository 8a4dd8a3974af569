//! Copies a thread's frames on request.

use stacktick_unwind::arch::Context;

/// Runs in the handler. Returns whether the signal was a request of ours.
pub(crate) fn on_signal(_info: *mut libc::siginfo_t, _context: &Context) -> bool {
    false
}
