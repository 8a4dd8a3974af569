use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use stacktick_formats::write_jfr;
use stacktick_profile::{Event, Id, Profile, Unit};
use stacktick_testkit::Jdk;
use tempfile::TempDir;

use crate::shop::{self, AWKWARD, MS};
use crate::{converted, only, output, totals, written};

fn saved(profile: &Profile) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("shop.jfr");
    fs::write(&file, written(|out| write_jfr(profile, out))).unwrap();
    (folder, file)
}

fn jfr(version: u32) -> Command {
    let mut jfr = Command::new(Jdk::new(version).bin("jfr"));
    jfr.env("LC_ALL", "C.UTF-8").env("TZ", "UTC");
    jfr
}

#[test]
fn jfr_print_finds_our_totals_threads_times_and_classes() {
    let (_folder, file) = saved(&shop::profile());
    for version in [11, 17, 21, 25] {
        let json = output(jfr(version).args(["print", "--json"]).arg(&file));
        let json: Value = serde_json::from_str(&json).unwrap();
        let of = |kind: &str| -> Vec<&Value> {
            let events = json["recording"]["events"].as_array().unwrap().iter();
            events.filter(|event| event["type"] == kind).map(|event| &event["values"]).collect()
        };
        let cpu = of("jdk.ExecutionSample");
        let count_by =
            |path| totals(cpu.iter().map(|e| (e.pointer(path).unwrap().as_str().unwrap(), 1)));
        let own = [("skip", 60), ("total", 25), ("hashCode", 10), (AWKWARD, 3), ("[lost]", 2)];
        assert_eq!(count_by("/stackTrace/frames/0/method/name"), totals(own), "JDK {version}");
        assert_eq!(count_by("/sampledThread/javaName"), totals([("main", 65), ("worker 1", 35)]));
        assert_eq!(cpu[0]["startTime"], "2023-11-14T22:13:20.100Z");

        assert_eq!(of("profiler.WallClockSample")[0]["samples"], 7);
        assert_eq!(of("jdk.JavaMonitorEnter")[0]["duration"], "PT0.003S");
        let allocations = of("jdk.ObjectAllocationSample").into_iter().map(|event| {
            (event["objectClass"]["name"].as_str().unwrap(), event["weight"].as_u64().unwrap())
        });
        assert_eq!(totals(allocations), totals([("[B", 4096), ("[[Ljava/lang/String;", 512)]));
    }
}

#[test]
fn the_jdks_text_and_views_show_our_methods() {
    let (_folder, file) = saved(&shop::profile());
    for version in [11, 25] {
        let text = output(jfr(version).arg("print").arg(&file));
        for expected in ["shop.Cart.total() line: 31", "objectClass = byte[]", "duration = 3.0"] {
            let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(squeezed.contains(expected), "no `{expected}` from JDK {version}:\n{text}");
        }
    }
    let view = output(jfr(25).args(["view", "hot-methods"]).arg(&file));
    let row = view.lines().find(|line| line.starts_with("shop.Cart.total()"));
    assert!(row.is_some_and(|row| row.ends_with(" 25.00%")), "{view}");
}

#[test]
fn async_profilers_converter_finds_our_totals() {
    let (_folder, file) = saved(&shop::profile());
    let awkward = format!("main;{AWKWARD}");
    let cpu = totals([
        ("main;parse;skip", 60),
        ("main;shop.Cart.total", 25),
        ("main;shop.Cart.total;java.lang.Object.hashCode", 10),
        (&awkward, 3),
        ("[lost]", 2),
    ]);
    assert_eq!(converted(&file, &["--cpu"]), cpu);
    assert_eq!(converted(&file, &["--wall"]), totals([("main;shop.Cart.total", 7)]));
    let classes = [("byte[]", 4096), ("java.lang.String[][]", 512)];
    let below = |(class, total)| (format!("main;shop.Cart.total;{class}"), total);
    assert_eq!(converted(&file, &["--alloc", "--total"]), totals(classes.map(below)));
    assert_eq!(converted(&file, &["--lock", "--total"]), totals([below(("shop.Cart", 3 * MS))]));

    for (event, expected) in [("cpu", cpu), ("wall", totals([("main;shop.Cart.total", 7)]))] {
        let (_folder, file) = saved(&only(event, &shop::profile()));
        assert_eq!(converted(&file, &[]), expected, "{event} alone");
        assert_eq!(converted(&file, &[&format!("--{event}")]), expected, "--{event} alone");
    }
}

#[test]
fn what_jfr_cannot_hold_is_refused_before_anything_is_written() {
    let mut crowded = shop::profile();
    crowded.events.push(Event { name: "alloc-tlab".into(), unit: Unit::Bytes, period: 1 });
    let mut heavy = shop::profile();
    heavy.samples[0].weight = u64::MAX;
    for (profile, cure) in [(crowded, "choose one with --event"), (heavy, "write pprof")] {
        let mut out = Vec::new();
        let error = write_jfr(&profile, &mut out).unwrap_err();
        assert_eq!((error.kind(), out.len()), (ErrorKind::InvalidInput, 0));
        assert!(error.to_string().ends_with(cure), "{error}");
    }
}

#[test]
fn a_parked_thread_is_not_written_as_blocked_on_a_monitor() {
    let mut profile = only("lock", &shop::profile());
    profile.events[Id::from_index(0)].name = "park".into();
    let (_folder, file) = saved(&profile);
    let text = output(jfr(21).arg("print").arg(&file));
    assert!(
        text.contains("jdk.ThreadPark {") && text.contains("parkedClass = shop.Cart"),
        "{text}"
    );
}
