use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use stacktick_formats::{Error, read, write_speedscope};
use stacktick_profile::Profile;
use stacktick_profile::query::Spelling;
use stacktick_testkit::{repository, run, tool};
use tempfile::TempDir;

use crate::shop::{self, AWKWARD};
use crate::{folded, leaf, measured, only, output, program, tally, written};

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

#[test]
fn our_own_file_comes_back_with_its_event_threads_and_time() {
    let profile = only("cpu", &shop::profile());
    let file = written(|out| write_speedscope(&profile, Spelling::default(), out));
    let back = read(&file[..]).unwrap();
    assert_eq!(measured(&back, |it| leaf(&back, it)), measured(&profile, |it| leaf(&profile, it)));
    assert_eq!(
        (&*back.events.rows()[0].name, &*back.threads.rows()[0].name),
        ("cpu", "main tid=40")
    );
    assert!(!tally(&back).is_counted(), "its stacks are sums of samples");
}

fn document(profile: Value) -> Result<Profile, Error> {
    let frames = json!([{"name": "main"}, {"name": "parse", "file": "a.py", "line": 7}]);
    read(format!("{:#}", json!({"shared": {"frames": frames}, "profiles": [profile]})).as_bytes())
}

#[test]
fn equal_weights_are_samples_at_that_interval() {
    let (samples, weights) = (json!([[0, 1], [0], [0, 1]]), [0.01; 3]);
    let profile = document(
        json!({"type": "sampled", "unit": "seconds", "samples": samples, "weights": weights}),
    )
    .unwrap();
    assert_eq!((profile.events.rows()[0].period, tally(&profile).samples), (10 * shop::MS, 3));
    assert_eq!(
        folded(&profile, Spelling { lines: true, ..Spelling::default() }),
        "main 1\nmain;parse (a.py:7) 2\n"
    );
}

#[test]
fn the_time_between_events_goes_to_the_open_stack_and_disorder_is_refused() {
    let evented = |steps: &[(&str, f64, u32)]| {
        let events = Vec::from_iter(
            steps.iter().map(|(kind, at, frame)| json!({"type": kind, "at": at, "frame": frame})),
        );
        document(
            json!({"type": "evented", "unit": "microseconds", "startValue": 10, "events": events}),
        )
    };
    let profile =
        evented(&[("O", 10.0, 0), ("O", 12.0, 1), ("C", 15.5, 1), ("C", 16.0, 0)]).unwrap();
    assert_eq!(folded(&profile, Spelling::default()), "main 2500\nmain;parse 3500\n");
    assert_eq!(profile.samples[1].time_ns, 2000);
    for (steps, problem) in [
        ([("O", 12.0, 0), ("C", 11.0, 0)], "out of order"),
        ([("O", 12.0, 0), ("C", 13.0, 1)], "not the innermost"),
        ([("O", 12.0, 0), ("O", 13.0, 2)], "a frame is missing"),
    ] {
        assert!(evented(&steps).unwrap_err().to_string().contains(problem), "{problem}");
    }
}
