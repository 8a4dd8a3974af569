//! Recordings that the JDK and async-profiler make during the test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use stacktick_profile::query::{Selection, SelectionError, Spelling};
use stacktick_profile::{Profile, Unit};
use stacktick_testkit::{Jdk, run, tool};
use tempfile::TempDir;

use crate::shop::MS;
use crate::{Totals, converted, folded, folded_totals, label, measured, only, output};
use crate::{program, read_file, totals};

/// A folder with the compiled programs.
fn classes() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut javac = Command::new(Jdk::new(11).bin("javac"));
    javac.args(["-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-d"]).arg(folder.path());
    run(javac.args([program("Busy.java"), program("Foreign.java"), program("Totals.java")]));
    folder
}

fn record(version: u32, folder: &Path, option: &str) -> PathBuf {
    let arguments = [option, "-Ddb.password=two words", "Busy", "--token", "s3cret"];
    run(Command::new(Jdk::new(version).bin("java")).args(arguments).current_dir(folder));
    folder.join("busy.jfr")
}

fn stacks(event: &str, profile: &Profile) -> Totals {
    folded_totals(&folded(&only(event, profile), Spelling::default()))
}

fn by_class(event: &str, profile: &Profile) -> Totals {
    let one = only(event, profile);
    measured(&one, |sample| label(&one, sample, "class"))
}

/// Readers differ in how they spell the address in a hidden class's name.
fn without_lambda_names(stacks: impl IntoIterator<Item = (String, u64)>) -> Totals {
    totals(stacks.into_iter().map(|(stack, amount)| {
        let frames = stack.split(';').map(|frame| frame.split("Lambda").next().unwrap());
        (frames.collect::<Vec<_>>().join(";"), amount)
    }))
}

#[test]
fn the_jdks_recordings_have_the_stacks_and_totals_that_the_jdk_finds() {
    let folder = classes();
    for version in [11, 17, 25] {
        let mut option = "-XX:StartFlightRecording=settings=profile,filename=busy.jfr".to_owned();
        let mut events = vec![("cpu", "jdk.ExecutionSample"), ("lock", "jdk.JavaMonitorEnter")];
        events.push(match version {
            11 => ("alloc", "jdk.ObjectAllocation"),
            _ => ("alloc", "jdk.ObjectAllocationSample"),
        });
        if version == 25 {
            option += ",jdk.CPUTimeSample#enabled=true";
            events.push(("cpu-time", "jdk.CPUTimeSample"));
        }
        let file = record(version, folder.path(), &option);
        let profile = read_file(&file);
        let mut java = Command::new(Jdk::new(version).bin("java"));
        let found = output(java.arg("Totals").arg(&file).current_dir(&folder));

        for (event, jfr_type) in events {
            let lines = found.lines().filter(|line| line.starts_with(jfr_type));
            let text: String =
                lines.map(|l| format!("{}\n", l.split_once('\t').unwrap().1)).collect();
            let theirs = without_lambda_names(folded_totals(&text));
            let mut ours = without_lambda_names(stacks(event, &profile));
            ours.retain(|stack, _| !["[no_java_frame]", "[lost]"].contains(&stack.as_str()));
            // The JDK turns ticks into nanoseconds with floats.
            let slack = if event == "lock" { 100 } else { 0 };
            assert!(
                ours.keys().eq(theirs.keys().filter(|stack| theirs[*stack] > 0))
                    && ours.iter().all(|(stack, n)| n.abs_diff(theirs[stack]) <= slack),
                "{event} of JDK {version}:\n{ours:#?}\n{theirs:#?}"
            );
        }
        let cpu = &profile.events.rows()[0];
        assert_eq!((&*cpu.name, cpu.unit, cpu.period), ("cpu", Unit::Nanoseconds, 10 * MS));
        assert!(
            profile
                .functions
                .rows()
                .iter()
                .any(|f| f.name == "Busy.größe" && f.file == "Busy.java")
        );
        assert!(by_class("alloc", &profile).contains_key("byte[]"));
        assert!(by_class("lock", &profile).contains_key("Busy"));
        let command = profile.processes.rows()[0].command.join(" ");
        assert!(command.ends_with(" -Ddb.password=*** Busy --token ***"), "{command}");
    }
}

