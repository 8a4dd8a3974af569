//! Awkward JVMs come to no harm, and their profiles stay true.

use std::fs;

use crate::common::Recorded;
use crate::{FAST, built, is_whole, java, on_jdks, stress_ms};

fn check_case(case: &str) {
    let run = Recorded::new(&FAST, &java(25, &format!("Hosts {case}")));
    assert_eq!(run.stdout(), "ok\n");
    let whole = run.stacks(&[]).through(&[&format!("Hosts.burn_{case}")]).matching(is_whole);
    let ratio = whole.weight() as f64 / run.reported("burn_ms");
    println!("{case}: {ratio:.3}");
    assert!((0.8..1.2).contains(&ratio), "{ratio}\n{}", run.stacks(&["--thread", "main"]));
}

macro_rules! cases {
    ($($case:ident),*) => {
        mod is_unharmed_and_gets_its_share {
            $(#[test]
            fn $case() {
                super::check_case(stringify!($case));
            })*
        }
    };
}
cases!(unload, deopt, overflow, halt, gc, stubs, exceptions, threads);

on_jdks!(names_outlive_unloading_and_redefinition);
fn names_outlive_unloading_and_redefinition(version: u32) {
    let time = stress_ms(600);
    let collectors = if version < 17 { &["G1"][..] } else { &["G1", "Z"] };
    for collector in collectors {
        let flags = format!("-XX:+Use{collector}GC -Xmx64m -javaagent:{}", built("churn.jar"));
        let run = Recorded::new(&FAST, &java(version, &format!("{flags} Churn {time}")));
        assert!(run.reported("unloaded") > 0.0);
        let stacks = run.stacks(&["--thread", "main"]);
        for (caller, other) in [("Churn.viaA", "CopyB"), ("Churn.viaB", "CopyA")] {
            let called = stacks.through(&[caller]);
            called.assert_most(1.0, |frames| !frames.iter().any(|frame| frame.contains(other)));
            println!(
                "{collector}: {} of {} whole",
                called.matching(is_whole).weight(),
                called.weight()
            );
            called.assert_most(0.8, is_whole);
        }
    }
}

#[test]
fn a_crashing_jvm_writes_its_own_log_and_keeps_its_profile() {
    let flags = "-XX:+CrashOnOutOfMemoryError -XX:-CreateCoredumpOnCrash -Xmx16m";
    let run = Recorded::attempt(&FAST, &java(25, &format!("{flags} Hosts gc")));
    let names: Vec<_> =
        fs::read_dir(&run.folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(names.iter().any(|name| name.to_string_lossy().starts_with("hs_err_pid")), "{names:?}");
    assert!(!run.output.status.success() && run.stacks(&[]).weight() > 0);
}

#[test]
fn the_flight_recorders_cpu_sampler_and_ours_both_get_their_samples() {
    let recorder = "-XX:StartFlightRecording=jdk.CPUTimeSample#enabled=true,jdk.CPUTimeSample#throttle=10ms,filename=own.jfr";
    let run = Recorded::new(&FAST, &java(25, &format!("{recorder} Shapes inlined 1000")));
    let ours = run.stacks(&[]).through(&["Shapes.inlined"]).weight();
    let mut jfr = std::process::Command::new(stacktick_testkit::Jdk::new(25).bin("jfr"));
    let printed = stacktick_testkit::run(
        jfr.args(["print", "--events", "jdk.CPUTimeSample", "own.jfr"]).current_dir(&run.folder),
    );
    let theirs = stacktick_testkit::text(&printed.stdout).matches("Shapes.inlined").count();
    assert!(
        (800..1400).contains(&ours) && (70..140).contains(&theirs),
        "{ours} ms and {theirs} samples"
    );
}

#[test]
fn checked_jni_has_no_complaint() {
    let run = Recorded::new(&FAST, &java(25, "-Xcheck:jni Shapes inlined 300"));
    assert_eq!(run.stdout(), "");
}
