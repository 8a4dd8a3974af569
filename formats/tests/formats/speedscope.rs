use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use stacktick_formats::write_speedscope;
use stacktick_profile::query::Spelling;
use stacktick_testkit::{repository, run, tool};
use tempfile::TempDir;

use crate::shop::{self, AWKWARD};
use crate::{only, output, program, written};

#[test]
fn speedscope_shows_our_totals_for_each_thread() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("shop.speedscope.json");
    let profile = only("cpu", &shop::profile());
    fs::write(&file, written(|out| write_speedscope(&profile, Spelling::default(), out))).unwrap();

    run(&mut Command::new(repository().join("flamegraph/viewer/install")));
    let application = tool("speedscope-1.25.0/node_modules/speedscope/dist/release/index.html");
    let shown =
        output(Command::new("node").arg(program("speedscope.mjs")).arg(application).arg(file));
    let shown: Value = serde_json::from_str(&shown).unwrap();

    for (index, thread, row) in [
        (0, "main", json!(["600.00ms (92%)", "600.00ms (92%)", "skip"])),
        (0, "main", json!(["630.00ms (97%)", "0.00ns (<0.01%)", "main"])),
        (0, "main", json!(["30.00ms (4.6%)", "30.00ms (4.6%)", AWKWARD])),
        (0, "main", json!(["20.00ms (3.1%)", "20.00ms (3.1%)", "[lost]"])),
        (1, "worker 1", json!(["350.00ms (100%)", "250.00ms (71%)", "shop.Cart.total"])),
    ] {
        assert!(shown[index]["title"].as_str().unwrap().contains(thread), "{shown}");
        assert!(shown[index]["rows"].as_array().unwrap().contains(&row), "no {row} in {shown}");
    }
}
