//! The limits that the agent shares with its host.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);

/// Whether the kernel has refused the agent memory. What is left then is for work under way.
pub fn has_run_out() -> bool {
    HAS_RUN_OUT.load(Relaxed)
}

pub fn note_running_out() {
    HAS_RUN_OUT.store(true, Relaxed);
}

/// Under a lower limit, the agent's own mappings could be what makes the host run out.
const LEAST_ADDRESS_SPACE: u64 = 256 << 20;

/// The bytes that `ulimit -v` and `ulimit -d` let the process map, if either is set.
pub fn address_space() -> Option<u64> {
    let least = limit(libc::RLIMIT_AS).min(limit(libc::RLIMIT_DATA));
    (least != libc::RLIM_INFINITY).then_some(least)
}

/// The collector has a table of its own, and needs only a few of them.
pub fn has_descriptors_for_agent() -> bool {
    limit(libc::RLIMIT_NOFILE) >= 3
}

fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the result is writable.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

pub fn has_room_for_agent() -> bool {
    address_space().is_none_or(|limit| limit >= LEAST_ADDRESS_SPACE)
}
