//! The lock-free protocol of one ring, apart from its memory.
//!
//! Any thread may claim a ring that is free, append to it and release it. One reader takes what
//! has been appended, even while the ring is claimed. Rather than wrap around, the ring rewinds
//! whenever the reader has caught up, so only its first pages are ever touched.

use core::ops::Range;
#[cfg(not(all(test, loom)))]
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicUsize;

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
    use std::sync::Arc;

    use loom::cell::Cell;

    use super::*;

    struct Buffer(Ring, [Cell<u32>; 2]);

    // SAFETY: that the ring keeps threads apart is what loom checks, at each use of a cell.
    unsafe impl Sync for Buffer {}

    impl Buffer {
        fn append(&self, value: u32) -> Option<u32> {
            let at = self.0.claim(1)?;
            self.1[at].set(value);
            self.0.release(at + 1);
            Some(value)
        }

        fn take_into(&self, seen: &mut Vec<u32>) {
            self.0.take(|range| seen.extend(self.1[range].iter().map(Cell::get)));
        }
    }

    #[test]
    fn what_was_appended_is_read_exactly_once() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let buffer = Arc::new(Buffer(Ring::default(), [Cell::new(0), Cell::new(0)]));
            let writers = [vec![1, 2], vec![3]].map(|values| {
                let buffer = buffer.clone();
                loom::thread::spawn(move || {
                    values.into_iter().filter_map(|value| buffer.append(value)).collect::<Vec<_>>()
                })
            });
            let mut seen = Vec::new();
            for _ in 0..2 {
                // Without this, loom never lets the reader run between a writer's steps.
                loom::thread::yield_now();
                buffer.take_into(&mut seen);
            }
            let kept: Vec<_> = writers.into_iter().flat_map(|w| w.join().unwrap()).collect();
            buffer.take_into(&mut seen);
            seen.sort_unstable();
            assert!(!kept.is_empty());
            assert_eq!(seen, kept);
        });
    }
}
