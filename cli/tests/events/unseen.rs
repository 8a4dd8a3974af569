//! What an event cannot see is said, and what it says of itself is true.

use std::fs;
use std::process::Command;

use stacktick_testkit::{Jdk, run, text, workload};
use tempfile::TempDir;

use crate::common::{Recorded, stacktick};
use crate::probed::built;
use crate::programs::case;

fn unseen(argument: &str) -> Command {
    let mut java = Command::new(Jdk::new(25).bin("java"));
    java.arg(workload("events/Unseen.java")).arg(argument);
    java
}

fn report(recorded: &Recorded, event: &str) -> String {
    let output =
        stacktick().arg("report").arg(recorded.path()).args(["-e", event]).output().unwrap();
    text(&output.stdout) + &text(&output.stderr)
}

#[test]
fn virtual_threads_that_the_jdk_does_not_track_are_said_to_be_unseen() {
    let mut java = unseen("virtual");
    java.env("JAVA_TOOL_OPTIONS", "-Djdk.trackAllThreads=false");
    let recorded = Recorded::new(&["-e", "cpu,lock,wall"], &java);
    for (event, misses) in [("cpu", false), ("lock", true), ("wall", true)] {
        let said = report(&recorded, event);
        assert_eq!(said.contains("only while they have a carrier"), misses, "{said}");
    }
}

#[test]
fn memory_that_no_sample_shows_is_owned_up_to() {
    for (program, place) in
        [(unseen("direct"), "outside the Java heap"), (case("burner.c", "mapped"), "from mmap")]
    {
        let recorded = Recorded::new(&["-e", "alloc"], &program);
        let said = recorded.stderr() + &report(&recorded, "alloc");
        assert!(
            said.contains(place)
                && said.contains("add --live")
                && !said.contains("--alloc-interval"),
            "{said}"
        );
    }
}

#[test]
fn an_empty_event_is_explained_in_its_own_terms() {
    // At the usual interval, one run in a hundred samples the buffer of its output.
    let options = ["-e", "cpu,lock,alloc", "--live", "--alloc-interval", "1GiB"];
    let recorded = Recorded::new(&options, case("burner.c", "burn").arg("100"));
    assert!(report(&recorded, "lock").contains("no thread was seen to wait"));
    let said = report(&recorded, "live");
    assert!(
        said.contains("the event live has no samples") && !said.contains("collection"),
        "{said}"
    );
}

#[test]
fn all_the_time_of_five_thousand_threads_is_there_or_counted_as_lost() {
    let recorded = Recorded::new(&["-e", "wall"], &case("burner.c", "sleepers"));
    let ratio = recorded.stacks(&[]).weight() as f64 * 10.0 / recorded.reported("lifetimes_ms");
    println!("{ratio:.4}\n{}", recorded.stderr());
    assert!((0.985..1.05).contains(&ratio), "{ratio}\n{}", recorded.stderr());
}

#[test]
fn the_child_of_a_fork_does_not_patch_its_imports_again() {
    let recorded = Recorded::new(&["-e", "cpu,alloc", "-i", "1ms"], &case("burner.c", "forks"));
    let is_patching =
        |frames: &[String]| frames.iter().any(|frame| frame.contains("probed_imports"));
    recorded.stacks(&[]).assert_most(0.99, |frames| !is_patching(frames));
}

#[test]
fn nothing_of_ours_reaches_a_class_archive() {
    let folder = TempDir::new().unwrap();
    let jar = folder.path().join("app.jar").display().to_string();
    run(Command::new(Jdk::new(8).bin("jar"))
        .args(["cf", &jar, "-C"])
        .arg(built(""))
        .arg("Nothing.class"));
    for (version, write, read) in [
        (25, "-XX:AOTCacheOutput=", "-XX:AOTMode=on -XX:AOTCache="),
        (21, "-XX:ArchiveClassesAtExit=", "-Xshare:on -XX:SharedArchiveFile="),
        (25, "-Xshare:dump -XX:SharedArchiveFile=", "-Xshare:on -XX:SharedArchiveFile="),
    ] {
        let archive = folder.path().join(format!("{}.jsa", write.len()));
        let java = |flags: &str| {
            let mut java = Command::new(Jdk::new(version).bin("java"));
            java.args(format!("{flags}{}", archive.display()).split(' '))
                .args(["-cp", &jar, "Nothing"]);
            java
        };
        let recorded = Recorded::new(
            &["-e", "cpu,wall,alloc,lock", "--live", "--trace", "Nothing.main"],
            &java(write),
        );
        let said = recorded.stdout() + &recorded.stderr();
        assert!(!said.contains("Re-registering") && !said.contains("hides them"), "{said}");
        assert_eq!(text(&run(&mut java(read)).stdout), "ok\n");
        let bytes = fs::read(&archive).unwrap();
        assert!(!text(&bytes).contains("stacktick-java"), "{write}");
        let mut listing = java(&format!("-XX:+PrintSharedArchiveAndExit {read}"));
        let classes = text(&run(&mut listing).stdout);
        assert!(classes.contains("java.lang.String") && !classes.contains("Stacktick"), "{write}");
    }
}
