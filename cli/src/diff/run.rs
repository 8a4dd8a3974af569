//! One file's chosen samples, and what they say of each function.

use std::collections::HashMap;

use stacktick_profile::query::{CallTree, Spelling, Tally, Totals};
use stacktick_profile::{Event, Profile, Sample};

use super::statistics::{Reading, STRETCHES, variance_over_time};

/// A weight for each stretch of the run.
type Course = [f64; STRETCHES];

pub struct Run {
    pub event: Event,
    pub tree: CallTree,
    /// Of all samples. `None` without timestamps.
    whole: Option<Course>,
    /// Of each function's self and total weight.
    courses: HashMap<String, [Course; 2]>,
}

impl Run {
    pub fn new(profile: &Profile, spelling: Spelling, wants_times: bool) -> Self {
        let (event, tree) = (profile.events.rows()[0].clone(), CallTree::new(profile, spelling));
        let mut run = Self { event, tree, whole: None, courses: HashMap::new() };
        let times = || profile.samples.iter().map(|sample| u128::from(sample.time_ns));
        let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        if !wants_times || first == last {
            return run;
        }
        let stretch_of = |sample: &Sample| {
            ((u128::from(sample.time_ns) - first) * STRETCHES as u128 / (last - first + 1)) as usize
        };
        run.whole = Some(std::array::from_fn(|stretch| {
            let samples = profile.samples.iter().filter(|sample| stretch_of(sample) == stretch);
            let tree = CallTree::of_samples(profile, samples, spelling);
            for row in tree.totals() {
                let [own, total] =
                    run.courses.entry(tree.labels[row.label].text.clone()).or_default();
                (own[stretch], total[stretch]) = (row.own.weight as f64, row.total.weight as f64);
            }
            tree.total.weight as f64
        }));
        run
    }

    pub fn has_times(&self) -> bool {
        self.whole.is_some()
    }

    pub fn total(&self) -> f64 {
        self.tree.total.weight as f64 * self.event.period as f64
    }

    pub fn read_whole(&self, as_share: bool) -> Reading {
        self.reading(&self.tree.total, self.whole.as_ref(), as_share)
    }

    /// A function's self and total weight.
    pub fn read(&self, row: &Totals, as_share: bool) -> [Reading; 2] {
        let courses = self.courses.get(&self.tree.labels[row.label].text);
        [0, 1]
            .map(|at| self.reading([&row.own, &row.total][at], courses.map(|it| &it[at]), as_share))
    }

    fn reading(&self, tally: &Tally, course: Option<&Course>, as_share: bool) -> Reading {
        let scale =
            if as_share { 1.0 / self.tree.total.weight as f64 } else { self.event.period as f64 };
        let value = tally.weight as f64 * scale;
        // A share stands still while a function rises and falls with all the others.
        let common = if as_share { value } else { 0.0 };
        let over_time = course.zip(self.whole).map_or(0.0, |(course, whole)| {
            variance_over_time(&std::array::from_fn(|at| course[at] - common * whole[at]))
        });
        Reading {
            value,
            variance: tally.squares * scale * scale,
            variance_over_time: over_time * scale * scale,
        }
    }
}
