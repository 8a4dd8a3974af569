//! `-e alloc` and `--live` in native programs, against the sizes in their source.

use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, agent, stacktick};
use crate::probed::{MB, Running, assert_near, built, native};

/// Thousands of samples for each function, so that 10% is five standard errors or more.
const ALLOC: [&str; 4] = ["-e", "alloc", "--alloc-interval", "32KiB"];
const LIVE: [&str; 5] = ["-e", "alloc", "--alloc-interval", "32 kib", "--live"];

#[test]
fn bytes_are_on_their_functions_however_the_program_is_linked() {
    for program in ["heap", "heap-sealed", "heap-fixed"] {
        let stacks = Recorded::new(&ALLOC, &native(&format!("{program} sizes"))).stacks(&[]);
        for ends in [
            ["small", "malloc"],
            ["zeroed", "calloc"],
            ["large", "posix_memalign"],
            ["copies", "malloc"],
        ] {
            assert_near(&stacks, ends, 200.0 * MB);
        }
        let small = stacks.through(&["small"]);
        small.assert_most(1.0, |frames| {
            frames.ends_with(&["main", "small", "malloc"].map(String::from))
        });
    }
}

#[track_caller]
fn assert_only_the_leak(live: &Stacks) {
    assert_near(live, ["leak", "realloc"], 100.0 * MB);
    live.assert_most(0.99, |frames| frames.last().unwrap() == "realloc");
}

#[test]
fn live_is_right_after_sigkill() {
    for program in ["heap", "heap-fixed"] {
        let run = Recorded::attempt(&LIVE, &native(&format!("{program} killed 500")));
        assert_eq!(run.output.status.code(), Some(137));
        assert_only_the_leak(&run.stacks(&[]));
        assert_near(&run.stacks(&["--event", "alloc"]), ["cache", "malloc"], 50.0 * MB);
    }
}

#[test]
fn each_rotated_file_has_all_that_is_live_and_together_they_have_it_once() {
    let options = [&LIVE[..], &["--rotate", "1s"]].concat();
    let run = Recorded::attempt(&options, &native("heap killed 2200"));
    let files = run.folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.filter(|file| *file != run.path()).collect();
    files.sort();
    assert!(files.len() >= 2, "{files:?}");
    let (last, earlier) = files.split_last().unwrap();
    assert_near(&Stacks::of(&files[1], &["--event", "live"]), ["leak", "realloc"], 100.0 * MB);
    assert_only_the_leak(&Stacks::of(last, earlier));
}

#[test]
fn a_library_that_is_loaded_later_is_sampled() {
    let mut command = native("heap plugin");
    let stacks = Recorded::new(&ALLOC, command.arg(built("heap_plugin.so"))).stacks(&[]);
    assert_near(&stacks, ["main", "malloc"], 200.0 * MB);
}

#[test]
fn another_allocator_keeps_its_blocks_and_is_counted_once() {
    let with_allocator = |mut command: Command| {
        Recorded::attempt(&LIVE, command.env("LD_PRELOAD", built("allocator.so")))
    };
    let run = with_allocator(native("heap killed 500"));
    assert_only_the_leak(&run.stacks(&[]));
    let all = run.stacks(&["--event", "alloc"]);
    assert_near(&all, ["zeroed", "calloc"], all.through(&["zeroed"]).weight() as f64);

    let plugin = format!("heap plugin {}", built("heap_plugin.so").display());
    let all = with_allocator(native(&plugin)).stacks(&["--event", "alloc"]);
    assert_near(&all, ["main", "operator new[]"], 200.0 * MB);
    let deep = with_allocator(native(&format!("{plugin} deep")));
    assert!(deep.output.status.success(), "{}", deep.stderr());
}

#[test]
fn a_program_with_its_own_malloc_is_unharmed_and_says_what_is_missed() {
    let options = ["-e", "alloc,lock,cpu", "--live", "--alloc-interval", "1k"];
    let run = Recorded::new(&options, &crate::programs::case("own_malloc.c", "forks_while_locked"));
    assert!(run.stderr().contains("its own malloc"), "{}", run.stderr());
}

#[test]
fn awkward_hosts_are_unharmed_by_every_probe() {
    let options = ["-e", "alloc,lock,cpu", "--live", "--alloc-interval", "4k"];
    for name in ["dlopen_churn", "malloc_storm", "tiny_stack", "fibers"] {
        let run = Recorded::new(&options, &crate::programs::case("hosts.c", name));
        assert_eq!(run.stdout(), "ok\n", "{name}: {}", run.stderr());
    }
}

#[test]
fn probes_are_in_place_only_while_they_are_wanted() {
    let folder = TempDir::new().unwrap();
    let mut host = Running::start(
        native("heap probed").env("LD_PRELOAD", agent()).env("STACKTICK", "start=no"),
    );
    let ask = |host: &mut Running, letter| {
        host.tell(letter);
        host.hear("")
    };
    assert_eq!(ask(&mut host, "?"), "plain");
    for name in ["first", "second"] {
        let file = folder.path().join(name);
        let record = host.record(&LIVE, &file);
        assert_eq!(ask(&mut host, "l"), "probed");
        record.interrupt();
        assert_eq!(ask(&mut host, "?"), "plain");
        assert_only_the_leak(&Stacks::of(&file, &["--event", "live"]));
    }
    let exports = text(&run(Command::new("nm").args(["-D", "--defined-only"]).arg(agent())).stdout);
    let exports = exports.replace("stacktick_allocator_v1", "");
    assert!(!exports.contains("alloc") && !exports.contains("mutex"), "{exports}");
}

#[test]
fn options_that_make_no_sense_name_their_cure() {
    for (options, cure) in [
        ("-e live", "-e alloc --live"),
        ("--live", "add the event alloc"),
        ("-e cpu --alloc-interval 1m", "add the event alloc"),
        ("-e alloc --alloc-interval 10ms", "give a size"),
        ("-e alloc --alloc-interval 3", "give a size"),
    ] {
        let mut record = stacktick();
        let output = record.arg("record").args(options.split(' ')).args(["--", "true"]).output();
        let said = text(&output.unwrap().stderr);
        assert!(said.contains(cure), "{options}: {said}");
    }
}
