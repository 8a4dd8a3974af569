//! What the recording wants of the agent's probes in the C library, and what they tell it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use stacktick_profile::recording::StreamWriter;
use stacktick_vm_shim::java;

pub use super::alloc::blocks;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub allocations: bool,
    pub frees: bool,
    pub locks: bool,
}

/// What each kind of probe misses, as a warning.
#[derive(Clone, Copy, Default)]
pub struct Gaps {
    pub allocations: Option<&'static str>,
    pub locks: Option<&'static str>,
}

/// Puts just those probes in place, in all libraries so far.
pub type Patcher = fn(Wanted) -> Gaps;

static PATCHER: OnceLock<Patcher> = OnceLock::new();
static INTERVAL: AtomicU64 = AtomicU64::new(0);
static FREES: AtomicBool = AtomicBool::new(false);
static LOCKS: AtomicBool = AtomicBool::new(false);

pub fn offer(patcher: Patcher) {
    let _ = PATCHER.set(patcher);
}

/// The mean number of bytes between samples, or 0 for none.
#[inline]
pub fn allocation_interval() -> u64 {
    INTERVAL.load(Relaxed)
}

/// A JVM's own calls would drown those of its program.
pub fn wanted() -> Wanted {
    let [frees, locks] = [&FREES, &LOCKS].map(|flag| flag.load(Relaxed));
    let wanted = Wanted { allocations: allocation_interval() != 0, frees, locks };
    if java::is_absent() { wanted } else { Wanted::default() }
}

pub fn refresh() -> Gaps {
    PATCHER.get().map(|patcher| patcher(wanted())).unwrap_or_default()
}

/// The child's own recording, if it has one, asks again.
pub fn forget_after_fork() {
    super::ending::forget_after_fork();
    INTERVAL.store(0, Relaxed);
    [&FREES, &LOCKS].iter().for_each(|flag| flag.store(false, Relaxed));
}

/// It takes effect with the next [`refresh`], as does [`want_locks`].
pub(super) fn want_allocations(interval: u64, frees: bool) {
    INTERVAL.store(interval, Relaxed);
    FREES.store(frees, Relaxed);
}

pub(super) fn want_locks(is_wanted: bool) {
    LOCKS.store(is_wanted, Relaxed);
}

pub(super) fn warn_if_absent(event: &str, writer: &mut StreamWriter) {
    if PATCHER.get().is_none() && java::is_absent() {
        writer.warning(&format!("{event} needs a JVM, or the agent in LD_PRELOAD"));
    }
}
