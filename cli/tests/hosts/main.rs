//! Awkward native programs come to no harm, and get a true profile.

mod awkward;
#[path = "../common/mod.rs"]
mod common;
mod escapes;
mod libraries;
mod limits;
mod processes;
mod programs;
mod runtimes;
mod signals;

use common::{Recorded, Stacks};
use programs::case;

/// So short that the count of intervals adds no error of its own.
const EVERY_MS: &[&str] = &["--interval", "1ms"];

#[track_caller]
fn unharmed(source: &str, name: &str) -> Recorded {
    let recorded = Recorded::new(EVERY_MS, &case(source, name));
    assert_eq!(recorded.stdout(), "ok\n", "{}", recorded.stderr());
    recorded
}

/// Those in `function`, all of which must reach the start of their process, thread or fiber.
#[track_caller]
fn whole(stacks: &Stacks, function: &str) -> Stacks {
    let is_root = |frame: &str| {
        ["_start", "clone", "clone3", "start_context"].iter().any(|root| frame.ends_with(root))
            || frame.starts_with("ld-musl-")
    };
    let found = stacks.through(&[function]);
    found.assert_most(1.0, |frames| is_root(&frames[0]));
    found
}

#[track_caller]
fn assert_near(sampled: &Stacks, true_ms: f64, all: &Stacks) {
    let weight = sampled.weight() as f64;
    assert!((weight / true_ms - 1.0).abs() <= 0.2, "{weight} ms sampled of {true_ms}:\n{all}");
}

#[track_caller]
fn assert_true_to_its_time(recorded: &Recorded, function: &str) {
    let all = recorded.stacks(&[]);
    assert_near(&whole(&all, function), recorded.reported("burn_ms"), &all);
}

#[track_caller]
fn assert_says(recorded: &Recorded, words: &str) {
    let said = recorded.stderr().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains(words), "no {words:?} in:\n{}", recorded.stderr());
}

/// Tests that a case of a workload is unharmed, and that its time in `burn` is all there.
macro_rules! profiled {
    ($source:literal: $($test:ident = $case:literal),* $(,)?) => {$(
        #[test]
        fn $test() {
            crate::assert_true_to_its_time(&crate::unharmed($source, $case), "burn");
        }
    )*};
}
use profiled;
