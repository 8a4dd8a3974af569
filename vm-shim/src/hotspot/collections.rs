//! Keeps the collector ahead of class unloading.
//!
//! A method that is on a stack can be unloaded only by a collection that starts later. So each
//! pause rings for the samples so far, which are named while the VM is busy collecting, and the
//! VM goes on only when they are. Hardly ever does it have to wait, and never for long.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use stacktick_sampler::doorbell::{self, Ticket};
use stacktick_unwind::arch;

use super::HotSpot;

const LONGEST_WAIT: Duration = Duration::from_millis(10);

static LAST_PAUSE: AtomicU64 = AtomicU64::new(0);
static LAST_OVERTAKING_PAUSE: AtomicU64 = AtomicU64::new(0);
static HAS_SEEN_UNLOADING: AtomicBool = AtomicBool::new(false);
static TICKET: AtomicU32 = AtomicU32::new(0);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

fn settle() {
    if IS_PENDING.swap(false, SeqCst) && !Ticket(TICKET.load(SeqCst)).wait(LONGEST_WAIT) {
        LAST_OVERTAKING_PAUSE.store(LAST_PAUSE.load(SeqCst), SeqCst);
    }
}

pub fn pause_starts(vm: &HotSpot) {
    settle();
    LAST_PAUSE.store(arch::ticks(), SeqCst);
    if stacktick_sampler::has_records() {
        TICKET.store(doorbell::ring().0, SeqCst);
        IS_PENDING.store(true, SeqCst);
        if has_seen_unloading() && !vm.layout.uses_z() {
            settle();
        }
    }
}

pub fn pause_ends(vm: &HotSpot) {
    // ZGC's pauses are shorter than a round, and it unloads nothing before its next one.
    if !vm.layout.uses_z() {
        settle();
    }
}

/// A short collection can unload code before the collector wakes. Once that has happened, the VM
/// waits at the start of its pauses instead of at their end.
pub(super) fn note_unloading() {
    HAS_SEEN_UNLOADING.store(true, SeqCst);
}

pub(super) fn has_seen_unloading() -> bool {
    HAS_SEEN_UNLOADING.load(SeqCst)
}

/// When the latest pause began.
pub(super) fn last_pause() -> u64 {
    LAST_PAUSE.load(SeqCst)
}

/// Between two pauses an address stands for one method. Returns a name for the time since the
/// last, if the sample was taken in it.
pub(super) fn epoch_of(sample_ticks: u64) -> Option<u64> {
    Some(LAST_PAUSE.load(SeqCst)).filter(|&pause| sample_ticks > pause)
}

/// Whether the VM went on, and may have reused memory, before the sample was named.
pub(super) fn was_overtaken(sample_ticks: u64) -> bool {
    sample_ticks <= LAST_OVERTAKING_PAUSE.load(SeqCst)
}
