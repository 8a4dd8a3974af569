//! Signals from perf's cpu-clock, which is finer than the kernel's tick.
//!
//! Such a clock must fire in user mode alone, as its signal would cut a system call short. The
//! thread's ordinary timer runs on, and only its samples of time in the kernel count.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use stacktick_sys::signal::FIRST_REAL_TIME;

use crate::choice;
use crate::slot::{Sampled, Slot, Tag};

const DESCRIPTORS: usize = 1024;

struct Clocks {
    open: AtomicUsize,
    /// By the descriptor that a signal names. None is ever cleared, as a signal may come late.
    tags: [AtomicU64; DESCRIPTORS],
}

static CLOCKS: Clocks =
    Clocks { open: AtomicUsize::new(0), tags: [const { AtomicU64::new(0) }; DESCRIPTORS] };

/// A thread's right to such a clock, which must be closed before this is dropped.
pub struct PerfClock(&'static Slot);

impl PerfClock {
    /// Gives the signal for the clock to send, too.
    pub fn admit(thread: Sampled, descriptor: c_int) -> Option<(Self, c_int)> {
        let (tag, slot) = (CLOCKS.tags.get(descriptor as usize)?, Slot::at(thread.slot)?);
        // Counted first, so that a host which takes the signal from now on waits for the collector.
        CLOCKS.open.fetch_add(1, SeqCst);
        let (clock, signal) = (Self(slot), Self::signal()?);
        tag.store(Tag::for_perf_clock(thread).0, SeqCst);
        slot.has_perf_clock.store(true, Relaxed);
        Some((clock, signal))
    }

    /// `None` if all such clocks must be closed. A real-time signal would pile up in a thread that
    /// blocks it, until the kernel ends the process with SIGIO.
    pub fn signal() -> Option<c_int> {
        Some(choice::wanted()).filter(|&signal| signal < FIRST_REAL_TIME)
    }
}

impl Drop for PerfClock {
    fn drop(&mut self) {
        self.0.has_perf_clock.store(false, Relaxed);
        CLOCKS.open.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn is_any_open() -> bool {
    CLOCKS.open.load(SeqCst) > 0
}

/// None is open any more.
pub(crate) fn clear() {
    CLOCKS.open.store(0, SeqCst);
}

#[inline(always)]
pub(crate) fn tag_of(descriptor: u32) -> Option<Tag> {
    Tag::from_value(CLOCKS.tags.get(descriptor as usize)?.load(Relaxed))
}
