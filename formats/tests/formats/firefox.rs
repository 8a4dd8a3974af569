//! Our output in the Firefox Profiler's own command, which runs the code of its page.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stacktick_formats::write_firefox;
use stacktick_profile::Profile;
use stacktick_profile::query::Spelling;
use stacktick_testkit::{text, tool};
use tempfile::TempDir;

use crate::shop::{self, AWKWARD};
use crate::{only, written};

/// The busiest thread's name, what its weights are, and each function's self and total weight.
fn shown(profile: &Profile) -> Value {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("shop.json");
    fs::write(&file, written(|out| write_firefox(profile, Spelling::default(), out))).unwrap();
    let command = || {
        let mut command = Command::new(tool(
            "@firefox-devtools/profiler-cli-0.10.0/node_modules/.bin/profiler-cli",
        ));
        command
            .env("PROFILER_CLI_SESSION_DIR", folder.path())
            .env("PROFILER_CLI_NO_SYMBOLICATE", "1");
        command
    };
    // `load` would start this daemon too, but gives it only half a second.
    let mut daemon =
        command().arg("--daemon").arg(&file).args(["--session", "test"]).spawn().unwrap();
    let ask =
        || command().args(["thread", "functions", "--json", "--session", "test"]).output().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    let mut may_wait = || Instant::now() < deadline && daemon.try_wait().unwrap().is_none();
    // A question that comes before the daemon's last file deletes the session's others.
    while !folder.path().join("current.txt").exists() && may_wait() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut answer = ask();
    while !answer.status.success() && may_wait() {
        answer = ask();
    }
    let _ = daemon.kill();
    daemon.wait().unwrap();
    assert!(answer.status.success(), "{answer:?}");
    let answer: Value = serde_json::from_str(&text(&answer.stdout)).unwrap();
    let row = |it: &Value| {
        (it["name"].as_str().unwrap().to_owned(), json!([it["selfSamples"], it["totalSamples"]]))
    };
    let functions =
        serde_json::Map::from_iter(answer["functions"].as_array().unwrap().iter().map(row));
    json!([answer["context"]["selectedThreads"][0]["name"], answer["weightType"], functions])
}

#[test]
fn the_firefox_profiler_shows_our_totals_in_each_events_unit() {
    let functions = json!({"skip": [60, 60], "parse": [0, 60], "main": [0, 63], AWKWARD: [3, 3], "[lost]": [2, 2]});
    assert_eq!(shown(&only("cpu", &shop::profile())), json!(["shop", "samples", functions]));

    let mut alloc = only("alloc", &shop::profile());
    alloc.samples[0].weight = 5 << 30;
    let bytes = (5u64 << 30) + 512;
    let functions = json!({"shop.Cart.total": [bytes, bytes], "main": [0, bytes]});
    assert_eq!(shown(&alloc), json!(["worker 1", "bytes", functions]));

    // Each of these waits is too short for the format's whole milliseconds.
    let mut lock = only("lock", &shop::profile());
    lock.samples = vec![stacktick_profile::Sample { weight: 250_000, ..lock.samples[0] }; 40];
    let functions = json!({"shop.Cart.total": [10, 10], "main": [0, 10]});
    assert_eq!(shown(&lock), json!(["worker 1", "tracing-ms", functions]));
}
