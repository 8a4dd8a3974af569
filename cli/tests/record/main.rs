//! `record`, the agent by itself, `agent-path` and `doctor`, on native programs.

mod bare;
mod blame;
mod command;
#[path = "../common/mod.rs"]
mod common;
mod installation;
mod names;
mod outputs;
#[path = "../hosts/programs.rs"]
mod programs;
mod shares;
mod stacks;
mod system_jdk;

use std::process::Output;

use stacktick_testkit::text;

const EVERY_MS: &[&str] = &["--interval", "1ms"];

#[track_caller]
fn assert_ends(output: &Output, status: i32, words: &str) {
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{said}");
    assert!(said.contains(words), "no {words:?} in:\n{said}");
}
