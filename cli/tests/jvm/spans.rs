//! Traced methods, labels' stretches, and the slowest of them.

use std::collections::BTreeMap;

use stacktick_testkit::{is_emulated, run, text};

use crate::common::Recorded;
use crate::{java, on_jdks};

fn counts(run: &Recorded) -> BTreeMap<String, f64> {
    let (timeline, mut counts) = (run.profile().timeline, BTreeMap::new());
    for span in &timeline.spans {
        *counts.entry(timeline.span_names[span.name].to_string()).or_default() +=
            f64::from(span.weight);
    }
    counts
}

on_jdks!(each_call_is_a_span_and_does_what_it_did);
fn each_call_is_a_span_and_does_what_it_did(version: u32) {
    let patterns = [
        "--trace",
        "Traced.Shapes.*",
        "--trace",
        "Defaults.byDefault",
        "--trace",
        "Traced.tota",
        "--trace",
        "Absent.m",
    ];
    let expected = text(&run(&mut java(version, "Traced shapes")).stdout);
    for flags in [
        // JDK 8's launcher fails the check by itself, and JDK 11's does if SIGINT is ignored.
        if version == 8 { "" } else { "-Xrs -Xcheck:jni" },
        "-Xcomp -XX:-TieredCompilation -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Traced*::*",
    ] {
        let recorded = Recorded::new(&patterns, &java(version, &format!("{flags} Traced shapes")));
        assert_eq!(recorded.stdout(), expected);
        let counts = counts(&recorded);
        let is_right = |(name, &count): (&String, &f64)| {
            count == if name.contains("lambda") { 99.0 } else { 100.0 }
        };
        assert!(
            counts.len() == 9 && counts.iter().all(is_right),
            "{counts:?}\n{}",
            recorded.stderr()
        );
        for said in [
            "Traced.tota matched no method: the class declares no",
            "Absent.m matched no method: the JVM has loaded no",
        ] {
            assert!(recorded.stderr().contains(said), "{}", recorded.stderr());
        }
    }
}

#[test]
fn the_jdks_own_classes_can_be_traced_wholesale() {
    for version in [8, 25] {
        let options =
            ["--trace", "java.util.regex.*.*", "--trace", "com.sun.tools.javac.parser.*.*"];
        let folder = tempfile::TempDir::new().unwrap();
        let mut javac =
            std::process::Command::new(stacktick_testkit::Jdk::new(version).bin("javac"));
        javac
            .arg("-J-Xverify:all")
            .arg("-d")
            .arg(folder.path())
            .arg(stacktick_testkit::workload("jvm/Traced.java"));
        let recorded = Recorded::new(&options, &javac);
        assert!(!recorded.stderr().contains("not traced"), "{}", recorded.stderr());
        assert!(counts(&recorded).len() > 100);
        assert_eq!(
            std::fs::read(folder.path().join("Traced$Shapes.class")).unwrap()[..2],
            [0xca, 0xfe]
        );
    }
}

#[test]
fn millions_of_calls_are_thinned_and_still_counted() {
    let run = Recorded::new(&["--trace", "Traced.tiny"], &java(25, "Traced hot 2000"));
    let ratio = counts(&run)["Traced.tiny"] / run.reported("calls");
    assert!(run.reported("calls") > 2e6 && (0.7..1.3).contains(&ratio), "{ratio}");
    assert!(
        run.profile().timeline.spans.len() < 25_000 && run.stderr().contains("thinned"),
        "{}",
        run.stderr()
    );
}

on_jdks!(a_cause_in_one_request_of_a_hundred_leads_the_slowest: jdk_25 = 25; others jdk_21 = 21, jdk_27 = 27);
fn a_cause_in_one_request_of_a_hundred_leads_the_slowest(version: u32) {
    for kind in ["platform", "virtual"] {
        let options = ["-e", "cpu,wall", "--trace", "Requests.handle"];
        let run = Recorded::new(&options, &java(version, &format!("Requests {kind} 2500")));
        let (counts, requests) = (counts(&run), run.reported("requests"));
        assert_eq!(
            [counts["Requests.handle"], counts["route=/cart"] + counts["route=/pay"]],
            [requests; 2]
        );
        let json: serde_json::Value =
            serde_json::from_str(&run.report(&["--format", "json"])).unwrap();
        assert_eq!(json["spans"].as_array().unwrap().len() as f64, 2.0 * requests);
        assert_eq!(json["spans"][0]["virtual"], kind == "virtual");
        assert_eq!(
            json["processes"][0]["architecture"],
            if is_emulated() { "aarch64" } else { std::env::consts::ARCH }
        );
        let report = run.report(&["--slowest", "1%"]);
        let first = report.lines().skip_while(|line| !line.ends_with("Where")).nth(1).unwrap();
        assert!(first.ends_with("Requests.audit  sleep"), "{report}");
        let audits = (requests / 100.0).floor() * 15.0;
        let long = run.stacks(&["--longer-than", "150ms"]);
        assert!(
            (0.8..1.3).contains(&(long.through(&["Requests.audit"]).weight() as f64 / audits)),
            "{long}"
        );
        long.assert_most(0.98, |frames| frames.contains(&"Requests.handle".into()));
        run.stacks(&["--span", "route=/pay"])
            .assert_most(0.95, |frames| frames.contains(&"Requests.pay".into()));
    }
}
