//! A new run takes nothing from another, and replaces nothing but a regular file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use stacktick_profile::recording;
use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::assert_ends;
use crate::common::{agent, stacktick};
use crate::programs::built;

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

fn command_of(file: &Path) -> String {
    recording::read(File::open(file).unwrap()).unwrap().processes.rows()[0].command.join(" ")
}

/// Starts a script that says when it runs, and that ends with its input.
fn start(command: &mut Command, script: &str) -> Child {
    command
        .args(["-c", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn a_link_is_followed_and_stays_a_link() {
    let folder = TempDir::new().unwrap();
    symlink("real.tick", folder.path().join("link")).unwrap();
    for _ in 0..2 {
        run(stacktick().args(["record", "-o", "link", "true"]).current_dir(&folder));
    }
    assert_eq!(names(folder.path()), ["link", "real.tick", "real.tick.old"]);
    assert!(folder.path().join("link").is_symlink());
}

#[test]
fn a_link_to_standard_output_is_refused_whatever_that_is() {
    let folder = TempDir::new().unwrap();
    symlink("/proc/self/fd/1", folder.path().join("link")).unwrap();
    for stdout in [Stdio::piped(), File::create(folder.path().join("log")).unwrap().into()] {
        let mut record = stacktick();
        record.args(["record", "-o", "link", "true"]).current_dir(&folder).stdout(stdout);
        assert_ends(&record.output().unwrap(), 2, "cannot write link");
        assert_eq!(names(folder.path()), ["link", "log"]);
    }
}

#[test]
fn runs_that_overlap_each_get_a_file_and_name_it() {
    let folder = TempDir::new().unwrap();
    let burner = built("burner.c", &[]);
    let runs = [1, 2, 3].map(|number| {
        let script = format!("echo {number}; cat; {} burn 50 >&2", burner.display());
        start(stacktick().args(["record", "-o", "x.tick", "sh"]).current_dir(&folder), &script)
    });
    for ((number, run), name) in (1..).zip(runs).zip(["x.tick", "x.2.tick", "x.3.tick"]) {
        assert_ends(&run.wait_with_output().unwrap(), 0, &format!("Saved {name}."));
        assert!(command_of(&folder.path().join(name)).contains(&format!("echo {number}")));
    }
}

#[test]
fn runs_that_start_at_once_lose_nothing() {
    let folder = TempDir::new().unwrap();
    let runs = Vec::from_iter((0..12).map(|_| {
        let mut cat = Command::new("cat");
        cat.env("LD_PRELOAD", agent()).current_dir(&folder);
        cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }));
    let runs = Vec::from_iter(runs.into_iter().map(|mut cat| {
        std::io::Write::write_all(cat.stdin.as_mut().unwrap(), b"up\n").unwrap();
        BufReader::new(cat.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        cat
    }));
    runs.into_iter().for_each(|run| assert!(run.wait_with_output().unwrap().status.success()));
    let files = names(folder.path());
    assert_eq!(files.len(), 12, "{files:?}");
    files.iter().for_each(|name| assert_eq!(command_of(&folder.path().join(name)), "cat"));
}

#[test]
fn short_runs_beside_a_service_neither_end_it_nor_push_its_files_out() {
    let folder = TempDir::new().unwrap();
    let preloaded = |program| {
        let mut command = Command::new(program);
        command.env("LD_PRELOAD", agent()).env("STACKTICK", "output=app.tick,rotate=1s,keep=4");
        command.current_dir(&folder);
        command
    };
    let burner = built("burner.c", &[]);
    let script = format!("sleep 2.2; echo; cat; {} burn 100 >&2; true", burner.display());
    let service = start(&mut preloaded("sh"), &script);
    for _ in 0..8 {
        let said = text(&run(&mut preloaded("true")).stderr);
        assert!(said.contains("goes to") && said.contains("app.2.tick"), "{said}");
    }
    let finished = |start| {
        let names = names(folder.path()).into_iter();
        Vec::from_iter(
            names.filter(move |name| name.starts_with(start) && name.ends_with("Z.tick")),
        )
    };
    assert!(service.wait_with_output().unwrap().status.success());
    let (own, others) = (finished("app.20"), finished("app.2.20"));
    assert!(own.len() >= 2 && own.len() + others.len() == 4, "{own:?} {others:?}");
    let has_burner = |name: &String| {
        let profile = recording::read(File::open(folder.path().join(name)).unwrap()).unwrap();
        profile.processes.rows().iter().any(|process| process.name == "burner")
    };
    assert!(own.iter().any(has_burner));
}

#[test]
fn a_step_of_the_clock_changes_neither_rotation_nor_duration() {
    let folder = TempDir::new().unwrap();
    let mut record = stacktick();
    record.env("LD_PRELOAD", built("clock_step.c", &["-shared", "-fPIC"])).current_dir(&folder);
    run(record.args(["record", "--rotate", "1s", "env", "CLOCK_STEP=-3600", "sleep", "2.5"]));
    let files = names(folder.path());
    assert!(files.len() >= 3, "{files:?}");
    for name in files {
        let profile = recording::read(File::open(folder.path().join(name)).unwrap()).unwrap();
        assert!(profile.duration_ns < 60_000_000_000, "{}", profile.duration_ns);
    }
}
