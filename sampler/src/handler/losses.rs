//! Counts of the samples that could not be kept.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub enum Loss {
    FullRing,
    NoStack,
}

static WEIGHTS: [(Loss, AtomicU64); 2] =
    [(Loss::FullRing, AtomicU64::new(0)), (Loss::NoStack, AtomicU64::new(0))];

impl Loss {
    #[cold]
    pub(super) fn count(self, weight: u64) {
        if let Some((_, total)) = WEIGHTS.get(self as usize) {
            total.fetch_add(weight, Relaxed);
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::FullRing => "the buffers were full",
            Self::NoStack => "the program's signal stack was full",
        }
    }
}

/// The weight that was lost since the last call, by cause.
pub fn take_losses() -> impl Iterator<Item = (Loss, u64)> {
    WEIGHTS.iter().map(|(loss, total)| (*loss, total.swap(0, Relaxed))).filter(|loss| loss.1 > 0)
}
