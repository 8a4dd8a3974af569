//! `stacks` on JVMs.

use std::process::Command;

use regex::Regex;
use serde_json::Value;
use stacktick_testkit::{Jdk, run, text};

use crate::host::{BUILT, Host, Recording, assert_has, frame, java, list, names, program};

const PARKED: [&str; 8] = [
    "main",
    "Finalizer",
    "sleeper",
    "holder",
    "blocked on a monitor",
    "taker",
    "reflector",
    "compiled",
];

/// A thread's state and Java frames, without the modules and serial numbers that jstack adds.
fn java_lines(dump: &str, thread: &str) -> Vec<String> {
    let extras = Regex::new(r"[\w.]+@[^/]+/|(\$\d+)?/(0x)?[0-9a-f]+\b").unwrap();
    let is_java = Regex::new(r"^\s+(at \S+\(|java.lang.Thread.State)").unwrap();
    let lines = dump.lines().skip_while(|line| !line.starts_with(&format!("\"{thread}\"")));
    let lines = lines.take_while(|line| !line.is_empty()).filter(|line| is_java.is_match(line));
    lines.map(|line| extras.replace_all(line, "").into_owned()).collect()
}

fn jstack(version: u32, host: &Host) -> String {
    let mut jstack = Command::new(Jdk::new(version).bin("jstack"));
    text(&run(jstack.arg(host.pid.to_string())).stdout)
}

fn assert_like_jstack(version: u32, host: &Host) {
    // The first dump gives the last thread time to settle.
    host.text(&["--count"]);
    let (theirs, ours) = (jstack(version, host), host.text(&["--hidden-frames"]));
    for thread in PARKED {
        assert!(java_lines(&theirs, thread).len() > 3, "{theirs}");
        assert_eq!(java_lines(&ours, thread), java_lines(&theirs, thread), "{thread}");
    }
    // The `_start` of JDK 8's launcher has no unwind rules.
    let broken = ours.matches("[broken]").count();
    assert!(broken <= usize::from(version == 8) && !ours.contains("No stack"), "{ours}");
}

fn address(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().strip_prefix("0x").unwrap(), 16).unwrap()
}

fn check_details(host: &Host) {
    let thread = host.thread("compiled", &["--hidden-frames"]);
    assert_eq!(
        (&thread["java_state"], &thread["state"]),
        (&"TIMED_WAITING".into(), &"sleeping".into())
    );
    let (inner, outer) = (frame(&thread, "Service.inner"), frame(&thread, "Service.outer"));
    assert_eq!((&inner["inlined"], &inner["pc"]), (&true.into(), &outer["pc"]), "{thread:#}");
    // `lload_0` is one byte, and then comes the call.
    assert_eq!((&outer["bytecode_index"], &outer["signature"]), (&1.into(), &"(J)V".into()));

    let frames = list(&thread["frames"]);
    let java: Vec<_> = frames.iter().filter(|frame| !frame["java_depth"].is_null()).collect();
    assert!(java.iter().zip(0..).all(|(frame, depth)| frame["java_depth"] == depth));
    assert_eq!(
        (&thread["java_frame_count"], &java[0]["bytecode_index"]),
        (&java.len().into(), &(-1).into())
    );
    for pair in frames.windows(2).filter(|pair| pair[0]["inlined"] == false) {
        let [callee, caller] = pair else { unreachable!() };
        assert!(
            address(&callee["stack_address"]) < address(&callee["frame_address"]),
            "{callee:#}"
        );
        if !callee["java_depth"].is_null() && !caller["java_depth"].is_null() {
            assert_eq!(callee["return_address"], caller["pc"]);
        }
    }
    let kinds: Vec<_> = frames.iter().map(|frame| frame["kind"].as_str().unwrap()).collect();
    assert!(["native", "vm", "interpreted"].iter().all(|kind| kinds.contains(kind)), "{kinds:?}");
    let is_lambda = |name: &&str| name.contains("$$Lambda");
    assert!(names(&thread["frames"]).iter().any(is_lambda));
    assert!(!names(&host.thread("compiled", &[])["frames"]).iter().any(is_lambda));
}

fn java_frames_equal_jstacks(version: u32) {
    let host = Host::start(java(version, "-Xbatch -XX:-TieredCompilation Service"));
    assert_like_jstack(version, &host);
    check_details(&host);
    let dump = host.json(&["--thread", "blocked on a *", "--thread", "taker"]);
    assert_eq!(names(&dump["threads"]), ["blocked on a monitor", "taker"]);
    host.assert_unharmed();
}

