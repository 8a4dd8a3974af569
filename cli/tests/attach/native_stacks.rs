//! `stacks` on a native program.

use stacktick_testkit::{run, text};

use crate::common::stacktick;
use crate::host::{Host, assert_has, frame, idle_native, list, names, native, refusal};

const WAITER: &str = "waiter*";

#[test]
fn frames_have_the_addresses_that_the_program_sees() {
    let host = Host::start(idle_native(""));
    host.await_sleep("waiter");
    let thread = host.thread(WAITER, &[]);
    let shown = names(&thread["frames"]).join(" ");
    assert_has(&shown, &["wait_for_ever inner middle outer"]);
    let [inner, middle] = ["inner", "middle"].map(|name| frame(&thread, name));
    let [returns, own] = ["return_address", "frame_address"].map(|it| inner[it].as_str().unwrap());
    assert_eq!(host.greeting, format!("return={returns}\nframe={own}\nready\n"));
    assert_eq!((&middle["pc"], &middle["stack_address"]), (&returns.into(), &own.into()));
    assert_eq!((&middle["inlined"], &thread["state"]), (&true.into(), &"sleeping".into()));

    let text = host.text(&[]);
    assert_has(&text, &["\"waiter\\u{1b}[2J\" tid=", "\tat middle (service.c:", "\tat main ("]);
    assert!(!text.contains("stacktick\"") && !text.contains("Left out"), "{text}");
    assert_eq!(host.timers(), 0);
    host.assert_unharmed();
}

#[test]
fn depths_count_from_the_top_or_from_the_bottom() {
    let host = Host::start(idle_native(""));
    host.await_sleep("waiter");
    let whole = host.thread(WAITER, &[]);
    let (all, tid) = (list(&whole["frames"]), whole["tid"].to_string());
    let count = all.len();
    for (options, expected) in [
        ("--start-depth 2", 2..count),
        ("--start-depth 1 --max-frames 2", 1..3),
        ("--start-depth -3", count - 3..count),
        ("--start-depth -3 --max-frames 1", count - 3..count - 2),
        ("--start-depth -1000", 0..count),
        ("--start-depth 1000", 0..0),
        ("--max-frames 0", 0..0),
    ] {
        host.await_sleep("waiter");
        let thread = host.thread(&tid, &options.split(' ').collect::<Vec<_>>());
        assert_eq!(list(&thread["frames"]), &all[expected], "{options}");
        assert_eq!(thread["frame_count"], count);
    }
    let counted = host.thread(&tid, &["--count"]);
    assert!(counted["frame_count"] == count && counted.get("frames").is_none(), "{counted}");
    let text = host.text(&["--thread", &tid, "--start-depth", "1", "--max-frames", "2"]);
    assert_has(&text, &["\t... 1 more frame\n", &format!("\t... {} more frames\n", count - 3)]);

    let words = refusal(&mut host.stacks_command(&["--thread", "nobody"]));
    assert_has(&words, &["no thread \"nobody\"", "--count"]);
    let output = run(&mut host.stacks_command(&["--thread", "1", "--thread", WAITER]));
    assert_has(&stacktick_testkit::text(&output.stderr), &["no thread \"1\""]);
}

#[test]
fn a_thread_that_cannot_answer_is_listed_with_the_cause_and_gets_no_stray_signal() {
    let host = Host::start(idle_native("awkward stuck busy"));
    host.await_sleep("sigwait");
    let dump = host.json(&[]);
    let thread = |name: &str| list(&dump["threads"]).iter().find(|it| it["name"] == name).unwrap();
    for (name, cause) in [("direct", "blocks"), ("stuck", "not answer")] {
        assert_has(thread(name)["error"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(
        [&thread("stuck")["state"], &thread("busy")["state"]],
        ["uninterruptible", "running"]
    );
    frame(thread("sigwait"), "await_signals");
    frame(thread("polite"), "block_politely");
    frame(thread("busy"), "spin");
    let text = host.text(&["--thread", "direct", "--thread", "stuck"]);
    assert_has(&text, &["No stack: it blocks signals", "Partial stack: it did not", "vfork"]);
    host.assert_unharmed();
}

#[test]
fn sleeping_threads_sleep_on() {
    let host = Host::start(idle_native("sleepy"));
    for _ in 0..3 {
        host.await_sleep("hidden");
        frame(&host.thread("hidden", &[]), "hide");
        host.await_sleep("sleepy");
        let dump = host.json(&["--thread", "sleepy"]);
        assert_eq!(list(&dump["threads"]).len(), 10, "{dump:#}");
        list(&dump["threads"]).iter().for_each(|thread| _ = frame(thread, "doze"));
    }
    host.assert_unharmed();
}

#[test]
fn a_command_that_is_being_recorded_can_be_dumped() {
    let (folder, service) = (tempfile::tempdir().unwrap(), native(""));
    let mut record = stacktick();
    record.current_dir(&folder).args(["record", "--"]).arg(service.get_program());
    let mut host = Host::start(record);
    host.pid = host.only_child();
    frame(&host.thread(WAITER, &[]), "outer");
    let again = host.record_command(&[]).current_dir(&folder).output().unwrap();
    assert_has(&text(&again.stderr), &["already being recorded, to ", "profile.tick"]);
    assert!(!folder.path().join("profile.tick.old").exists());
    host.assert_unharmed();
}
