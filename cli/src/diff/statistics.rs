//! Whether a quantity really differs between two sets of runs.
//!
//! There are two kinds of noise. Sampling error is known from the counts. The program's own
//! unsteadiness is known only roughly, from a [`Spread`]. A change must exceed both.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

/// The chance that equal profiles show any change at all, however many things are compared.
pub const FALSE_ALARM_RATE: f64 = 0.01;
/// Fewer samples than this could never prove a change, so they do not count as a comparison.
const FEWEST_SAMPLES: f64 = 7.0;
/// The normal quantile of an 80% chance to see a change that is real.
const POWER_QUANTILE: f64 = 0.84;

/// A run with timestamps is cut into so many equal stretches.
pub const STRETCHES: usize = 32;
/// A phase that begins and ends once is no noise, so its two steps are left out.
const PHASE_STEPS: usize = 2;
/// What the mean square of 31 normal steps keeps of itself without its two largest.
const KEPT_OF_STEPS: f64 = 0.747;
/// The functions that differ most may really have changed, so only this share of them counts.
const CALMEST: f64 = 0.8;
/// What the mean square of normal errors keeps of itself in that share.
const KEPT_OF_FUNCTIONS: f64 = 0.438;
const FEWEST_FUNCTIONS: usize = 10;

/// What shows how much a quantity varies by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    BetweenRuns,
    /// From one stretch of a run to the next.
    OverTime,
    /// Most functions have not changed, and yet differ by `factor` times their sampling error.
    AmongFunctions {
        factor: f64,
        functions: usize,
    },
    Unknown,
}

impl Spread {
    /// `estimates` are those of the functions' self weights.
    pub fn among_functions<'a>(estimates: impl Iterator<Item = &'a Estimate>) -> Self {
        let common = |it: &&Estimate| it.has_enough_samples && it.before > 0.0 && it.after > 0.0;
        let estimates = Vec::from_iter(estimates.filter(common));
        let functions = estimates.len();
        if functions < FEWEST_FUNCTIONS {
            return Self::Unknown;
        }
        // What all functions have in common is a change, and no noise.
        let scale = sorted(estimates.iter().map(|it| it.after / it.before))[functions / 2];
        let error =
            |it: &&Estimate| (it.after - it.before * scale) / scale.sqrt() / it.sampling_error;
        let squares = sorted(estimates.iter().map(|it| error(it).powi(2)));
        let calmest = &squares[..(functions as f64 * CALMEST).round() as usize];
        let factor =
            (calmest.iter().sum::<f64>() / calmest.len() as f64 / KEPT_OF_FUNCTIONS).sqrt();
        Self::AmongFunctions { factor, functions }
    }
}

/// The variance of a sum, from the steps between its parts. A slow trend adds little to those.
pub fn variance_over_time(parts: &[f64; STRETCHES]) -> f64 {
    let squares = sorted(parts.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)));
    let kept = &squares[..squares.len() - PHASE_STEPS];
    kept.iter().sum::<f64>() / kept.len() as f64 / KEPT_OF_STEPS / 2.0 * STRETCHES as f64
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// One quantity in one run.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub value: f64,
    /// From sampling alone, as if samples arrived at random.
    pub variance: f64,
    /// See [`variance_over_time`].
    pub variance_over_time: f64,
}

/// What all the quantities of a comparison have in common. Pairs are before, then after.
#[derive(Clone, Copy)]
pub struct Design {
    pub runs: [usize; 2],
    /// How much one sample adds to a value, on average.
    pub sample_sizes: [f64; 2],
    /// Values are shares of their run's total, and so cannot vary as much when near 1.
    pub are_shares: bool,
    /// Every file says how many samples it has. Otherwise there is no sampling error to go by.
    pub is_counted: bool,
    pub spread: Spread,
}

/// One quantity before and after, not yet judged.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// Means over each side's runs.
    pub before: f64,
    pub after: f64,
    /// Two standard errors of the change: from the counts, and from the spread.
    sampling_error: f64,
    run_error: f64,
    has_enough_samples: bool,
}

impl Design {
    /// `readings` has one for each run, with those before first.
    pub fn estimate(&self, readings: &[Reading]) -> Estimate {
        let sides = <[_; 2]>::from(readings.split_at(self.runs[0]));
        let runs = self.runs.map(|runs| runs as f64);
        let sum =
            |side: usize, term: &dyn Fn(&Reading) -> f64| sides[side].iter().map(term).sum::<f64>();
        let both = |term: &dyn Fn(usize) -> f64| term(0) + term(1);
        let means = [0, 1].map(|side| sum(side, &|reading| reading.value) / runs[side]);

        let counted = both(&|side| sum(side, &|reading| reading.variance) / runs[side].powi(2));
        // A side with a longer interval may well have no sample of something small, and would
        // then claim no variance. So also ask what the variance would be if nothing had changed.
        let precision = |side: usize| runs[side] / self.sample_sizes[side];
        let samples = both(&|side| means[side] * precision(side));
        let common = samples / both(&precision);
        let expected = common * both(&|side| 1.0 / precision(side));
        let room = if self.are_shares { (1.0 - common).max(f64::EPSILON) } else { 1.0 };

        let sampling_error =
            if self.is_counted { (counted.max(expected) * room).sqrt() } else { 0.0 };

        let squares = both(&|side| sum(side, &|reading| (reading.value - means[side]).powi(2)));
        let run_variance = match self.spread {
            Spread::BetweenRuns => {
                squares / self.degrees_of_freedom() * both(&|side| 1.0 / runs[side])
            }
            Spread::OverTime => both(&|side| sum(side, &|reading| reading.variance_over_time)),
            Spread::AmongFunctions { factor, .. } => (factor * sampling_error).powi(2),
            Spread::Unknown => 0.0,
        };
        Estimate {
            before: means[0],
            after: means[1],
            sampling_error,
            run_error: run_variance.sqrt(),
            has_enough_samples: if self.is_counted {
                samples >= FEWEST_SAMPLES
            } else {
                self.knows_noise()
            },
        }
    }