#[test]
fn java_frames_equal_jstacks_on_jdk_8() {
    java_frames_equal_jstacks(8);
}

#[test]
fn java_frames_equal_jstacks_on_jdk_25() {
    java_frames_equal_jstacks(25);
}

#[test]
fn a_dump_and_a_recording_leave_each_other_alone() {
    let host = Host::start(java(25, "Service busy"));
    let mut recording = Recording::start(host.record_command(&[]));
    frame(&host.thread("busy", &[]), "Service.spin");
    assert_like_jstack(25, &host);
    recording.await_more_samples(20);
    let recorded = recording.interrupt();
    let stacks = recorded.stacks(&["--thread", "busy"]);
    stacks.assert_most(0.9, |frames| frames.iter().any(|frame| frame == "Service.spin"));
    host.assert_unharmed();
}

#[test]
fn a_dump_needs_no_safepoint() {
    // C2 leaves the polls out of counted loops, so the VM would wait for this one to end.
    let flags = "-XX:+UseSerialGC -Xbatch -XX:-TieredCompilation -XX:-UseOnStackReplacement";
    let mut host = Host::start(java(25, &format!("{flags} Service")));
    host.text(&["--count"]);
    host.tell("stall");
    let is_stalled = || {
        let thread = host.thread("VM Thread", &[]);
        names(&thread["frames"]).iter().any(|name| name.starts_with("SafepointSynchronize::"))
    };
    crate::host::wait_until("the VM waits for a safepoint", is_stalled);
    assert_eq!(frame(&host.thread("stall", &[]), "Service.count")["kind"], "c2");
}

#[test]
fn a_very_deep_stack_keeps_both_ends_and_says_so() {
    let host = Host::start(java(25, "-Xint -Xss4m Service deep"));
    let thread = host.thread("deep", &[]);
    assert_eq!(thread["truncated"], true);
    assert_eq!(frame(&thread, "[truncated]")["pc"], Value::Null);
    let (run, caller) = (&list(&thread["frames"])[4000], frame(&thread, "java.lang.Thread.run"));
    assert!(address(&run["stack_address"]) < address(&caller["stack_address"]));
    assert_eq!(run["java_depth"], Value::Null);
    assert_has(&host.text(&["--thread", "deep", "--count"]), &["over 4,"]);
}

#[test]
fn the_first_dump_shows_who_awaits_a_future() {
    let host = Host::start(java(25, "Service future"));
    let thread = host.thread("future", &[]);
    let shown = names(&thread["frames"]);
    assert!(shown.ends_with(&["Service.park", "[async gap]", "Service$Reply.apply"]), "{shown:#?}");
    let waiter = frame(&thread, "Service$Reply.apply");
    assert_eq!((&waiter["awaiting"], &waiter["pc"]), (&true.into(), &Value::Null));

    let thread = host.thread("future", &["--no-awaiters"]);
    assert!(!names(&thread["frames"]).iter().any(|name| name.starts_with('[')), "{thread:#}");
    frame(&thread, "java.lang.Thread.run");
}

#[test]
fn a_mounted_virtual_thread_is_shown_down_to_its_start() {
    Jdk::new(25).compile(&[program("Carried.java")], &BUILT);
    let host = Host::start(java(25, "Carried"));
    let thread = host.thread("rider", &[]);
    assert!(thread["virtual_id"].is_u64(), "{thread:#}");
    let shown = names(&thread["frames"]);
    assert_eq!(shown.iter().filter(|name| **name == "Carried.descend").count(), 40, "{shown:#?}");
    let frozen = frame(&thread, "java.lang.VirtualThread.run");
    assert!(frozen["pc"].is_string() && frozen["stack_address"].is_null(), "{frozen:#}");
}

#[test]
fn threads_have_their_names_and_states_after_zgc_has_moved_them() {
    let host = Host::start(java(25, "-XX:+UseZGC Service collect"));
    for _ in 0..2 {
        assert_eq!(host.thread("blocked on a monitor", &[])["java_state"], "BLOCKED");
        run(Command::new(Jdk::new(25).bin("jcmd")).arg(host.pid.to_string()).arg("GC.run"));
    }
}
