//! Processes by name, several in one recording, and recordings in the background.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::{Stacks, stacktick};
use crate::host::{Host, Recording, assert_has, open_folder, refusal, signal, wait_until};
use crate::unprepared::{PROGRAM, start};

/// A copy under a name that no other process has.
fn namesake(folder: &TempDir, letter: char) -> (PathBuf, String) {
    let name = format!("{letter}Name{}", std::process::id());
    run(Command::new("install").arg(&*PROGRAM).arg(folder.path().join(&name)));
    (folder.path().join(&name), name)
}

fn record(words: &[&str]) -> Command {
    let mut command = stacktick();
    command.arg("record").args(words);
    command
}

fn await_samples(pid: &str) {
    wait_until("it has samples", || {
        let said = text(&run(stacktick().args(["status", pid])).stdout);
        let count = said.rsplit(", ").next().unwrap().split(' ').next().unwrap();
        count.replace(',', "").parse::<u32>().unwrap() >= 10
    });
}

#[test]
fn a_name_stands_for_its_one_process_and_lists_several() {
    let folder = open_folder();
    let (program, name) = namesake(&folder, 'a');
    assert_has(&refusal(&mut record(&["--pid", &name])), &["no process is called", &name]);
    assert_has(&refusal(&mut record(&["--pid", " "])), &["is empty"]);
    let first = start(&program, "compute");
    let typed = format!(" {} ", name.to_uppercase());
    assert_has(&text(&run(stacktick().args(["stacks", &typed])).stdout), &["work_for_good"]);
    run(stacktick().arg("stacks").arg(&program));
    let second = start(&program, "compute");
    let pids = [first.pid, second.pid].map(|pid| pid.to_string());
    let words = refusal(&mut record(&["--pid", &name]));
    assert_has(&words, &["2 processes are called", &pids[0], &pids[1]]);
    let mut recording = Recording::start(record(&["--pid", &pids[0], "--pid", &pids[1]]));
    recording.await_more_samples(60);
    let recorded = recording.interrupt();
    for pid in &pids {
        assert!(recorded.stacks(&["--process", pid]).through(&["compute"]).weight() > 0);
    }
    for host in [first, second] {
        host.assert_ends_well();
    }
}

#[test]
fn children_are_followed_whatever_their_user_age_and_environment() {
    let folder = open_folder();
    let (program, name) = namesake(&folder, 'b');
    let host = start(&program, "master");
    let mut recording = Recording::start(record(&["--pid", &name, "--children"]));
    recording.await_more_samples(200);
    let recorded = recording.interrupt();
    let stacks = recorded.stacks(&[]);
    // The first has another user. The others end with a failure if they see our variables.
    for function in ["work_for_good", "work_as_child"] {
        assert!(stacks.through(&[function]).weight() > 0, "no {function} in {stacks}");
    }
    let profile = recorded.profile();
    assert!(profile.processes.rows().iter().any(|it| it.command == ["helper", "child"]));
    assert_eq!(fs::metadata(recorded.path()).unwrap().mode() & 0o077, 0);
    host.assert_ends_well();
}

#[test]
fn a_worker_that_was_forked_meanwhile_stops_when_record_is_killed() {
    let mut host = start(&PROGRAM, "late");
    let mut recording = Recording::start(host.record_command(&["--children", "-e", "cpu,wall"]));
    host.tell("");
    wait_until("it has forked", || {
        !host.proc_file(&format!("task/{}/children", host.pid)).is_empty()
    });
    let timers = format!("/proc/{}/timers", host.only_child());
    let is_sampled = || !fs::read(&timers).unwrap().is_empty();
    wait_until("the worker is sampled", is_sampled);
    recording.process.0.kill().unwrap();
    wait_until("its timers have stopped", || !is_sampled());
    host.assert_ends_well();
}

#[test]
fn a_worker_that_changes_its_user_lets_go_of_the_recording() {
    let folder = open_folder();
    let mut command = record(&["--"]);
    command.arg(&*PROGRAM).arg("master").current_dir(&folder);
    let host = Host::start(command);
    let master = host.only_child();
    let children = fs::read_to_string(format!("/proc/{master}/task/{master}/children")).unwrap();
    let worker = children.split(' ').next().unwrap();
    let status = || fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
    wait_until("it has changed its user", || status().contains("Uid:\t65534"));
    let held = text(
        &Command::new("sh")
            .args(["-c", &format!("ls -l /proc/{worker}/task/*/fd")])
            .output()
            .unwrap()
            .stdout,
    );
    assert!(held.contains("socket:") && !held.contains("profile.tick"), "{held}");
    await_samples(&master.to_string());
    host.assert_ends_well();
    let stacks = Stacks::of(&folder.path().join("profile.tick"), &[""; 0]);
    assert!(stacks.through(&["work_for_good"]).weight() > 0, "{stacks}");
}

