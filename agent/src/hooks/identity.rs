//! glibc makes every thread change its user or group, and aborts if one fails where another
//! succeeds. Capabilities belong to one thread, so the collector's may differ from the caller's.

use std::ffi::c_int;

use stacktick_collector::Runtime;

use super::processes::alone;
use crate::state::with_runtime;

/// None has more than three arguments, and all are passed in integer registers.
type Change = unsafe extern "C" fn(usize, usize, usize) -> c_int;

fn changing(name: &str, change: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: it has no preconditions.
    if name.ends_with("uid") && unsafe { libc::geteuid() } == 0 {
        with_runtime(Runtime::give_up_file);
    }
    // The collector may be unable to open the recording afterwards, so it does that first.
    with_runtime(Runtime::flush);
    if with_runtime(Runtime::has_other_capabilities) == Some(true) {
        alone(change)
    } else {
        change()
    }
}

macro_rules! changes {
    ($($name:ident),*) => {
        hooks! { Identity; $($name: Change),* }
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(first: usize, second: usize, third: usize) -> c_int {
            // SAFETY: the hook's contract.
            changing(stringify!($name), || unsafe { real::$name()(first, second, third) })
        })*
    };
}
changes!(
    setuid, seteuid, setreuid, setresuid, setgid, setegid, setregid, setresgid, setgroups,
    initgroups
);