#[test]
fn async_profilers_recordings_have_the_stacks_and_totals_that_its_converter_finds() {
    let folder = classes();
    let library = format!(
        "linux-{}/libasyncProfiler.so",
        if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" }
    );
    let mut unzip = Command::new("unzip");
    run(unzip.arg(tool("jars/async-profiler-4.6.jar")).arg(&library).current_dir(&folder));
    let options = "start,event=ctimer,interval=5ms,wall=20ms,alloc=256k,lock=0,file=busy.jfr";
    let file = record(21, folder.path(), &format!("-agentpath:./{library}={options}"));
    let profile = read_file(&file);

    let events: Vec<_> = profile.events.rows().iter().map(|e| (&*e.name, e.period)).collect();
    assert_eq!(events, [("cpu", 5 * MS), ("wall", 20 * MS), ("alloc", 1), ("lock", 1)]);
    for event in ["cpu", "wall"] {
        let theirs = converted(&file, &[&format!("--{event}")]);
        assert_eq!(without_lambda_names(stacks(event, &profile)), without_lambda_names(theirs));
    }
    // The converter shows the class as the innermost frame.
    let their_classes = |option| {
        let stacks = converted(&file, &[option, "--total"]);
        totals(stacks.iter().map(|(stack, &total)| (stack.rsplit(';').next().unwrap(), total)))
    };
    let allocated = by_class("alloc", &profile);
    assert!(allocated.contains_key("byte[]") && allocated.contains_key("java.lang.String[]"));
    assert_eq!(without_lambda_names(allocated), without_lambda_names(their_classes("--alloc")));
    let (ours, theirs) = (by_class("lock", &profile)["Busy"], their_classes("--lock")["Busy"]);
    assert!(ours.abs_diff(theirs) <= 100, "{ours} ns and {theirs} ns");

    // The waiter sleeps for 600 ms or more, which async-profiler writes as one event.
    let wall = only("wall", &profile);
    let of_waiter = wall.samples.iter().filter(|s| wall.threads[s.thread].name == "waiter");
    let tenths: BTreeSet<_> = of_waiter.map(|sample| sample.time_ns / (100 * MS)).collect();
    assert!(tenths.len() >= 5, "it has samples only in {tenths:?}");

    let options = "start,nativelock=0,trace=Busy.allocate,file=busy.jfr";
    let file = record(21, folder.path(), &format!("-agentpath:./{library}={options}"));
    let profile = read_file(&file);
    assert!(profile.warnings[0].contains(" jdk.MethodTrace"), "{:?}", profile.warnings);
    let theirs: u64 = converted(&file, &["--nativelock", "--total"]).values().sum();
    let ours: u64 = stacks("nativelock", &profile).values().sum();
    assert!(ours.abs_diff(theirs) <= theirs / 100, "{ours} ns and {theirs} ns");
}

#[test]
fn other_recorders_events_are_read_or_named() {
    let folder = classes();
    let mut java = Command::new(Jdk::new(21).bin("java"));
    run(java.args(["Foreign", "nine", "datadog", "nine-datadog", "neither"]).current_dir(&folder));
    let read = |name| read_file(&folder.path().join(name));
    let [nine, datadog] = [("nine", 3), ("datadog", 6)]
        .map(|(method, count)| totals([(format!("Foreign.main;Foreign.{method}"), count)]));
    assert_eq!(stacks("cpu", &read("nine")), nine);
    assert_eq!(stacks("cpu", &read("datadog")), datadog);
    let both = read("nine-datadog");
    assert_eq!([stacks("cpu", &both), stacks("cpu-datadog", &both)], [nine, datadog]);

    let neither = read("neither");
    for profile in [&both, &neither] {
        assert!(profile.warnings[0].contains("not read: 3 shop.Order"), "{:?}", profile.warnings);
    }
    assert_eq!(Selection::default().apply(&neither), Err(SelectionError::NoEvents));
}
