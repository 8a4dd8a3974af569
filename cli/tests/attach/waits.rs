//! Locks and parked virtual threads in a dump, and methods that are traced from outside.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use stacktick_testkit::{Jdk, compile_c, workload};

use crate::common::agent;
use crate::host::{BUILT, Host, assert_has, frame, list, wait_until};

static WORKLOADS: LazyLock<()> = LazyLock::new(|| {
    let source = |name: &str| workload(&format!("jvm/{name}.java"));
    Jdk::new(8).compile(&["Threads", "Holding", "Traced"].map(source), &BUILT);
    Jdk::new(21).compile(&[source("Crowd")], &BUILT);
});

fn start(version: u32, words: &str) -> Host {
    LazyLock::force(&WORKLOADS);
    Host::start(crate::host::java(version, words))
}

#[test]
fn a_java_deadlock_is_named_with_its_locks_and_without_its_bystander() {
    for (version, words) in [
        (8, "platform monitor"),
        (11, "platform juc"),
        (21, "virtual monitor"),
        (21, "virtual juc"),
        (23, "platform monitor"),
        (25, "platform monitor"),
        (26, "platform juc"),
        (27, "virtual juc"),
    ] {
        let host = start(
            version,
            &format!("-Djdk.virtualThreadScheduler.parallelism=2 Holding {words} deadlock"),
        );
        wait_until("it is stuck", || !list(&host.json(&[])["deadlocks"]).is_empty());
        let dump = host.text(&[]);
        let cycle: Vec<_> =
            dump.lines().skip_while(|it| *it != "Deadlock of 2 threads:").skip(1).take(2).collect();
        for (side, other) in [(0, 1), (1, 0)] {
            let line =
                cycle.iter().find(|it| it.starts_with(&format!("\t\"side-{side}\""))).expect(&dump);
            assert_has(line, &["waits for <0x", &format!("held by \"side-{other}\"")]);
        }
        assert_eq!(dump.matches("\t- holds <0x").count(), 2, "JDK {version}, {words}: {dump}");
        assert_eq!(dump.matches("Deadlock").count(), 1, "{dump}");
    }
}

#[test]
fn a_native_deadlock_is_named_and_a_wait_for_work_is_no_lock() {
    let program = BUILT.join("mutexes");
    compile_c(&workload("events/mutexes.c"), &program, &[""; 0]);
    let mut command = Command::new(program);
    command
        .args(["deadlock", "on-request"])
        .env("LD_PRELOAD", agent())
        .env("STACKTICK", "start=no");
    let host = Host::start(command);
    wait_until("it is stuck", || !list(&host.json(&[])["deadlocks"]).is_empty());
    let dump = host.json(&[]);
    let waiters: Vec<&Value> =
        list(&dump["threads"]).iter().filter(|it| !it["wants"].is_null()).collect();
    assert_eq!((waiters.len(), list(&dump["deadlocks"][0]).len()), (2, 2), "{dump:#}");
    assert_eq!(waiters[0]["wants"]["holder"]["tid"], waiters[1]["tid"]);
    assert_eq!(waiters[0]["wants"], waiters[1]["holds"][0]);
}

#[test]
fn parked_virtual_threads_are_all_listed_in_groups() {
    for (version, flags) in [(21, "-XX:+UseZGC"), (25, "")] {
        let host = start(version, &format!("{flags} -Xmx256m Crowd 20000 100000 churn"));
        let dump = host.json(&[]);
        for (method, expected) in [("Crowd.pooled", 15_000), ("Crowd.alone", 5000)] {
            let has = |group: &&Value| list(&group["frames"]).iter().any(|it| it["name"] == method);
            let groups: Vec<_> = list(&dump["virtual_threads"]).iter().filter(has).collect();
            let counts: Vec<_> =
                groups.iter().map(|group| group["count"].as_u64().unwrap()).collect();
            assert_eq!(counts, [expected], "JDK {version}");
            assert_eq!(frame(groups[0], "Crowd.stay")["file"], "Crowd.java");
        }
        let one = host.text(&["--thread", "alone-400"]);
        assert_has(
            &one,
            &["\"alone-400\" virtual #", "WAITING (parking)", "at Crowd.alone(Crowd.java:"],
        );
    }
}

#[test]
fn a_method_is_traced_on_request_and_put_back_afterwards() {
    for version in [8, 25] {
        let host = start(version, "Traced hot 200000");
        for _ in 0..2 {
            let traced = host.record(&["--trace", "Traced.tiny", "-i", "50ms"]);
            assert!(traced.profile().timeline.spans.len() > 100, "{}", traced.stderr());
            assert!(
                traced
                    .stacks(&[])
                    .through(&["Traced.tiny", "java.lang.StacktickSpans.end"])
                    .weight()
                    > 0
            );
            let after = host.record(&[]);
            assert!(after.profile().timeline.spans.is_empty());
            after
                .stacks(&[])
                .assert_most(1.0, |frames| !frames.iter().any(|it| it.contains("StacktickSpans")));
        }
    }
}
