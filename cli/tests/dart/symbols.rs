//! Names, lines and inlined functions, wherever they are kept.

use std::fs;
use std::process::Command;

use stacktick_testkit::run;
use tempfile::TempDir;

use crate::{GAP, LATEST, Way, command, compile, has, record, source};

/// `name` as `--lines` spells it on the line that has `text`.
fn at(name: &str, text: &str) -> String {
    let program = fs::read_to_string(source("hazards")).unwrap();
    let line = program.lines().position(|line| line.contains(text)).unwrap() + 1;
    format!("{name} (hazards.dart:{line})")
}

fn inlined_calls() -> [String; 2] {
    [at("shared", "sink += Order().clone()"), at("Order.clone", "int clone()")]
}

#[test]
fn inlined_functions_are_frames_with_their_lines() {
    for way in [Way::Executable, Way::Jit] {
        let recorded = record(command(LATEST, way, "hazards").args(["shares", "400"]));
        let hot = recorded.stacks(&["--lines", "--include", "^spin$"]);
        hot.assert_most(0.97, |frames| frames.windows(2).any(|pair| pair == inlined_calls()));
    }
}

#[test]
fn a_stripped_executable_is_named_from_its_debug_file() {
    let (binaries, symbols) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let executable = binaries.path().join("shop");
    let debug_file = symbols.path().join("any name.info");
    run(compile(LATEST, "exe", "hazards", &executable).arg("-S").arg(debug_file));
    let recorded = record(Command::new(executable).args(["shares", "400"]));
    assert!(recorded.stderr().contains("--debug-dir"), "{}", recorded.stderr());
    let unnamed = recorded.stacks(&[]);
    assert_eq!(unnamed.through(&["spin"]).weight(), 0);
    let heaviest = &unnamed.0.iter().max_by_key(|stack| stack.1).unwrap().0;
    unnamed.assert_most(0.8, |frames| frames.last() == heaviest.last());

    let folder = symbols.path().to_str().unwrap();
    let hot = recorded.stacks(&["--debug-dir", folder, "--lines", "--include", "^spin$"]);
    hot.assert_most(0.97, |frames| {
        frames[0].starts_with("main (")
            && has(frames, GAP)
            && frames.windows(2).any(|pair| pair == inlined_calls())
    });
}

#[test]
fn a_program_that_ends_before_the_collectors_first_round_has_names() {
    for way in [Way::Executable, Way::Snapshot] {
        let all = record(command(LATEST, way, "hazards").args(["shares", "30"])).stacks(&[]);
        assert!(all.through(&["main", GAP, "spin"]).weight() > 0, "{way:?}:\n{all}");
        all.assert_most(1.0, |frames| !has(frames, "[unloaded]"));
    }
}
