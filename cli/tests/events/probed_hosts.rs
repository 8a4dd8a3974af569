//! Programs whose habits could clash with the native probes.

use std::process::Command;

use crate::common::Recorded;
use crate::probed::{MB, assert_near, built, native};

const ALL: [&str; 5] = ["-e", "alloc,lock", "--live", "--alloc-interval", "32KiB"];

fn case(name: &str) -> Command {
    native(&format!("probed_hosts {name}"))
}

#[test]
fn a_child_that_inherits_the_loaders_lock_runs_and_is_sampled() {
    let all = Recorded::new(&ALL, &case("forks_while_listing")).stacks(&["--event", "alloc"]);
    assert_near(&all, ["in_child", "malloc"], 1000.0 * 102_400.0);
}

#[test]
fn dlsym_does_not_wait_for_a_thread_that_lists_objects() {
    assert_eq!(Recorded::new(&ALL, &case("looks_up_while_listing")).stdout(), "ok\n");
}

#[test]
fn a_probe_stays_in_a_table_that_has_become_read_only() {
    let options = [&ALL[..], &["--duration", "500ms"]].concat();
    assert_eq!(Recorded::new(&options, &case("seals_its_table")).stdout(), "ok\n");
}

#[test]
fn a_stand_in_for_a_lock_function_gets_every_call() {
    let mut command = case("locks_are_counted");
    let run = Recorded::new(&ALL, command.env("LD_PRELOAD", built("lock_counter.so")));
    assert!(run.stderr().contains("the C library's lock functions"), "{}", run.stderr());
}

#[test]
fn bad_deadlines_are_refused_though_the_lock_is_free() {
    let run = Recorded::new(&ALL, &case("bad_deadlines"));
    assert!(!run.stderr().contains("the C library's lock functions"), "{}", run.stderr());
}

#[test]
fn live_has_the_commands_last_heap_and_none_that_is_gone() {
    let run = Recorded::new(&ALL, &case("execs"));
    let (live, all) = (run.stacks(&["--event", "live"]), run.stacks(&["--event", "alloc"]));
    assert_near(&live, ["before_failed_exec", "malloc"], 100.0 * MB);
    for gone in ["before_exec", "in_child"] {
        assert!(all.through(&[gone]).weight() > 0, "{all}");
        assert_eq!(live.through(&[gone]).weight(), 0, "{live}");
    }
    assert!(run.stderr().contains("lock had no samples"), "{}", run.stderr());
}

#[test]
fn an_allocators_nothrow_operators_are_seen() {
    let run = Recorded::new(&ALL, native("nothrow").env("LD_PRELOAD", built("allocator.so")));
    let live = run.stacks(&["--event", "live"]);
    assert_near(&live, ["kept", "operator new"], 100.0 * MB);
    assert_eq!(live.through(&["freed"]).weight(), 0, "{live}");
}
