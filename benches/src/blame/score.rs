//! How far a profile is from the true split between a loop's two parts.

/// The end of stacktick's marker, under the innermost frame that it is sure of.
const DOUBT: &str = " or inlined]";

/// The part that a stack names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charge {
    First,
    Second,
    /// The loop, with the marker.
    Doubtful,
    /// The loop itself, whose counter costs nothing beside the parts, or a stack that lacks it.
    Other,
}

impl Charge {
    /// Outermost first.
    pub fn of(frames: &[&str]) -> Self {
        let part = |frame: &&str| match frame.rsplit(['.', '_']).next() {
            Some("first") => Some(Self::First),
            Some("second") => Some(Self::Second),
            _ => None,
        };
        let is_native_loop = |frame: &&str| frame.ends_with("_loop");
        match frames.iter().find_map(part) {
            Some(part) => part,
            None if frames.last().is_some_and(|frame| frame.ends_with(DOUBT)) => Self::Doubtful,
            // A peer shows the callee of an inlined C function, and that is the right function.
            None if frames.iter().rev().skip(1).any(is_native_loop) => Self::First,
            None => Self::Other,
        }
    }
}

/// In percent of all samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// What each function got beyond its true share. Errors in opposite directions cancel.
    pub wrong: f64,
    pub doubtful: f64,
}

impl Score {
    /// `first` is that part's true share, from 0 to 1.
    pub fn new(samples: &[(Charge, f64)], first: f64) -> Self {
        let all: f64 = samples.iter().map(|sample| sample.1).sum();
        assert!(all > 0.0, "the measured thread has no samples");
        let share = |charge| {
            samples.iter().filter(|it| it.0 == charge).fold(0.0, |sum, it| sum + it.1) / all
        };
        let truth = [(Charge::First, first), (Charge::Second, 1.0 - first), (Charge::Other, 0.0)];
        let excess = truth.map(|(charge, due)| (share(charge) - due).max(0.0));
        Self {
            wrong: 100.0 * excess.iter().sum::<f64>(),
            doubtful: 100.0 * share(Charge::Doubtful),
        }
    }

    /// The share that is not on the right function, by which the profilers are compared.
    pub fn error(self) -> f64 {
        self.wrong + self.doubtful
    }
}

#[cfg(test)]
mod tests {
    use super::Charge::*;
    use super::*;

    #[test]
    fn a_stack_is_charged_to_the_part_that_it_passes_through() {
        for (stack, charge) in [
            ("Split.loopOfBoth;Programs$A.first;Programs.mix", First),
            ("a_loop;a_second;mix", Second),
            ("a_loop;calloc", First),
            ("Split.loopOfBoth;[Split.loopOfBoth or inlined]", Doubtful),
            ("Split.loopOfBoth", Other),
            ("run;a_loop", Other),
        ] {
            assert_eq!(Charge::of(&Vec::from_iter(stack.split(';'))), charge, "{stack}");
        }
    }

    #[test]
    fn doubt_is_as_far_from_the_truth_as_a_wrong_name() {
        let score = |lost| Score::new(&[(First, 1.0), (Second, 1.0), (lost, 2.0)], 0.75);
        assert_eq!(score(First), Score { wrong: 0.0, doubtful: 0.0 });
        assert_eq!(score(Doubtful), Score { wrong: 0.0, doubtful: 50.0 });
        assert_eq!([Second, Other, Doubtful].map(|lost| score(lost).error()), [50.0; 3]);
    }
}