    pub fn knows_noise(&self) -> bool {
        self.is_counted || self.spread != Spread::Unknown
    }

    /// Those of the spread. Steps that overlap, and sums that are trimmed, have fewer than terms.
    fn degrees_of_freedom(&self) -> f64 {
        match self.spread {
            Spread::BetweenRuns => (self.runs[0] + self.runs[1] - 2) as f64,
            Spread::OverTime => STRETCHES as f64,
            Spread::AmongFunctions { functions, .. } => functions as f64 * 0.6,
            Spread::Unknown => 0.0,
        }
    }
}

impl Estimate {
    pub fn change(&self) -> f64 {
        self.after - self.before
    }
}

/// How many standard errors a change must exceed, given all that is compared.
pub struct Judge {
    design: Design,
    pub comparisons: usize,
    sampling_limit: f64,
    run_limit: f64,
    /// The chance of a false alarm that the spread may give each quantity.
    run_rate: f64,
}

/// What it would take for a change to show, if it is real.
pub enum Need {
    /// This many times the samples.
    Samples(f64),
    /// This many runs a side.
    Runs(f64),
}

impl Judge {
    /// Both limits are Bonferroni's. The sampling limit already stops the quantities that are
    /// steady from run to run, so the other is corrected only for those that are not, plus one.
    pub fn new<'a>(design: Design, estimates: impl Iterator<Item = &'a Estimate>) -> Self {
        let compared: Vec<_> = estimates.filter(|estimate| estimate.has_enough_samples).collect();
        let freedom = design.degrees_of_freedom();
        let unsteady = ChiSquared::new(freedom).map_or(0, |chi_squared| {
            let limit = (chi_squared.inverse_cdf(1.0 - FALSE_ALARM_RATE) / freedom).sqrt();
            // One factor for all functions cannot tell the steady ones apart.
            let has_one_factor = matches!(design.spread, Spread::AmongFunctions { .. });
            let limit = if has_one_factor { 1.0 } else { limit };
            compared.iter().filter(|e| e.run_error > limit * e.sampling_error).count()
        });
        let run_rate = FALSE_ALARM_RATE / (unsteady + 1) as f64;
        Self {
            design,
            comparisons: compared.len(),
            sampling_limit: normal_limit(FALSE_ALARM_RATE / compared.len().max(1) as f64),
            run_limit: student_limit(run_rate, freedom),
            run_rate,
        }
    }

    /// Half the width of the change's confidence interval.
    pub fn margin(&self, estimate: &Estimate) -> f64 {
        (self.sampling_limit * estimate.sampling_error).max(self.run_limit * estimate.run_error)
    }

    pub fn is_significant(&self, estimate: &Estimate) -> bool {
        estimate.has_enough_samples && estimate.change().abs() > self.margin(estimate)
    }

    /// For a real change of the size `change` in this quantity.
    pub fn need(&self, estimate: &Estimate, change: f64) -> Need {
        let growth = |limit: f64, error: f64| ((limit + POWER_QUANTILE) * error / change).powi(2);
        let samples = growth(self.sampling_limit, estimate.sampling_error);
        if self.margin(estimate) <= self.sampling_limit * estimate.sampling_error {
            return Need::Samples(samples);
        }
        if self.design.spread != Spread::BetweenRuns {
            return Need::Samples(growth(self.run_limit, estimate.run_error));
        }
        // More runs lower the limit as well as the error, so try counts until one is enough.
        let [before, after] = self.design.runs.map(|runs| runs as f64);
        let present = 2.0 / (1.0 / before + 1.0 / after);
        let is_enough = |runs: &f64| {
            let limit = student_limit(self.run_rate, (2.0 * runs - 2.0).min(1000.0));
            *runs >= present * growth(limit, estimate.run_error).max(samples)
        };
        let larger = |runs: &f64| Some((runs * 1.1).ceil()).filter(|runs| *runs < 1e12);
        let mut counts = std::iter::successors(Some(present.floor() + 1.0), larger);
        Need::Runs(counts.find(is_enough).unwrap_or(1e12))
    }
}

fn normal_limit(rate: f64) -> f64 {
    -Normal::standard().inverse_cdf(rate / 2.0)
}

/// 0 without degrees of freedom, when there is no spread to exceed.
fn student_limit(rate: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |student| -student.inverse_cdf(rate / 2.0))
}
