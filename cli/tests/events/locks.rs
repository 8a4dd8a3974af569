//! `-e lock`, against the waits that programs time themselves.

use std::process::Command;

use tempfile::TempDir;

use crate::common::{Recorded, Stacks};
use crate::probed::{Running, assert_near, java, native};
use crate::programs;

const LOCK: [&str; 2] = ["-e", "lock"];
const MONITOR: [&str; 2] = ["Contending.forMonitor", "Contending$Account"];
const REENTRANT: [&str; 2] =
    ["Contending.forLock", "java.util.concurrent.locks.ReentrantLock$NonfairSync"];

#[test]
fn java_waits_are_on_their_methods_and_classes_and_idle_threads_are_not() {
    for (version, walker) in [(8, "vm"), (11, "vm"), (17, "jvmti"), (21, "vm"), (25, "vm")] {
        let options = [&LOCK[..], &["--walker", walker]].concat();
        // Without -Xrs the check complains of the signals that a background job ignores.
        let run = Recorded::new(&options, &java(version, "-Xrs -Xcheck:jni Contending waits"));
        let stacks = run.stacks(&[]);
        assert_near(&stacks, MONITOR, run.reported("forMonitor"));
        assert_near(&stacks, REENTRANT, run.reported("forLock"));
        stacks.assert_most(0.9, |frames| frames.iter().any(|it| it.starts_with("Contending.for")));
        // The launcher of JDK 8 fails the check by itself.
        let is_expected = |line: &str| line.starts_with("for") || version == 8;
        assert!(run.stdout().lines().all(is_expected), "{}", run.stdout());
    }
}

#[test]
fn a_virtual_thread_waits_for_a_monitor_while_it_is_unmounted() {
    let run = Recorded::new(&LOCK, &java(25, "Contending virtual"));
    assert_near(&run.stacks(&[]), MONITOR, run.reported("forMonitor"));
}

#[test]
fn native_waits_of_any_length_are_on_their_functions() {
    let run = Recorded::new(&["-e", "lock,cpu"], &native("mutexes"));
    let stacks = run.stacks(&[]);
    for ends @ [function, _] in [
        ["briefly", "pthread_mutex_lock"],
        ["at_length", "pthread_mutex_lock"],
        ["to_read", "pthread_rwlock_rdlock"],
    ] {
        assert_near(&stacks, ends, run.reported(function));
    }
    let owners = run.stacks(&["--owners"]);
    owners.assert_most(0.75, |frames| frames.iter().any(|frame| frame == "contend"));
    owners.assert_most(0.97, |frames| {
        frames
            .iter()
            .any(|it| it == "main" || it == "[between holders]" || it == "[unknown holder]")
    });
}

#[test]
fn rusts_locks_count_and_its_waits_for_work_do_not() {
    let run = Recorded::new(&LOCK, &Command::new(programs::built("events/futexes.rs", &[])));
    let stacks = run.stacks(&[]);
    for name in ["for_mutex", "for_writer"] {
        assert_near(&stacks, [&format!("futexes::{name}"), "futex"], run.reported(name));
    }
    assert_eq!(stacks.through(&["futexes::for_work"]).weight(), 0, "{stacks}");
    assert!(!run.report(&[]).contains("futex waits for"), "{}", run.report(&[]));
}

/// The programs stay deadlocked for a second.
#[track_caller]
fn assert_stuck(stacks: &Stacks, ends: [&str; 2], threads: u64) {
    let waited = stacks.through(&ends).weight();
    assert!(waited > threads * 500_000_000, "{ends:?} waited {waited} ns:\n{stacks}");
}

#[test]
fn a_deadlock_shows_after_sigkill() {
    let run = Recorded::attempt(&LOCK, &native("mutexes deadlock"));
    assert_stuck(&run.stacks(&[]), ["stuck", "pthread_mutex_lock"], 2);
    let run = Recorded::attempt(&LOCK, &java(21, "Contending deadlock"));
    assert_eq!(run.output.status.code(), Some(137));
    [MONITOR, REENTRANT].iter().for_each(|&ends| assert_stuck(&run.stacks(&[]), ends, 1));
}

#[test]
fn a_deadlock_from_before_the_attach_shows_each_time() {
    let folder = TempDir::new().unwrap();
    for version in [8, 25] {
        let mut jvm = Running::start(&mut java(version, "Contending deadlock on-request"));
        jvm.hear("ready");
        for attach in 0..2 {
            let file = folder.path().join(format!("{version}-{attach}.tick"));
            let record = jvm.record(&LOCK, &file);
            std::thread::sleep(std::time::Duration::from_millis(800));
            record.interrupt();
            let stacks = Stacks::of(&file, &["--threads"]);
            assert_stuck(&stacks, [MONITOR[0], "[monitor]"], 1);
            assert_stuck(&stacks, REENTRANT, 1);
            stacks.assert_most(0.9, |frames| frames[0].starts_with("[pool-1-thread-"));
        }
    }
}

#[test]
fn the_agent_by_itself_records_a_jvms_waits_without_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let (agent, file) = (crate::common::agent(), folder.path().join("own.tick"));
    let flag = format!("-agentpath:{}=event=lock,output={}", agent.display(), file.display());
    stacktick_testkit::run(&mut java(21, &format!("{flag} Contending waits")));
    let profile = stacktick_profile::recording::read(std::fs::File::open(file).unwrap()).unwrap();
    assert!(!profile.samples.is_empty());
    assert_eq!(profile.warnings, [""; 0]);
}
