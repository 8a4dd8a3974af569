//! Stacks are whole from wherever the program is.

use std::process::Command;

use crate::EVERY_MS;
use crate::common::{Recorded, Stacks};
use crate::programs::{built, case};

fn frames(name: &str) -> Command {
    let mut command = Command::new(built("frames.c", &["-Wl,-z,lazy"]));
    command.arg(name);
    command
}

/// Some samples are in a frame whose name has `part`, and all of those came along `path`.
#[track_caller]
fn assert_reached(command: &Command, path: &[&str], part: &str) -> Stacks {
    let all = Recorded::new(EVERY_MS, command).stacks(&[]);
    let inside = all.matching(|frames| frames.iter().any(|frame| frame.contains(part)));
    assert!(inside.weight() > 0, "nothing is in {part}:\n{all}");
    assert_eq!(
        inside.through(&["_start", "main"]).through(path).weight(),
        inside.weight(),
        "\n{inside}"
    );
    inside
}

#[test]
fn from_the_vdso() {
    let recorded = Recorded::new(EVERY_MS, &frames("vdso"));
    let profile = recorded.profile();
    let is_in_vdso = |sample: &&stacktick_profile::Sample| {
        let top = profile.walk(sample.stack).next().and_then(|top| top.address);
        top.is_some_and(|top| profile.modules[top.module].path == "[vdso]")
    };
    assert!(2 * profile.samples.iter().filter(is_in_vdso).count() > profile.samples.len());
    recorded
        .stacks(&[])
        .assert_most(0.98, |frames| frames[0] == "_start" && frames.contains(&"case_vdso".into()));
}

#[test]
fn from_a_plt_entry() {
    assert_reached(&frames("plt"), &["case_plt"], "pthread_getconcurrency@plt");
}

#[test]
fn from_lazy_binding() {
    assert_reached(frames("plt").env("LD_BIND_NOT", "1"), &["_dl_fixup"], "_dl_fixup");
}

#[test]
fn through_nested_signal_handlers_on_two_stacks() {
    assert_reached(&frames("signals"), &["case_signals", "outer_handler", "inner_handler"], "burn");
}

fn assert_through_library(flags: &[&str]) {
    let library = built("plugin.c", &[&["-shared", "-fPIC", "-DNAME=inside"], flags].concat());
    assert_reached(frames("dlopen").arg(library), &["case_dlopen", "enter", "inside"], "burn");
}

#[test]
fn through_a_library_that_is_loaded_later() {
    assert_through_library(&[]);
}

#[test]
fn through_code_with_frame_pointers_and_no_unwind_tables() {
    assert_through_library(&["-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables"]);
}

#[test]
fn up_to_the_limit_of_depth() {
    let deep = assert_reached(frames("deep").arg("4000"), &["case_deep"], "burn");
    deep.assert_most(1.0, |frames| {
        frames.iter().filter(|frame| *frame == "recurse").count() == 4000
    });
}

#[test]
fn but_for_the_middle_past_the_limit() {
    let path = ["case_deep", "recurse", "[truncated]", "recurse"];
    let deep = assert_reached(frames("deep").arg("9000"), &path, "burn");
    deep.assert_most(1.0, |frames| frames.len() >= 4097);
}

#[test]
fn only_between_the_delay_and_the_end_of_the_duration() {
    let options = ["-i", "1ms", "--delay", "1500ms", "--duration", "2s"];
    let recorded = Recorded::new(&options, &case("frames.c", "phases"));
    assert_eq!(recorded.stdout(), "ok\n");
    let all = recorded.stacks(&[]);
    let weights = ["early", "middle", "late"].map(|phase| all.through(&[phase]).weight());
    assert!(matches!(weights, [0, (1..), 0]), "{all}");
}

#[test]
fn from_an_executable_with_gaps_between_its_segments() {
    let mut program =
        Command::new(built("hosts.c", &["-Wl,-z,max-page-size=0x200000", "-ldl", "-lm"]));
    let inside = assert_reached(program.arg("plain"), &["case_plain"], "burn_plain");
    inside.assert_most(1.0, |frames| frames[0] == "_start");
}

#[test]
fn a_thread_that_is_named_soon_after_its_start_has_that_name() {
    let recorded = Recorded::new(EVERY_MS, &case("processes.c", "renamed"));
    let (all, named) = (recorded.stacks(&["--threads"]), recorded.stacks(&["--thread", "renamed"]));
    assert!(named.share_of(&all) > 0.4, "{all}");
}
