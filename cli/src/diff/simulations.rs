//! The statistics, tried on seeded random profiles. `--nocapture` prints each figure.

use stacktick_profile::Sample;
use stacktick_profile::query::{ProfileBuilder, Spelling};

use super::comparison::Comparison;
use super::run::Run;
use super::statistics::Need;

const FUNCTIONS: usize = 200;
const TRIALS: usize = 100;
const SUSPECT: &str = "suspect";

/// SplitMix64.
struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
    }

    fn poisson(&mut self, mean: f64) -> u64 {
        let gaps = std::iter::repeat_with(|| -(1.0 - self.uniform()).ln());
        let arrivals = gaps.scan(0.0, |time, gap| Some(std::mem::replace(time, *time + gap) + gap));
        arrivals.take_while(|time| *time < mean).count() as u64
    }
}

/// The suspect, and a long tail of functions below ten callers.
#[derive(Clone, Copy)]
struct Program {
    samples: f64,
    suspect_share: f64,
    /// Each function's time varies by this fraction from run to run.
    unsteadiness: f64,
    /// How many intervals pass between two samples.
    overrun: u64,
    /// Samples of a function come so many at a time.
    burst: usize,
    file: File,
}

#[derive(Clone, Copy, PartialEq)]
enum File {
    Recording,
    /// It has no times, and takes each interval for a sample.
    Folded,
}

const USUAL: Program = Program {
    samples: 2000.0,
    suspect_share: 0.03,
    unsteadiness: 0.0,
    overrun: 1,
    burst: 1,
    file: File::Recording,
};
const SLOWER: Program = Program { suspect_share: 0.08, ..USUAL };

impl Program {
    fn run(&self, random: &mut Random) -> Run {
        let harmonic: f64 = (1..=FUNCTIONS).map(|rank| 1.0 / rank as f64).sum();
        let share = |rank| (1.0 - self.suspect_share) / rank as f64 / harmonic;
        let tail = (1..=FUNCTIONS).map(|rank| (format!("f{rank}"), share(rank)));
        let mut builder = ProfileBuilder::default();
        for (index, (name, share)) in tail.chain([(SUSPECT.into(), self.suspect_share)]).enumerate()
        {
            let mean = self.samples * share * (self.unsteadiness * random.normal()).exp();
            let bursts = random.poisson(mean / self.overrun as f64 / self.burst as f64);
            let model =
                *builder.add(&["main", &format!("caller{}", index % 10), &name], self.overrun);
            builder.profile.samples.pop();
            for _ in 0..bursts {
                let sample = match self.file {
                    File::Recording => {
                        Sample { time_ns: 1 + (random.uniform() * 1e9) as u64, ..model }
                    }
                    File::Folded => Sample { observations: self.overrun as u32, ..model },
                };
                builder.profile.samples.extend(vec![sample; self.burst]);
            }
        }
        Run::new(&builder.profile, Spelling::default(), true)
    }
}

#[derive(Clone, Copy)]
struct Trial {
    before: Program,
    after: Program,
    runs: usize,
    shares: bool,
}

const EQUAL: Trial = Trial { before: USUAL, after: USUAL, runs: 1, shares: false };
const GROWN: Trial = Trial { after: SLOWER, ..EQUAL };

impl Trial {
    fn count(self, title: &str, happened: impl Fn(&Comparison) -> bool) -> usize {
        let mut random = Random(1);
        let trial = |_: &usize| {
            let programs = [self.before, self.after].into_iter().flat_map(|p| vec![p; self.runs]);
            let runs: Vec<_> = programs.map(|program| program.run(&mut random)).collect();
            happened(&Comparison::new(&runs, self.runs, self.shares))
        };
        let count = (0..TRIALS).filter(trial).count();
        println!("{title}: {count} of {TRIALS}");
        count
    }

    fn alarms(self, title: &str) -> usize {
        self.count(&format!("alarms, {title}"), |comparison| comparison.has_real_change())
    }

    fn catches(self, title: &str) -> usize {
        self.count(&format!("catches, {title}"), |comparison| {
            comparison.grown_beyond(0.01).iter().any(|(name, _)| *name == SUSPECT)
        })
    }
}

