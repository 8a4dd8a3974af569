//! Keeps the collector ahead of class unloading.
//!
//! A method that is on a stack can be unloaded only by a GC that starts later. So each pause rings
//! for the samples so far, which are named while the GC is at work, and the VM goes on only when
//! they are. Hardly ever does it have to wait, and never for long.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::time::Duration;

use stacktick_sampler::doorbell::{self, Ticket};
use stacktick_unwind::arch;

const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// Times are in [`arch::ticks`].
#[derive(Default)]
pub struct Pauses {
    last_start: AtomicU64,
    last_overtaking: AtomicU64,
    has_seen_unloading: AtomicBool,
    ticket: AtomicU32,
    is_pending: AtomicBool,
}

impl Pauses {
    fn settle(&self) {
        if self.is_pending.swap(false, SeqCst)
            && !Ticket(self.ticket.load(SeqCst)).wait(LONGEST_WAIT)
        {
            self.last_overtaking.store(self.last_start(), SeqCst);
        }
    }

    /// ZGC's pauses are shorter than a round, and it unloads nothing before its next one.
    pub fn start(&self, is_zgc: bool) {
        self.settle();
        self.last_start.store(arch::ticks(), SeqCst);
        if stacktick_sampler::has_records() {
            self.ticket.store(doorbell::ring().0, SeqCst);
            self.is_pending.store(true, SeqCst);
            if self.has_seen_unloading() && !is_zgc {
                self.settle();
            }
        }
    }

    pub fn end(&self, is_zgc: bool) {
        if !is_zgc {
            self.settle();
        }
    }

    /// A short GC can unload code before the collector wakes. Once that has happened, the VM waits
    /// at the start of its pauses instead of at their end.
    pub fn note_unloading(&self) {
        self.has_seen_unloading.store(true, SeqCst);
    }

    pub fn has_seen_unloading(&self) -> bool {
        self.has_seen_unloading.load(SeqCst)
    }

    pub fn last_start(&self) -> u64 {
        self.last_start.load(SeqCst)
    }

    /// Between two pauses an address stands for one method. Returns a name for the time since the
    /// last, if the sample was taken in it.
    pub fn epoch_of(&self, sample_ticks: u64) -> Option<u64> {
        Some(self.last_start()).filter(|&pause| sample_ticks > pause)
    }

    /// Whether the VM went on, and may have reused memory, before the sample was named.
    pub fn was_overtaken(&self, sample_ticks: u64) -> bool {
        sample_ticks <= self.last_overtaking.load(SeqCst)
    }
}
