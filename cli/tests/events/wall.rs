//! Wall-clock time: known waits come out right, and none is cut short.

use std::process::Command;

use stacktick_testkit::{Jdk, workload};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks};
use crate::programs::{built, case};

const WALL: [&str; 4] = ["-e", "wall", "-i", "5ms"];
const INTERVAL_MS: f64 = 5.0;

#[track_caller]
fn assert_near(recorded: &Recorded, stacks: &Stacks, prefix: &str, name: &str) {
    let sampled = stacks.through(&[&format!("{prefix}{name}")]).weight() as f64 * INTERVAL_MS;
    let truth = recorded.reported(name);
    println!("{name}: {sampled} ms sampled, truly {truth}");
    // On a busy machine the collector is late for some of its looks.
    assert!((sampled / truth - 1.0).abs() < 0.2, "{name}: {sampled}, not {truth}:\n{stacks}");
}

#[test]
fn native_waits_get_their_time_their_state_and_whole_stacks() {
    let recorded = Recorded::new(&WALL, &case("waits.c", "mixed"));
    let [running, sleeping] =
        ["running", "sleeping"].map(|state| recorded.stacks(&["--state", state]));
    for name in ["sleeps", "polls", "awaits_events"] {
        assert_near(&recorded, &sleeping, "", name);
    }
    assert_near(&recorded, &running, "", "computes");
    recorded.stacks(&[]).assert_most(0.98, |frames| frames.contains(&"main".into()));
}

#[test]
fn no_system_call_is_cut_short() {
    let recorded = Recorded::new(&["-e", "CPU, wall", "-i", "1ms"], &case("waits.c", "restless"));
    let profile = recorded.profile();
    let names: Vec<_> = profile.events.rows().iter().map(|event| event.name.as_str()).collect();
    assert_eq!(names, ["cpu", "wall"]);
    assert!(recorded.stacks(&["--state", "sleeping"]).through(&["usleep"]).weight() > 0);
    assert!(recorded.stacks(&["-e", "cpu"]).through(&["case_restless"]).weight() > 0);
}

#[test]
fn idle_threads_take_few_samples_and_can_be_left_out() {
    let recorded = Recorded::new(&WALL, case("waits.c", "pool").args(["300", "2000"]));
    let (all, busy) = (recorded.stacks(&[]), recorded.stacks(&["--no-idle"]));
    let each_ms = all.through(&["idles"]).weight() as f64 * INTERVAL_MS / 300.0;
    assert!(each_ms > 0.85 * recorded.reported("sleeps"), "{each_ms} ms each:\n{all}");
    assert!((recorded.profile().samples.len() as u64) < all.weight() / 3, "{}", recorded.stderr());
    assert_near(&recorded, &busy, "", "sleeps");
    assert_eq!(busy.through(&["idles", "do_futex_wait"]).weight(), 0, "{busy}");
    assert!(busy.through(&["idles"]).share_of(&all) < 0.01, "{busy}");
}

#[test]
fn a_long_wait_keeps_its_names_in_each_rotated_file() {
    let options = [&WALL[..], &["--rotate", "1s"]].concat();
    let recorded = Recorded::new(&options, case("waits.c", "pool").args(["1", "2600"]));
    let files = recorded.folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    let waits = files.filter_map(|file| {
        let profile = stacktick_profile::recording::read(std::fs::File::open(&file).ok()?).ok()?;
        (profile.duration_ns > 500_000_000).then(|| Stacks::of(&file, &["--lines"]))
    });
    let is_named = |frames: &[String]| frames.iter().any(|f| f.starts_with("sleeps (waits.c:"));
    let weights: Vec<_> = waits.map(|stacks| stacks.matching(is_named).weight()).collect();
    assert!(weights.len() >= 2 && !weights.contains(&0), "{weights:?}");
}

fn check_java(version: u32, walker: &str) {
    let (jdk, classes) = (Jdk::new(version), TempDir::new().unwrap());
    jdk.compile(&[workload("jvm/Waits.java")], classes.path());
    let mut java = Command::new(jdk.bin("java"));
    java.arg("-cp").arg(classes.path()).args(["Waits", "20"]);
    let recorded = Recorded::new(&[&WALL[..], &["--walker", walker]].concat(), &java);
    let (all, busy) = (recorded.stacks(&[]), recorded.stacks(&["--no-idle"]));
    let sleeping = recorded.stacks(&["--state", "sleeping", "--thread", "main"]);
    for name in ["sleeps", "parks", "selects"] {
        assert_near(&recorded, &sleeping, "Waits.", name);
    }
    assert_near(&recorded, &busy, "Waits.", "computes");
    let in_pool = ["java.util.concurrent.ThreadPoolExecutor.getTask"];
    assert!(all.through(&in_pool).share_of(&all) > 0.3, "{all}");
    assert!(busy.through(&in_pool).share_of(&all) < 0.01, "{busy}");
    all.assert_most(0.97, |frames| !frames[0].starts_with('['));
}

#[test]
fn java_waits_get_their_time_on_jdk_8() {
    check_java(8, "vm");
}

#[test]
fn java_waits_get_their_time_on_jdk_25() {
    check_java(25, "vm");
}

#[test]
fn a_walker_that_needs_a_signal_gets_the_same_waits() {
    check_java(21, "asgct");
}

#[test]
fn a_thread_that_waits_for_every_signal_is_sent_none() {
    let (jdk, classes) = (Jdk::new(21), TempDir::new().unwrap());
    jdk.compile(&[workload("jvm/Waits.java")], classes.path());
    let mut java = Command::new(jdk.bin("java"));
    let library = built("awaits_signals.c", &["-shared", "-fPIC"]);
    java.arg("-cp").arg(classes.path()).args(["Waits", "1"]).arg(library);
    let all = Recorded::new(&[&WALL[..], &["--walker", "asgct"]].concat(), &java).stacks(&[]);
    assert!(all.through(&["awaits_signals"]).weight() as f64 * INTERVAL_MS > 2000.0, "{all}");
}

/// The kernel hides a process's waits from it once it is not dumpable, unless it is root's.
#[test]
fn time_that_cannot_be_placed_counts_once_as_lost() {
    for name in ["stopped", "hidden"] {
        let recorded = Recorded::new(&WALL, &case("waits.c", name));
        let all = recorded.stacks(&["--process", "waits"]);
        let (sampled, truth) = (all.weight() as f64 * INTERVAL_MS, recorded.reported("all"));
        assert!((sampled / truth - 1.0).abs() < 0.25, "{name}: {sampled}, not {truth}:\n{all}");
        assert!(all.through(&["[lost]"]).share_of(&all) > 0.15, "{name}:\n{all}");
    }
}
