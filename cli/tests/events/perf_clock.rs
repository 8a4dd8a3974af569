//! Intervals below the kernel's tick.

use std::process::Command;

use stacktick_profile::FrameKind;

use crate::common::Recorded;
use crate::programs::case;

const EVERY_MS: [&str; 2] = ["-i", "1ms"];
const MODES: [&str; 3] = ["in_user_mode", "in_system_calls", "in_page_faults"];

fn check_shares(recorded: &Recorded) {
    let all = recorded.stacks(&[]);
    for name in MODES {
        let (sampled, truth) = (all.through(&[name]).weight() as f64, recorded.reported(name));
        println!("{name}: {sampled} ms sampled, truly {truth}");
        assert!((sampled / truth - 1.0).abs() < 0.25, "{name}: {sampled}, not {truth}:\n{all}");
    }
}

fn samples_per_interval(recorded: &Recorded) -> f64 {
    let weights: Vec<_> = recorded.profile().samples.iter().map(|sample| sample.weight).collect();
    weights.len() as f64 / weights.iter().sum::<u64>() as f64
}

fn has_kernel_frames(recorded: &Recorded) -> bool {
    let profile = recorded.profile();
    profile.locations.rows().iter().any(|at| at.frames[0].kind == FrameKind::Kernel)
}

#[test]
fn user_and_kernel_time_each_count_once() {
    let recorded = Recorded::new(&EVERY_MS, &case("waits.c", "modes"));
    check_shares(&recorded);
}

/// Kernel frames need root, a kernel with perf events, and no seccomp filter.
#[test]
fn perf_keeps_the_rate_and_adds_kernel_frames() {
    let recorded = Recorded::new(&EVERY_MS, &case("waits.c", "modes"));
    assert!(samples_per_interval(&recorded) > 0.6, "{}", recorded.stderr());
    let all = recorded.stacks(&[]);
    let has = |part: &'static str| move |frames: &[String]| frames.iter().any(|f| f.contains(part));
    all.through(&["in_system_calls"]).assert_most(0.7, has("vfs_read"));
    all.matching(has("vfs_read")).assert_most(0.99, has("in_system_calls"));
    all.matching(has("handle_mm_fault")).assert_most(0.9, has("in_page_faults"));
}

#[test]
fn a_real_time_signal_keeps_to_the_timers_and_says_their_rate() {
    let options = [&EVERY_MS[..], &["--signal", "40"]].concat();
    let recorded = Recorded::new(&options, &case("waits.c", "modes"));
    check_shares(&recorded);
    assert!(!has_kernel_frames(&recorded));
    let is_slower = samples_per_interval(&recorded) < 0.9;
    assert_eq!(recorded.stderr().contains("was asked"), is_slower, "{}", recorded.stderr());
}

#[test]
fn a_program_that_takes_the_signal_later_finds_none_of_ours() {
    Recorded::new(&EVERY_MS, &case("waits.c", "late_claim"));
}

#[test]
fn the_default_interval_needs_no_perf() {
    let mut copy = Command::new("dd");
    copy.args(["if=/dev/urandom", "of=/dev/null", "bs=1M", "count=200"]);
    assert!(!has_kernel_frames(&Recorded::new(&[], &copy)));
}
