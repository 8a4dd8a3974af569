//! Process trees, new images and new identities.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use stacktick_testkit::run;
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, stacktick};
use crate::programs::{built, case};
use crate::{
    EVERY_MS, assert_near, assert_says, assert_true_to_its_time, profiled, unharmed, whole,
};

const NOBODY: u32 = 65534;

profiled! { "processes.c":
    execl_and_execle_pass_on_arguments_masks_and_actions = "execl",
    sampling_goes_on_after_a_failed_exec = "failed_exec",
    a_thread_with_any_stack_may_start_a_program_with_any_environment = "tiny_spawner",
    a_host_may_enter_a_user_namespace = "user_namespace",
}

#[test]
fn a_pid_namespace_that_forbids_our_thread_is_reported() {
    assert_says(&unharmed("processes.c", "pid_namespace"), "could not start");
}

#[test]
fn a_handler_on_a_small_stack_may_exec_and_passes_on_its_own_mask() {
    for size in ["8192", "12288", "16384", "100000"] {
        let recorded = Recorded::new(EVERY_MS, case("processes.c", "exec_in_handler").arg(size));
        assert_eq!(recorded.stdout(), "ok\n", "{size}: {}", recorded.stderr());
        assert_true_to_its_time(&recorded, "burn");
    }
}

#[test]
fn a_host_keeps_its_lock_on_a_program_that_it_starts() {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("copy");
    run(Command::new("cp").arg(built("processes.c", &[])).arg(&copy));
    let recorded = Recorded::new(&[], case("processes.c", "locks_program").arg(copy));
    assert_eq!(recorded.stdout(), "ok\n".repeat(4), "{}", recorded.stderr());
}

