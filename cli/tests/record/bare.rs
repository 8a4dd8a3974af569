//! Code without unwind rules has the callers that can be proved, and no others.

use std::process::Command;

use crate::EVERY_MS;
use crate::common::{Recorded, Stacks};
use crate::programs::built;

const NO_TABLES: &str = "-fno-asynchronous-unwind-tables";
/// Then a walk by the frame pointer would skip the assembly's caller.
const FRAME_POINTERS: &str = "-fno-omit-frame-pointer";

fn stacks(flags: &[&str], case: &str) -> Stacks {
    let mut command = Command::new(built("x86_64/bare.c", flags));
    Recorded::new(EVERY_MS, command.arg(case)).stacks(&[])
}

#[track_caller]
fn assert_only_from(all: &Stacks, path: &str) {
    let path: Vec<_> = path.split(';').collect();
    let inside = all.matching(|frames| frames.last().unwrap() == path.last().unwrap());
    assert!(inside.share_of(all) > 0.2, "{all}");
    inside.assert_most(1.0, |frames| {
        frames[0] == "_start" && frames[frames.len().saturating_sub(path.len())..] == path
    });
}

#[test]
fn c_is_walked_by_its_instructions() {
    for level in ["-O0", "-O2"] {
        let all = stacks(&[NO_TABLES, "-g0", level], "c");
        assert_only_from(&all, "main;case_c;frameless;leaf");
        assert_only_from(&all, "main;case_c;sized;inner");
    }
}

#[test]
fn a_function_that_never_returns_is_walked_by_its_debug_frame() {
    let all = stacks(&[NO_TABLES], "endless");
    let whole = all.through(&["_start", "main", "case_endless", "endless", "inner"]);
    assert!(whole.share_of(&all) > 0.8, "{all}");
}

#[test]
fn without_that_it_does_not_run_on_into_its_neighbour() {
    let inside = stacks(&[NO_TABLES, "-g0", "-Os"], "endless").through(&["inner"]);
    inside.assert_most(1.0, |frames| frames == ["[broken]", "endless", "inner"]);
}

#[test]
fn assembly_has_its_callers_and_its_sizeless_name() {
    for flags in [&[][..], &[FRAME_POINTERS]] {
        assert_only_from(&stacks(flags, "kernel"), "main;case_kernel;outer;kernel");
        assert_only_from(&stacks(flags, "long_leaf"), "main;case_long_leaf;outer;long_leaf");
    }
}

#[test]
fn assembly_that_proves_nothing_does_not_borrow_its_callers_frame() {
    let inside = stacks(&[FRAME_POINTERS], "secretive").through(&["secretive"]);
    inside.assert_most(1.0, |frames| frames == ["[broken]", "secretive"]);
}

#[test]
fn go_is_whole_when_it_is_preempted_and_when_it_calls_c() {
    let mut command = Command::new("taskset");
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cpus = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    // With more threads than CPUs, Go's signal and ours tend to arrive together.
    command.args(["-c", cpus.split(['-', ',', '\n']).next().unwrap()]).env("GOMAXPROCS", "2");
    let all = Recorded::new(EVERY_MS, command.arg(built("preempted.go", &[]))).stacks(&[]);
    all.assert_most(0.97, |frames| !frames.last().unwrap().contains("asyncPreempt"));

    let from_go = ["runtime.main", "main.main", "runtime.cgocall", "call_back"];
    let [in_c, called_back] = ["in_c", "main.descend"].map(|inner| all.through(&[inner]));
    for stacks in [in_c, called_back] {
        assert!(stacks.through(&from_go).share_of(&stacks) > 0.97, "{stacks}");
    }
    let hot = all.through(&["main.hot"]);
    assert!(hot.share_of(&all) > 0.4, "{all}");
    hot.assert_most(1.0, |frames| frames[0].starts_with("runtime.goexit"));
}