#[test]
fn a_detached_recording_is_found_by_status_and_saved_by_stop() {
    let (host, folder) = (start(&PROGRAM, "compute"), open_folder());
    let pid = host.pid.to_string();
    let status = || stacktick().args(["status", &pid]).output().unwrap();
    assert_eq!(status().status.code(), Some(1));
    assert_has(&refusal(stacktick().args(["stop", &pid])), &["is not being recorded"]);
    run(host.record_command(&["--detach", "-o", "app-%p-%t.tick"]).current_dir(&folder));
    await_samples(&pid);
    assert_has(&text(&run(stacktick().args(["stop", &pid])).stderr), &["compute", "Saved"]);
    assert_eq!((status().status.code(), host.timers()), (Some(1), 0));
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap();
    let name = file.file_name().into_string().unwrap();
    assert!(name.starts_with(&format!("app-{pid}-2")) && !name.contains('%'), "{name}");
    let stacks = Stacks::of(&file.path(), &["--lines"]);
    stacks.assert_most(0.8, |it| it.iter().any(|it| it.starts_with("compute (unprepared.c:")));
    host.assert_ends_well();
}

#[test]
fn a_detached_command_prints_its_pid_and_runs_on_after_stop() {
    let folder = open_folder();
    let mut command = record(&["--detach", "-o", "%p.tick", "--", "sh", "-c"]);
    command.arg("i=0; while [ $i -lt 50000000 ]; do i=$((i+1)); done").current_dir(&folder);
    let pid = text(&run(&mut command).stdout).trim().to_owned();
    await_samples(&pid);
    run(stacktick().args(["stop", &pid]));
    signal(pid.parse().unwrap(), libc::SIGKILL);
    assert!(Stacks::of(&folder.path().join(format!("{pid}.tick")), &[""; 0]).weight() > 0);
}

#[test]
fn a_command_can_be_recorded_again_after_a_stop_or_the_end_of_the_duration() {
    for duration in [None, Some("--duration=1ms")] {
        let folder = open_folder();
        let mut command = record(&["--detach", "-o", "first.tick"]);
        command.args(duration).args(["--", "sh", "-c"]).current_dir(&folder);
        command.arg("i=0; while [ $i -lt 50000000 ]; do i=$((i+1)); done");
        let pid = text(&run(&mut command).stdout).trim().to_owned();
        if duration.is_none() {
            await_samples(&pid);
            run(stacktick().args(["stop", &pid]));
        }
        let is_free = || !stacktick().args(["status", &pid]).output().unwrap().status.success();
        wait_until("the first recording has ended", is_free);
        run(record(&["--detach", "-o", "second.tick", "--pid", &pid]).current_dir(&folder));
        await_samples(&pid);
        let said = text(&run(stacktick().args(["stop", &pid])).stderr);
        signal(pid.parse().unwrap(), libc::SIGKILL);
        assert_has(&said, &["Saved", "second.tick"]);
    }
}

#[test]
fn a_stop_of_a_descendant_names_the_process_to_stop() {
    let folder = open_folder();
    let mut command = record(&["--detach", "--", "sh", "-c", "sleep 60; true"]);
    let pid = text(&run(command.current_dir(&folder)).stdout).trim().to_owned();
    let child = || {
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().trim().to_owned()
    };
    wait_until("it is told", || {
        let said = stacktick().args(["stop", &child()]).output().unwrap().stderr;
        text(&said).contains(&format!("`stacktick stop {pid}`"))
    });
    signal(child().parse().unwrap(), libc::SIGKILL);
}

#[test]
fn wall_has_an_interval_of_its_own() {
    let (host, folder) = (start(&PROGRAM, "compute"), open_folder());
    let options = ["-e", "cpu,wall", "--wall-interval", "50ms", "--duration", "1s"];
    run(host.record_command(&options).current_dir(&folder));
    let report =
        |event| text(&run(stacktick().args(["report", "-e", event]).current_dir(&folder)).stdout);
    assert_has(&report("wall"), &["every 50 ms"]);
    assert_has(&report("cpu"), &["every 10 ms"]);
    host.assert_ends_well();
}