#[test]
fn children_are_sampled_again_once_a_limit_is_lifted() {
    let command = format!("{} burn 400", built("processes.c", &[]).display());
    let recorded = Recorded::new(EVERY_MS, case("processes.c", "passing_limit").arg(command));
    assert_true_to_its_time(&recorded, "burn");
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

const WITHOUT_RELAY: &[&str] = &["--rotate", "1h"];

/// Only root can change its user.
fn as_root(name: &str) -> Recorded {
    assert!(is_root(), "this test changes user, so it must run as root");
    unharmed("processes.c", name)
}

#[test]
fn root_may_become_another_user_whose_children_are_followed_or_reported_missing() {
    let recorded = as_root("setuid");
    assert_true_to_its_time(&recorded, "burn");
    assert_eq!(recorded.profile().processes.rows().len(), 2);
    assert!(!recorded.stderr().contains("another user"), "{}", recorded.stderr());
    let rotated = Recorded::new(WITHOUT_RELAY, &case("processes.c", "setuid"));
    assert_says(&rotated, "as it runs as another user");
}

#[test]
fn root_may_keep_its_capabilities_as_another_user() {
    assert_true_to_its_time(&as_root("keeps_capabilities"), "burn");
}

#[test]
fn a_new_collector_keeps_the_recording_that_its_user_can_no_longer_open() {
    assert_true_to_its_time(&as_root("drops_capability"), "burn");
}

#[test]
fn a_child_may_drop_a_capability_before_its_idle_collector_runs() {
    let mut host = case("processes.c", "drops_capability_at_once");
    host.env("LD_PRELOAD", crate::common::agent()).env("STACKTICK", "start=no");
    assert_eq!(run(&mut host).stdout, b"ok\n");
}

#[test]
fn a_process_that_is_cut_off_from_the_recording_is_relayed_or_named() {
    assert_true_to_its_time(&as_root("setns_after_chroot"), "burn");
    let rotated = Recorded::new(WITHOUT_RELAY, &case("processes.c", "setns_after_chroot"));
    assert_says(&rotated, "can no longer reach the recording");
}

#[test]
fn a_pending_cancellation_is_left_for_the_host() {
    assert_true_to_its_time(&crate::unharmed("processes.c", "cancelled"), "burn");
}

#[test]
fn an_ordinary_user_gets_a_recording_that_nobody_else_can_read() {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    // Another process copies them, since a fork in this one would inherit them open for writing.
    run(Command::new("cp")
        .arg(stacktick().get_program())
        .arg(built("processes.c", &[]))
        .arg(folder.path()));
    let mut record = Command::new("sh");
    record.args(["-c", "umask 0; ./stacktick record -i 1ms ./processes burn"]);
    record.current_dir(&folder).env("XDG_CACHE_HOME", folder.path());
    if is_root() {
        record.uid(NOBODY).gid(NOBODY);
    }
    let recorded = Recorded { output: run(&mut record), folder };
    assert_true_to_its_time(&recorded, "burn");
    let file = recorded.path().metadata().unwrap();
    assert_eq!(file.mode() & 0o777, 0o600);
    assert_ne!(file.uid(), 0);
}

#[test]
fn make_gives_one_recording_whose_processes_can_be_selected() {
    let folder = TempDir::new().unwrap();
    let (burner, other) = (built("processes.c", &[]), built("own_malloc.c", &[]));
    let rules = format!(
        "all: a b c\na b:\n\t'{}' burn 300 | cat\nc:\n\tcd / && '{}' locked\n",
        burner.display(),
        other.display()
    );
    fs::write(folder.path().join("Makefile"), rules).unwrap();
    let recorded =
        Recorded::new(EVERY_MS, Command::new("make").args(["-sj3", "-C"]).arg(folder.path()));
    assert_eq!(recorded.stdout(), "ok\n".repeat(3));
    let profile = recorded.profile();
    let processes = profile.processes.rows();
    assert!(processes.iter().any(|process| process.name == "make"));
    let one = processes.iter().find(|process| process.name == "processes").unwrap().pid.to_string();
    for (selection, true_ms) in [("processes", 600.0), ("own_malloc", 400.0), (&one, 300.0)] {
        let selected = recorded.stacks(&["--process", selection]);
        assert_near(&whole(&selected, "burn"), true_ms, &selected);
    }
}

#[test]
fn a_shell_script_is_followed_through_subshells_pipes_and_jobs() {
    let script = r#"trap 'echo bye' EXIT; "$0" burn 200 & x=$("$0" burn 200); ("$0" burn 200) | cat; wait; echo "$x""#;
    for shell in ["sh", "bash"] {
        let recorded = Recorded::new(
            EVERY_MS,
            Command::new(shell).args(["-c", script]).arg(built("processes.c", &[])),
        );
        assert_eq!(recorded.stdout(), "ok\nok\nok\nbye\n");
        assert_true_to_its_time(&recorded, "burn");
    }
}

#[test]
fn the_death_of_record_leaves_the_host_running_and_the_profile_named() {
    let (folder, host) = (TempDir::new().unwrap(), case("processes.c", "around"));
    let mut record = stacktick();
    record.current_dir(&folder).args(["record", "-i", "1ms"]).arg(host.get_program());
    record.args(["around", "echo halfway; cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut record = record.spawn().unwrap();
    let (mut out, mut words) = (BufReader::new(record.stdout.take().unwrap()), String::new());
    out.read_line(&mut words).unwrap();
    record.kill().unwrap();
    record.wait().unwrap();
    out.read_to_string(&mut words).unwrap();
    assert_eq!(words, "halfway\nok\n");
    let all = Stacks::of(&folder.path().join("profile.tick"), &[""; 0]);
    assert_near(&whole(&all, "burn").through(&["main", "case_around"]), 400.0, &all);
}

#[test]
fn an_idle_process_hardly_wakes_and_is_written_as_soon_as_it_works() {
    // It starts no child, since that would wake the agent's thread too.
    let script = r#"exec 3<> <(:)
        wakes() { for task in /proc/$$/task/*; do while read -r name count; do
            [[ $name == voluntary* && $task != */$$ ]] && echo "$1=$count"; done <"$task/status"; done; }
        read -rt 1 -u 3; wakes before; read -rt 2.5 -u 3; wakes after
        until read -ra stat </proc/$$/stat; ((stat[13] + stat[14] >= 40)); do :; done; kill -9 $$"#;
    let recorded = Recorded::attempt(&[], Command::new("bash").args(["-c", script]));
    // A sample of the counting itself brings a few usual rounds. Without a doze there would be 31.
    assert!(
        recorded.reported("after") - recorded.reported("before") <= 15.0,
        "{}",
        recorded.stdout()
    );
    assert!(recorded.stacks(&[]).weight() >= 20, "{}", recorded.stderr());
}