#[test]
fn equal_profiles_raise_at_most_five_alarms_in_a_hundred() {
    assert!(EQUAL.alarms("one run a side") <= 5);
    assert!(Trial { runs: 3, ..EQUAL }.alarms("three runs a side") <= 5);
}

#[test]
fn growth_from_three_to_eight_percent_is_caught_ninety_five_times_in_a_hundred() {
    assert!(GROWN.catches("one run a side") >= 95);
    assert!(Trial { shares: true, ..GROWN }.catches("as shares") >= 95);
    assert!(Trial { runs: 3, ..GROWN }.catches("three runs a side") >= 95);
}

#[test]
fn a_longer_interval_or_overruns_on_one_side_raise_no_alarm() {
    let coarse = Program { overrun: 10, ..USUAL };
    assert!(Trial { before: coarse, ..EQUAL }.alarms("coarse before") <= 5);
    assert!(Trial { after: coarse, ..EQUAL }.alarms("coarse after") <= 5);
}

#[test]
fn bursts_and_hidden_overruns_raise_no_alarm_and_hide_no_large_change() {
    let bursty = Program { burst: 4, samples: 8000.0, ..USUAL };
    let folded = Program { overrun: 4, samples: 8000.0, file: File::Folded, ..USUAL };
    for (title, before) in [("bursts", bursty), ("folded", folded)] {
        assert!(Trial { before, after: before, ..EQUAL }.alarms(title) <= 5);
        let after = Program { suspect_share: 0.08, ..before };
        assert!(Trial { before, after, ..EQUAL }.catches(title) >= 90);
    }
}

#[test]
fn a_phase_that_grows_is_not_taken_for_noise() {
    let run = |parsing: u64| {
        let mut builder = ProfileBuilder::default();
        for (time, name) in (1..).zip(
            [("start", 500), (SUSPECT, parsing), ("emit", 1400)]
                .into_iter()
                .flat_map(|(name, count)| (0..count).map(move |_| name)),
        ) {
            builder.add(&[name], 1).time_ns = time;
        }
        Run::new(&builder.profile, Spelling::default(), true)
    };
    let runs = [run(300), run(500)];
    assert_eq!(
        Vec::from_iter(Comparison::new(&runs, 1, false).grown_beyond(0.01).iter().map(|it| it.0)),
        [SUSPECT]
    );
}

#[test]
fn a_longer_run_is_growth_unless_shares_are_compared() {
    let longer = Trial { after: Program { samples: 3000.0, ..USUAL }, ..EQUAL };
    assert_eq!(longer.alarms("longer"), TRIALS);
    assert!(Trial { shares: true, ..longer }.alarms("longer, as shares") <= 5);
}

#[test]
fn several_runs_absorb_a_spread_that_fools_a_single_pair() {
    let before = Program { unsteadiness: 0.2, ..USUAL };
    let unsteady = Trial { before, after: before, ..EQUAL };
    assert!(unsteady.alarms("unsteady, one run a side") > 30);
    assert!(Trial { runs: 3, ..unsteady }.alarms("unsteady, three runs a side") <= 5);
    assert!(Trial { runs: 8, ..unsteady }.alarms("unsteady, eight runs a side") <= 5);
    let after = Program { suspect_share: 0.08, ..before };
    assert!(Trial { runs: 8, after, ..unsteady }.catches("unsteady, eight runs a side") >= 95);
}

#[test]
fn the_advised_number_of_samples_mostly_settles_a_small_change() {
    let after = Program { suspect_share: 0.045, ..USUAL };
    let runs = [USUAL, after].map(|program| program.run(&mut Random(2)));
    let comparison = Comparison::new(&runs, 1, false);
    let suspect = comparison.rows.iter().find(|row| row.name == SUSPECT).unwrap();
    let Need::Samples(factor) = comparison.judge.need(&suspect.own, 0.015 * runs[0].total()) else {
        panic!("one run a side has no spread to blame");
    };
    assert!(Trial { after, ..EQUAL }.catches("a small change") < 30);
    let [before, after] = [USUAL, after].map(|p| Program { samples: p.samples * factor, ..p });
    let caught = Trial { before, after, ..EQUAL }.catches("a small change, as advised");
    assert!((60..=95).contains(&caught), "{caught} with {factor} times the samples");
}
