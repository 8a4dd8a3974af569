//! A sum of samples that remembers enough to state its sampling error.

use std::ops::AddAssign;

use crate::Sample;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// In periods of the event.
    pub weight: u64,
    /// How many separate observations make up the weight.
    pub samples: u64,
    /// The sum of each observation's squared weight.
    pub squares: f64,
    /// The part of the weight whose observations are unknown, and are in neither figure above.
    pub uncounted: u64,
}

impl Tally {
    pub fn of(sample: &Sample) -> Self {
        let (weight, samples) = (sample.weight, u64::from(sample.observations));
        if samples == 0 {
            return Self { weight, uncounted: weight, ..Self::default() };
        }
        Self { weight, samples, squares: (weight as f64).powi(2) / samples as f64, uncounted: 0 }
    }

    /// Whether the number of samples is known, and with it the sampling error.
    pub fn is_counted(&self) -> bool {
        self.uncounted == 0
    }

    /// How many samples of equal weight would be as precise as these (Kish's formula).
    pub fn effective_samples(&self) -> f64 {
        if self.weight == 0 { 0.0 } else { (self.weight as f64).powi(2) / self.squares }
    }

    /// From 0 to 1.
    pub fn share_of(&self, whole: &Self) -> f64 {
        self.weight as f64 / whole.weight.max(1) as f64
    }

    /// Half the width of the share's 95% confidence interval. This is Agresti and Coull's, which
    /// stays honest for few samples and for shares near 0 and 1. `None` if it is unknown.
    pub fn margin_of_error(&self, whole: &Self) -> Option<f64> {
        const Z: f64 = 1.96;
        if !whole.is_counted() {
            return None;
        }
        let (share, samples) = (self.share_of(whole), whole.effective_samples());
        let padded = samples + Z * Z;
        let centre = (share * samples + Z * Z / 2.0) / padded;
        // A share that is made of a few heavy samples is less sure than the whole suggests.
        let spread = self.squares * (1.0 - share).powi(2)
            + (whole.squares - self.squares).max(0.0) * share.powi(2);
        let own_variance = spread / (whole.weight.max(1) as f64).powi(2) * samples / padded;
        Some(Z * (centre * (1.0 - centre) / padded).max(own_variance).sqrt())
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples = self.samples.saturating_add(other.samples);
        self.squares += other.squares;
        self.uncounted = self.uncounted.saturating_add(other.uncounted);
    }
}
