//! A JVM's pauses, against its own log of them.

use std::fs;

use stacktick_profile::ThreadRole;

use crate::common::Recorded;
use crate::{FAST, java, on_jdks};

/// In nanoseconds.
fn logged(run: &Recorded) -> Vec<f64> {
    let length = |line: &str| {
        let (_, rest) = line.split_once("Total: ").or(line.split_once("were stopped: "))?;
        let (number, unit) = rest.split_once(' ')?;
        Some(number.parse::<f64>().ok()? * if unit.starts_with("ns") { 1.0 } else { 1e9 })
    };
    fs::read_to_string(run.folder.path().join("log")).unwrap().lines().filter_map(length).collect()
}

fn record(version: u32, event: &str) -> Recorded {
    let log = if version == 8 {
        "-XX:+PrintGCApplicationStoppedTime -Xloggc:log"
    } else {
        "-Xlog:safepoint:file=log"
    };
    let run =
        Recorded::new(&["-e", event], &java(version, &format!("-XX:+UseSerialGC {log} Pausing")));
    let (theirs, ours) = (logged(&run), run.profile().timeline.pauses);
    let ratio = ours.iter().map(|it| it.length_ns as f64).sum::<f64>() / theirs.iter().sum::<f64>();
    println!("JDK {version}, {event}: {} of {}, {ratio:.4}", ours.len(), theirs.len());
    assert!(
        ours.len().abs_diff(theirs.len()) <= 2 && (0.95..1.05).contains(&ratio),
        "{ours:?}\n{theirs:?}"
    );
    assert!(run.stderr().contains(&format!("\nPauses     {}, ", ours.len())), "{}", run.stderr());
    assert_eq!(
        ours.iter().filter(|pause| pause.cause.ends_with("(System.gc())")).count(),
        2,
        "{ours:?}"
    );
    run
}

on_jdks!(each_has_its_cause_and_the_late_loop_is_named);
fn each_has_its_cause_and_the_late_loop_is_named(version: u32) {
    let run = record(version, "pause");
    let total: u64 = run.profile().timeline.pauses.iter().map(|pause| pause.length_ns).sum();
    assert_eq!(run.stacks(&[]).weight(), total);
    let reaching = run.stacks(&[]).through(&["time to safepoint"]);
    reaching.assert_most(0.9, |frames| frames.contains(&"Pausing.counted".into()));
    let report = run.report(&[]);
    assert!(
        report
            .lines()
            .skip_while(|line| !line.ends_with("Cause"))
            .any(|line| line.ends_with("  ThreadDump")),
        "{report}"
    );
}

#[test]
fn any_recording_lists_them() {
    record(21, "cpu");
}

#[test]
fn without_the_jvms_counters_collections_are_still_seen_and_said_to_be_all() {
    let run = Recorded::new(&["-e", "pause"], &java(25, "-XX:-UsePerfData Pausing"));
    assert!(
        run.profile().timeline.pauses.len() >= 2 && run.stderr().contains("only collections"),
        "{}",
        run.stderr()
    );
}

on_jdks!(a_jit_threads_sample_names_its_method: jdk_8 = 8, jdk_25 = 25; others jdk_17 = 17, jdk_27 = 27);
fn a_jit_threads_sample_names_its_method(version: u32) {
    let run = Recorded::new(&FAST, &java(version, "-Xcomp Traced shapes"));
    let compiling =
        |frames: &[String]| frames.iter().position(|frame| frame.starts_with("compiling "));
    let inside = run.stacks(&[]).through(&["CompileBroker::invoke_compiler_on_method"]);
    inside.assert_most(0.8, |frames| {
        compiling(frames).is_some_and(|at| frames[at - 1].starts_with("CompileBroker::"))
    });
    let profile = run.profile();
    for sample in
        profile.samples.iter().filter(|it| profile.threads[it.thread].role != ThreadRole::Jit)
    {
        let mut frames = profile.walk(sample.stack).flat_map(|location| &location.frames);
        assert!(
            !frames.any(|frame| profile.functions[frame.function].name.starts_with("compiling "))
        );
    }
}
