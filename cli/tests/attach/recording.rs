//! `record --pid`.

use std::fs;
use std::os::unix::process::CommandExt;

use stacktick_testkit::{run, text};

use crate::common::{Recorded, Stacks, agent};
use crate::host::{Host, Recording, assert_has, idle_native, java, refusal, signal, wait_until};

const COARSE: &str = "the wrong inlined method";

pub fn assert_spins(recorded: &Recorded, function: &str) {
    let stacks = recorded.stacks(&["--thread", "busy"]);
    stacks.assert_most(0.6, |frames| frames.iter().any(|frame| frame == function));
}

fn a_running_jvm_is_recorded_and_left_as_it_was(version: u32) {
    let host = Host::start(java(version, "Service busy"));
    for _ in 0..2 {
        let recorded = host.record(&[]);
        assert_spins(&recorded, "Service.spin");
        assert_has(&recorded.stderr(), &["until Ctrl-C", COARSE, "Saved profile.tick"]);
        assert_eq!(host.timers(), 0);
    }
    assert!(!fs::exists(format!("/tmp/.attach_pid{}", host.pid)).unwrap());
    host.assert_unharmed();
}

#[test]
fn a_running_jdk_8_is_recorded_and_left_as_it_was() {
    a_running_jvm_is_recorded_and_left_as_it_was(8);
}

#[test]
fn a_running_jdk_25_is_recorded_and_left_as_it_was() {
    a_running_jvm_is_recorded_and_left_as_it_was(25);
}

#[test]
fn a_jvm_with_the_idle_agent_needs_no_attaching_and_has_exact_lines() {
    let flags = format!("-XX:+DisableAttachMechanism -agentpath:{}=start=no", agent().display());
    let (folder, mut command) =
        (tempfile::tempdir().unwrap(), java(25, &format!("{flags} Service busy")));
    command.current_dir(&folder);
    let host = Host::start(command);
    assert_eq!(host.timers(), 0);
    let recorded = host.record(&[]);
    assert_spins(&recorded, "Service.spin");
    assert!(!recorded.stderr().contains(COARSE), "{}", recorded.stderr());
    host.assert_unharmed();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_duration_ends_the_recording() {
    let (host, folder) = (Host::start(idle_native("busy")), tempfile::tempdir().unwrap());
    let options = ["--delay", "100ms", "--duration", "500ms", "-i", "1ms", "-o", "short.tick"];
    run(host.record_command(&options).current_dir(&folder));
    let stacks = Stacks::of(&folder.path().join("short.tick"), &["--lines"]);
    stacks.assert_most(0.9, |frames| frames.iter().any(|it| it.starts_with("spin (service.c:")));
    assert_eq!(host.timers(), 0);
    host.assert_unharmed();
}

#[test]
fn a_running_process_can_be_recorded_in_rotation() {
    let (host, folder) = (Host::start(idle_native("busy")), tempfile::tempdir().unwrap());
    run(host.record_command(&["--rotate", "1s", "--duration", "1500ms"]).current_dir(&folder));
    let files: Vec<_> = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.len() >= 2, "{files:?}");
    let stacks = Stacks::of(&files[0], &files[1..]);
    assert!(stacks.through(&["spin"]).weight() > 0, "{stacks}");
    host.assert_unharmed();
}

#[test]
fn commands_that_attach_at_once_send_one_sigquit() {
    let host = Host::start(java(25, "Service"));
    let dump = |mut command| move || assert_has(&text(&run(&mut command).stdout), &["\"taker\""]);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(dump(host.stacks_command(&["--count"]))));
    });
    assert_eq!(host.threads_named("stacktick\n").len(), 1);
    host.assert_unharmed();
}

#[test]
fn the_timers_stop_when_record_is_killed() {
    let host = Host::start(idle_native("busy"));
    let mut recording = Recording::start(host.record_command(&[]));
    assert!(host.timers() > 0);
    let words = refusal(host.record_command(&[]).current_dir(&recording.folder));
    assert_has(&words, &["already being recorded", "wait for it to end"]);
    recording.process.0.kill().unwrap();
    wait_until("the timers have stopped", || host.timers() == 0);
    let left = Stacks::of(&recording.folder.path().join("profile.tick"), &[""; 0]);
    assert!(left.through(&["spin"]).weight() > 0, "{left}");
    assert_spins(&host.record(&[]), "spin");
    host.assert_unharmed();
}

#[test]
fn ctrl_c_at_a_terminal_saves_the_recording() {
    let host = Host::start(idle_native("busy"));
    let mut command = host.record_command(&[]);
    command.process_group(0);
    let recording = Recording::start(command);
    signal(recording.process.0.id().wrapping_neg(), libc::SIGINT);
    assert_spins(&recording.finish(), "spin");
    host.assert_unharmed();
}

#[test]
fn a_process_that_ends_leaves_its_recording() {
    for (command, function) in
        [(idle_native("busy"), "spin"), (java(25, "Service busy"), "Service.spin")]
    {
        let host = Host::start(command);
        let recording = Recording::start(host.record_command(&[]));
        host.assert_unharmed();
        let recorded = recording.finish();
        assert_has(&recorded.stderr(), &["has ended"]);
        assert_spins(&recorded, function);
    }
}

#[test]
fn a_jvm_whose_own_recording_is_over_can_be_recorded_again() {
    let folder = tempfile::tempdir().unwrap();
    let mut command =
        java(25, &format!("-agentpath:{}=duration=100ms Service busy", agent().display()));
    command.current_dir(&folder);
    let host = Host::start(command);
    wait_until("its recording is over", || host.threads_named("stacktick\n").is_empty());
    assert_spins(&host.record(&[]), "Service.spin");
    host.assert_unharmed();
}

/// The threads, the descriptors of the host and of the agent, and anonymous memory in KB.
fn holdings(host: &Host) -> ([usize; 3], u64) {
    let collector = host.threads_named("stacktick\n")[0];
    let counts = ["task", "fd", &format!("task/{collector}/fd")].map(|folder| host.count(folder));
    let status = host.proc_file("status");
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    (counts, memory.trim_end_matches("kB").trim().parse().unwrap())
}

/// `STACKTICK_ATTACHES=100` makes it longer.
#[test]
fn attaching_again_and_again_leaves_nothing_behind() {
    const WARM_UP: usize = 3;
    const NOISE_KB: u64 = 1024;
    let count = std::env::var("STACKTICK_ATTACHES").map_or(8, |count| count.parse().unwrap());
    let flags = "-XX:+UseSerialGC -Xmx32m -Xms32m -XX:+AlwaysPreTouch -XX:-UseDynamicNumberOfCompilerThreads";
    let host = Host::start(java(25, &format!("{flags} Service busy")));
    let attach = |_| {
        host.record(&["-i", "1ms"]);
        assert_has(&text(&run(&mut host.stacks_command(&["--count"])).stdout), &["\"busy\""]);
    };
    // The agent closes its end of the socket a moment after it has answered.
    let settled = || {
        wait_until("the agent is idle", || holdings(&host).0[2] == 2);
        holdings(&host)
    };
    (0..WARM_UP).for_each(attach);
    let before = settled();
    (0..count).for_each(attach);
    let after = settled();
    println!("threads, descriptors and KB: {before:?} before and {after:?} after {count} attaches");
    assert!(after.0 == before.0 && after.1 < before.1 + NOISE_KB, "{before:?} became {after:?}");
    assert_eq!(host.timers(), 0);
    host.assert_unharmed();
}
