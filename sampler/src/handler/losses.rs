//! Counts of the samples that could not be kept.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::sample::Event;

#[derive(Clone, Copy, Debug)]
pub enum Loss {
    FullRing,
    NoStack,
}

const LOSSES: [Loss; 2] = [Loss::FullRing, Loss::NoStack];

static WEIGHTS: [[AtomicU64; LOSSES.len()]; Event::COUNT] =
    [const { [const { AtomicU64::new(0) }; LOSSES.len()] }; Event::COUNT];

impl Loss {
    #[cold]
    pub(crate) fn count(self, event: Event, weight: u64) {
        if let Some(total) = WEIGHTS.get(event.index()).and_then(|row| row.get(self as usize)) {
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

/// The event's weight that was lost since the last call, by cause.
pub fn take_losses(event: Event) -> impl Iterator<Item = (Loss, u64)> {
    let totals = WEIGHTS.get(event.index()).into_iter().flatten();
    LOSSES.into_iter().zip(totals.map(|total| total.swap(0, Relaxed))).filter(|loss| loss.1 > 0)
}

pub fn forget_losses() {
    WEIGHTS.iter().flatten().for_each(|total| total.store(0, Relaxed));
}
