use std::process::Command;

use crate::common::{Recorded, Stacks};
use crate::{Built, program};

/// The map is gone before the report.
fn record(command: &Command) -> Stacks {
    let recorded = Recorded::new(&["--interval", "4ms"], command);
    std::fs::remove_file(format!("/tmp/perf-{}.map", recorded.reported("pid"))).unwrap();
    recorded.stacks(&[])
}

#[test]
fn node_shows_javascript_and_native_frames_in_one_stack() {
    let flags =
        ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-short-builtin-calls"];
    let all = record(Command::new("node").args(flags).arg(program("compressing.js")));
    let native = all.through(&["processChunkSync", "v8::internal::Builtin_HandleApiCall"]);
    let adding = all.through(&["fibonacci"]);
    for (stacks, inner) in [(&native, "compress"), (&adding, "fibonacci")] {
        assert!(stacks.share_of(&all) > 0.1, "{all}");
        let whole = stacks.through(&["node::Start", "serve", inner]);
        assert!(whole.share_of(stacks) > 0.9, "{stacks}");
    }
}

#[test]
fn node_without_its_flags_is_told_them() {
    let recorded = Recorded::new(&[], Command::new("node").arg(program("compressing.js")));
    let flags = "--perf-basic-prof --interpreted-frames-native-stack";
    assert!(recorded.stderr().contains(flags), "{}", recorded.stderr());
}

#[test]
fn replaced_code_keeps_the_name_that_it_had_when_it_was_sampled() {
    let built = Built::new(&program("replaced.c"), &[]);
    let all = record(&Command::new(&built.path));
    println!("{all}");
    for (caller, right, wrong) in
        [("run_first", "first", "second"), ("run_second", "second", "first")]
    {
        let stacks = all.through(&[caller]);
        assert_eq!(stacks.through(&[wrong]).weight(), 0, "{stacks}");
        assert!(stacks.through(&[right]).share_of(&stacks) > 0.5, "{stacks}");
    }
}

#[test]
fn the_map_of_an_earlier_process_with_the_same_id_is_ignored() {
    let built = Built::new(&program("replaced.c"), &[]);
    let stacks = record(Command::new(&built.path).arg("stale"));
    stacks.assert_most(0.9, |frames| frames.last().unwrap() == "[unknown]");
}

#[test]
fn a_map_that_is_written_anew_is_read_anew() {
    let built = Built::new(&program("replaced.c"), &[]);
    let all = record(Command::new(&built.path).arg("anew"));
    for (caller, right, wrong) in
        [("run_first", "first", "second"), ("run_second", "second", "first")]
    {
        let stacks = all.through(&[caller]);
        assert_eq!(stacks.through(&[wrong]).weight(), 0, "{stacks}");
        assert!(stacks.through(&[right]).share_of(&stacks) > 0.4, "{stacks}");
    }
}
