use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use stacktick_profile::{Profile, recording};
use stacktick_testkit::run;
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, agent};
use crate::{Built, program};

const INTERVAL_MS: u64 = 4;

fn workers(built: &Built, arguments: &[&str]) -> Command {
    let mut command = Command::new(&built.path);
    command.args(arguments);
    command
}

/// Oldest first.
fn finished(folder: &Path) -> Vec<PathBuf> {
    let name = Regex::new(r"/profile\.\d{8}T\d{6}\.\d{3}Z\.tick$").unwrap();
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| name.is_match(path.to_str().unwrap())).collect();
    paths.sort();
    paths
}

fn read(path: &PathBuf) -> Profile {
    recording::read(File::open(path).unwrap()).unwrap()
}

/// Each file is whole by itself, and together they have all the time of every process, once.
fn assert_complete(files: &[PathBuf], processes: usize, milliseconds: u64) {
    let (mut weights, mut cpu_ns) = (BTreeMap::<u32, u64>::new(), 0);
    for path in files {
        let profile = read(path);
        assert_eq!((&profile.warnings, &profile.losses), (&vec![], &vec![]), "{path:?}");
        cpu_ns += profile.processes.rows().iter().map(|process| process.cpu_ns).sum::<u64>();
        for sample in &profile.samples {
            let process = &profile.processes[profile.threads[sample.thread].process];
            assert_eq!(process.name, "workers");
            *weights.entry(process.pid).or_default() += sample.weight;
            if sample.labels.is_none() {
                continue;
            }
            let mut frames = profile.walk(sample.stack).flat_map(|location| &location.frames);
            assert!(frames.any(|frame| profile.functions[frame.function].name == "_start"));
        }
    }
    // The parent only waits.
    weights.retain(|_, weight| *weight * INTERVAL_MS > milliseconds / 4);
    println!("{} files, {weights:?} of {} each", files.len(), milliseconds / INTERVAL_MS);
    assert_eq!(weights.len(), processes);
    for weight in weights.values() {
        // One round that was lost or doubled at each rotation would be further off than this.
        assert!((weight * INTERVAL_MS).abs_diff(milliseconds) <= 80, "{weights:?}");
    }
    let share = cpu_ns as f64 / 1e6 / (processes as u64 * milliseconds) as f64;
    assert!((0.98..1.15).contains(&share), "the files claim {share} of the CPU time");
}

#[test]
fn files_of_several_processes_stand_alone_and_miss_nothing() {
    let built = Built::new(&program("workers.c"), &[]);
    let options = ["--rotate", "1s", "--interval", "4ms"];
    let recorded = Recorded::new(&options, &workers(&built, &["3", "1600", "pause"]));
    let mut files = finished(recorded.folder.path());
    assert!(files.len() >= 5, "{files:?}");
    let starts: Vec<_> = files.iter().map(|path| read(path).start_unix_ns).collect();
    assert!(starts[4] - starts[0] > 3_900_000_000, "{starts:?}");
    files.push(recorded.path());
    assert_complete(&files, 3, 1600);
    for file in &files {
        assert!(recording::Header::decode(&fs::read(file).unwrap()).unwrap().closed);
    }
    drop(built);
    Stacks::of(&files[1], &[] as &[&str])
        .assert_most(0.9, |frames| frames.contains(&"spin".into()));
}

#[test]
fn the_bare_agent_finishes_its_last_file_and_a_restart_loses_none() {
    let (built, folder) = (Built::new(&program("workers.c"), &[]), TempDir::new().unwrap());
    for _ in 0..2 {
        let mut command = workers(&built, &["2", "800"]);
        command.env("LD_PRELOAD", agent()).env("STACKTICK", "rotate=1s,interval=4ms");
        assert_eq!(run(command.current_dir(&folder)).stderr, b"");
    }
    let files = finished(folder.path());
    assert_complete(&files, 4, 800);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), files.len() + 1);
}

#[test]
fn the_live_file_of_a_killed_run_is_finished_by_the_next() {
    let folder = TempDir::new().unwrap();
    let script = "i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done; sleep 0.3; kill -9 $$";
    for _ in 0..3 {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).env("LD_PRELOAD", agent()).env("STACKTICK", "rotate=1h");
        shell.current_dir(&folder).output().unwrap();
    }
    let files = finished(folder.path());
    assert_eq!(files.len(), 2);
    assert!(files.iter().all(|file| !read(file).samples.is_empty()));
}

#[test]
fn keep_deletes_the_oldest_of_its_own_files_and_no_others() {
    let script = "for day in 1 2 3; do head -c 4000000 /dev/zero > profile.2001010${day}T000000.000Z.tick; done
        touch other.20010101T000000.000Z.tick profile.notes.tick
        until [ $(ls profile.2[0-9]*Z.tick | grep -vc profile.2001) -gt 0 ]; do sleep 0.1; done
        sleep 0.3";
    for (keep, oldest) in [("3", "20010102"), ("7.5MB", "20010103")] {
        let options = ["--rotate", "3s", "--keep", keep];
        let recorded = Recorded::new(&options, Command::new("sh").args(["-c", script]));
        let (folder, files) = (recorded.folder.path(), finished(recorded.folder.path()));
        assert!(files[0].to_str().unwrap().contains(oldest), "{keep}: {files:?}");
        assert!(folder.join("other.20010101T000000.000Z.tick").exists());
        assert!(folder.join("profile.notes.tick").exists());
    }
}

#[test]
fn keep_without_rotate_is_refused_before_anything_runs() {
    let recorded = Recorded::attempt(&["--keep", "5"], &Command::new("true"));
    assert!(!recorded.output.status.success() && !recorded.path().exists());
    assert!(recorded.stderr().contains("set rotate too"), "{}", recorded.stderr());
}
