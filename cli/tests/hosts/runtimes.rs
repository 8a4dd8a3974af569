//! Hosts that bring their own allocator, signal stacks or scheduler.

use std::process::Command;

use stacktick_testkit::{run, text};

use crate::common::Recorded;
use crate::programs::built;
use crate::{EVERY_MS, assert_near, assert_says, assert_true_to_its_time, profiled};

profiled! { "own_malloc.c":
    the_hosts_allocator_is_never_called_to_sample = "locked",
    the_hosts_allocator_is_not_called_in_a_forked_child = "forks_while_locked",
}

#[test]
fn address_sanitizer_runs_as_usual() {
    for (source, name) in [("signals.c", "sigwait"), ("processes.c", "around")] {
        let mut host = Command::new(built(source, &["-fsanitize=address"]));
        let recorded = Recorded::new(EVERY_MS, host.args([name, "true"]));
        assert_eq!(recorded.stdout(), "ok\n");
        assert_true_to_its_time(&recorded, "burn");
    }
}

#[test]
fn address_sanitizer_still_reports_a_crash() {
    let mut host = Command::new(built("signals.c", &["-fsanitize=address"]));
    assert_says(
        &Recorded::attempt(EVERY_MS, host.arg("overflow")),
        "AddressSanitizer: stack-overflow",
    );
}

#[test]
fn a_go_program_keeps_its_faults_and_its_own_profiler() {
    let recorded = Recorded::new(EVERY_MS, &Command::new(built("cgo.go", &[])));
    assert_eq!(recorded.stdout(), "ok\n");
    let (all, true_ms) = (recorded.stacks(&[]), recorded.reported("burn_ms"));
    assert_near(&all.through(&["burn"]), true_ms, &all);
    all.through(&["main.spinInGo"]).assert_most(0.9, |frames| frames.contains(&"main.work".into()));

    let own = recorded.folder.path().join("own.pprof");
    let top =
        text(&run(Command::new("go").args(["tool", "pprof", "-top", "-unit=ms"]).arg(own)).stdout);
    let total = top.split_once("Total samples = ").and_then(|rest| rest.1.split_once("ms"));
    let share = total.unwrap().0.parse::<f64>().unwrap() / all.weight() as f64;
    assert!((0.6..1.4).contains(&share), "we saw {} ms, and Go:\n{top}", all.weight());
}

#[test]
fn reads_that_fault_on_rusts_small_signal_stacks_give_broken_stacks() {
    let recorded = Recorded::new(EVERY_MS, &Command::new(built("wild_frames.rs", &[])));
    let all = recorded.stacks(&[]);
    let broken = all.matching(|frames| frames == ["[broken]", "wild_frame"]);
    assert_near(&broken, recorded.reported("burn_ms"), &all);
}

#[test]
fn rust_still_reports_a_stack_overflow() {
    let recorded =
        Recorded::attempt(EVERY_MS, Command::new(built("wild_frames.rs", &[])).arg("overflow"));
    assert_eq!(recorded.output.status.code(), Some(128 + libc::SIGABRT));
    assert_says(&recorded, "has overflowed its stack");
}
