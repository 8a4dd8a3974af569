//! Prefetch hints: where a thread's last walk went, so that the next can fetch it all at once.
//!
//! Between two samples the program pushes our code and tables out of the caches and the TLB. A walk
//! meets those misses one after another, at about half a microsecond each in a virtual machine,
//! while prefetches overlap. They are only hints, so threads may share a table and race on it.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stacktick_unwind::arch::{self, CACHE_LINE};

const TABLES: usize = 32;
const LENGTH: usize = 127;

#[repr(C, align(1024))]
pub struct Hints {
    count: AtomicUsize,
    addresses: [AtomicUsize; LENGTH],
}

static ALL: [Hints; TABLES + 1] = [const { Hints::new() }; TABLES + 1];

impl Hints {
    const fn new() -> Self {
        Self { count: AtomicUsize::new(0), addresses: [const { AtomicUsize::new(0) }; LENGTH] }
    }

    #[inline(always)]
    pub fn of(slot: u16) -> Option<&'static Self> {
        ALL.get(usize::from(slot) % TABLES)
    }

    /// For a walk that is no sample, and must not disturb a thread's own.
    pub fn spare() -> &'static Self {
        &ALL[TABLES]
    }

    #[inline(always)]
    pub fn fetch(&self) {
        arch::prefetch_lines(core::ptr::from_ref(self) as usize, size_of::<Self>() / CACHE_LINE);
    }

    #[inline(always)]
    pub fn replay(&self) {
        let addresses = self.addresses.iter().take(self.count.load(Relaxed));
        addresses.for_each(|address| arch::prefetch(address.load(Relaxed)));
    }

    #[inline(always)]
    pub fn set(&self, index: usize, address: usize) {
        if let Some(slot) = self.addresses.get(index) {
            slot.store(address, Relaxed);
        }
    }

    #[inline(always)]
    pub fn end_at(&self, count: usize) {
        self.count.store(count, Relaxed);
    }
}
