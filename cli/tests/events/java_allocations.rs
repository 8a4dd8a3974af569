//! `-e alloc` and `--live` in a JVM, against the VM's own count of bytes.

use std::process::Command;

use stacktick_testkit::{Jdk, text};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, stacktick};
use crate::probed::{Running, assert_near, java};

/// Thousands of samples for each method, so that 10% is five standard errors or more.
const ALLOC: [&str; 4] = ["-e", "alloc", "--alloc-interval", "32KiB"];
const SIZES: [[&str; 2]; 3] =
    [["small", "Allocating$Point"], ["medium", "java.lang.String[]"], ["large", "byte[]"]];

#[test]
fn bytes_are_on_their_methods_and_classes() {
    for (version, walker) in [(11, "vm"), (17, "asgct"), (21, "vm"), (25, "vm")] {
        let options = [&ALLOC[..], &["--walker", walker]].concat();
        let run = Recorded::new(&options, &java(version, "Allocating sizes"));
        let stacks = run.stacks(&[]).through(&["Allocating.main"]);
        for [method, class] in SIZES {
            let function = format!("Allocating.{method}");
            assert_near(&stacks, [&function, class], run.reported(method));
            let own = stacks.through(&[&function]);
            own.assert_most(0.99, |frames| frames[frames.len() - 2] == function);
        }
    }
}

#[test]
fn live_has_the_leak_and_neither_garbage_nor_what_was_let_go() {
    for (version, collector) in [(11, "Parallel"), (21, "G1"), (25, "Z")] {
        let command = java(version, &format!("-XX:+Use{collector}GC -Xmx1g Allocating live"));
        let run = Recorded::new(&[&ALLOC[..], &["--live"]].concat(), &command);
        let live = run.stacks(&[]);
        assert_near(&live, ["Allocating.leak", "long[]"], run.reported("leak"));
        let is_dead =
            |frame: &String| ["Allocating.cache", "Allocating.medium"].contains(&&**frame);
        live.assert_most(0.99, |frames| !frames.iter().any(is_dead));
        let all = run.stacks(&["--event", "alloc"]);
        assert!(all.through(&["Allocating.medium"]).weight() > live.weight(), "{all}");
    }
}

#[test]
fn a_running_jvm_is_sampled_at_each_attach() {
    let folder = TempDir::new().unwrap();
    let mut jvm = Running::start(&mut java(25, "Allocating sizes on-request"));
    jvm.hear("ready");
    jvm.record(&["-e", "alloc", "--live"], &folder.path().join("first.tick")).interrupt();
    let file = folder.path().join("second.tick");
    let mut record = jvm.record(&ALLOC, &file);
    jvm.tell("\n");
    let bytes = SIZES.map(|[method, _]| jvm.hear(&format!("{method}=")).parse().unwrap());
    assert!(record.0.wait().unwrap().success());
    let stacks = Stacks::of(&file, &["--event", "alloc"]);
    for ([method, class], bytes) in SIZES.into_iter().zip(bytes) {
        assert_near(&stacks, [&format!("Allocating.{method}"), class], bytes);
    }
}

#[test]
fn jdk_8_is_sampled_at_each_new_buffer() {
    for collector in ["Parallel", "G1"] {
        let flags = format!("-XX:+Use{collector}GC -XX:-ResizeTLAB -XX:TLABSize=64k");
        let run = Recorded::new(
            &[&ALLOC[..], &["--live"]].concat(),
            &java(8, &format!("{flags} Allocating sizes")),
        );
        let stacks = run.stacks(&["--event", "alloc"]);
        for [method, class] in SIZES {
            assert_near(&stacks, [&format!("Allocating.{method}"), class], run.reported(method));
        }
        assert!(run.stderr().contains("survive only from JDK 11"), "{}", run.stderr());
    }
}

#[test]
fn every_format_has_the_same_bytes_and_the_jdk_reads_the_classes() {
    let run = Recorded::new(&[&ALLOC[..], &["--live"]].concat(), &java(25, "Allocating live"));
    for name in ["all.pb.gz", "all.jfr"] {
        let file = run.folder.path().join(name);
        for event in ["alloc", "live"].map(|event| ["--event", event]) {
            let mut report = stacktick();
            stacktick_testkit::run(
                report.arg("report").arg(run.path()).args(event).arg("-o").arg(&file),
            );
            let leaked = |stacks: Stacks| stacks.through(&["Allocating.leak"]).weight();
            assert_eq!(leaked(Stacks::of(&file, &event)), leaked(run.stacks(&event)), "{name}");
        }
    }
    let mut jfr = Command::new(Jdk::new(25).bin("jfr"));
    jfr.args(["print", "--stack-depth", "1", "--events", "profiler.LiveObject", "all.jfr"]);
    let printed = text(&stacktick_testkit::run(jfr.current_dir(&run.folder)).stdout);
    assert!(printed.contains("objectClass = long[]") && printed.contains("Allocating.leak()"));
}
