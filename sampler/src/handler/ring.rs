//! The lock-free protocol of one ring, apart from its memory.
//!
//! Any thread may claim a ring that is free, append to it and release it. One reader takes what
//! has been appended, even while the ring is claimed. Rather than wrap around, the ring rewinds
//! whenever the reader has caught up, so only its first pages are ever touched.

use core::ops::Range;

use stacktick_sys::atomic::AtomicUsize;
use stacktick_sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const CLAIMED: usize = 1;

/// All zeros is an empty ring.
#[derive(Default)]
pub struct Ring {
    /// Twice the number of units appended, plus [`CLAIMED`].
    state: AtomicUsize,
    read: AtomicUsize,
}

impl Ring {
    /// Where to append, unless the ring is claimed or has more than `limit` units.
    #[inline(always)]
    pub fn claim(&self, limit: usize) -> Option<usize> {
        let state = self.state.load(Relaxed);
        (state & CLAIMED == 0 && state >> 1 <= limit).then_some(())?;
        // The reader may rewind between the two, and that is no reason to pass the ring over.
        let claim = |state| self.state.compare_exchange(state, state | CLAIMED, Acquire, Relaxed);
        claim(state).or_else(|now| if now == 0 { claim(0) } else { Err(now) }).ok().map(|s| s >> 1)
    }

    #[inline(always)]
    pub fn release(&self, end: usize) {
        self.state.store(end << 1, Release);
    }

    pub fn has_unread(&self) -> bool {
        self.state.load(Relaxed) >> 1 != self.read.load(Relaxed)
    }

    /// For the one reader.
    pub fn take(&self, reader: impl FnOnce(Range<usize>)) {
        let end = self.state.load(Acquire) >> 1;
        if end > 0 {
            reader(self.read.load(Relaxed)..end);
            let has_rewound = self.state.compare_exchange(end << 1, 0, AcqRel, Relaxed).is_ok();
            self.read.store(if has_rewound { 0 } else { end }, Relaxed);
        }
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{UnsafeCell, check, race};

    use super::*;

    struct Buffer(Ring, [UnsafeCell<u32>; 2]);

    // SAFETY: that the ring keeps threads apart is what is checked, at each use of a cell.
    unsafe impl Sync for Buffer {}

    static BUFFER: Buffer = Buffer(
        Ring { state: AtomicUsize::new(0), read: AtomicUsize::new(0) },
        [const { UnsafeCell::new(0) }; 2],
    );

    fn append(value: u32) -> Option<u32> {
        let at = BUFFER.0.claim(1)?;
        // SAFETY: as above.
        unsafe { *BUFFER.1[at].get() = value };
        BUFFER.0.release(at + 1);
        Some(value)
    }

    fn take() -> Vec<u32> {
        let mut seen = Vec::new();
        // SAFETY: as above.
        BUFFER.0.take(|range| seen.extend(BUFFER.1[range].iter().map(|it| unsafe { *it.get() })));
        seen
    }

    #[test]
    fn what_was_appended_is_read_exactly_once() {
        check(3, || {
            let writers = || race(|| [1, 2].map(append), || append(3));
            let ((first, second), taken) = race(writers, || [take(), take()].concat());
            let kept: Vec<_> = first.into_iter().chain([second]).flatten().collect();
            let mut seen = [taken, take()].concat();
            seen.sort_unstable();
            assert!(!kept.is_empty());
            assert_eq!(seen, kept);
        });
    }
}
