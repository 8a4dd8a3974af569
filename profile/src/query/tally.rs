//! A sum of samples that remembers enough to state its sampling error.

use std::ops::AddAssign;

use crate::{Profile, Sample, Unit};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// In periods of the event.
    pub weight: u64,
    /// How many separate observations make up the weight.
    pub samples: u64,
    /// The sum of each observation's squared weight.
    pub squares: f64,
}

impl Tally {
    /// A sample with a time is one observation, however many periods it stands for. One without
    /// comes from a format that has already added up equal stacks, so a weight in intervals or
    /// counts is that many observations.
    pub fn of(profile: &Profile, sample: &Sample) -> Self {
        let event = &profile.events[sample.event];
        let weight = sample.weight;
        if sample.time_ns == 0 && (event.unit == Unit::Count || event.period > 1) {
            Self { weight, samples: weight, squares: weight as f64 }
        } else {
            Self { weight, samples: 1, squares: (weight as f64).powi(2) }
        }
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
    /// stays honest for few samples and for shares near 0 and 1.
    pub fn margin_of_error(&self, whole: &Self) -> f64 {
        const Z: f64 = 1.96;
        let (share, samples) = (self.share_of(whole), whole.effective_samples());
        let padded = samples + Z * Z;
        let centre = (share * samples + Z * Z / 2.0) / padded;
        // A share that is made of a few heavy samples is less sure than the whole suggests.
        let spread = self.squares * (1.0 - share).powi(2)
            + (whole.squares - self.squares).max(0.0) * share.powi(2);
        let own_variance = spread / (whole.weight.max(1) as f64).powi(2) * samples / padded;
        Z * (centre * (1.0 - centre) / padded).max(own_variance).sqrt()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples = self.samples.saturating_add(other.samples);
        self.squares += other.squares;
    }
}
