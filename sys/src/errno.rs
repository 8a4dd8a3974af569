//! The calling thread's `errno`, which the host must find as it left it.

use core::ffi::c_int;

use crate::thread;
use crate::with_std::std::panic::{self, AssertUnwindSafe};

#[inline]
pub fn get() -> c_int {
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() }
}

#[inline]
pub fn set(value: c_int) {
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = value }
}

/// Runs our own work in a host's thread. It leaves `errno` as it was, lets no panic out, and acts on
/// no pending cancellation.
#[inline]
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    let errno = get();
    let result = thread::uncancellable(|| panic::catch_unwind(AssertUnwindSafe(work)).ok());
    set(errno);
    result
}
