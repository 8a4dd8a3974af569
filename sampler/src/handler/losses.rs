//! Counts of the samples that could not be kept.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::sample::Event;

#[derive(Clone, Copy, Debug)]
pub enum Loss {
    FullRing,
    NoStack,
}

const LOSSES: [Loss; 2] = [Loss::FullRing, Loss::NoStack];

static WEIGHTS: [[AtomicU64; LOSSES.len()]; Event::ALL.len()] =
    [const { [const { AtomicU64::new(0) }; LOSSES.len()] }; Event::ALL.len()];

impl Loss {
    #[cold]
    pub fn count(self, event: Event, weight: u64) {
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

/// The weight that was lost since the last call, by event and cause.
pub fn take_losses() -> impl Iterator<Item = (Event, Loss, u64)> {
    let all = Event::ALL.into_iter().zip(&WEIGHTS).flat_map(|(event, totals)| {
        LOSSES
            .into_iter()
            .zip(totals)
            .map(move |(loss, total)| (event, loss, total.swap(0, Relaxed)))
    });
    all.filter(|loss| loss.2 > 0)
}
