//! Our frames against the VM's own account of the same stack.

use std::collections::BTreeMap;
use std::fs;

use stacktick_profile::{Frame, FrameKind, Profile, Sample};
use stacktick_testkit::Jdk;
use tempfile::TempDir;

use crate::common::Recorded;
use crate::{FAST, built, java, on_jdks, some_configurations};

const THREAD: &str = "a thread with a rather long name é世";

on_jdks!(a_held_thread_has_the_frames_of_its_own_stack_trace);
fn a_held_thread_has_the_frames_of_its_own_stack_trace(version: u32) {
    for flags in some_configurations(version, 0) {
        let run = Recorded::new(&FAST, &java(version, &format!("{flags} Shapes held 200")));
        let output = run.stdout();
        let is_shown = |frame: &&str| !frame.contains("Accessor");
        // The first is `hold` itself, which has moved on by a few lines.
        let mut expected: Vec<_> = output
            .lines()
            .filter_map(|line| line.strip_prefix("frame="))
            .skip(1)
            .filter(is_shown)
            .collect();
        expected.reverse();
        assert!(expected.len() > 10, "{output}");
        let is_java = |frame: &&String| {
            frame.contains(".java:") || frame.ends_with("(Native Method)") || frame.contains("$$")
        };
        let stacks = run.stacks(&["--lines", "--thread", THREAD]);
        let held = stacks
            .matching(|frames| frames.iter().any(|frame| frame.starts_with("Shapes.countedLoop")));
        println!("with {flags}, expecting {expected:#?}");
        held.assert_most(1.0, |frames| {
            frames
                .iter()
                .filter(is_java)
                .take_while(|frame| !frame.starts_with("Shapes.hold"))
                .eq(&expected)
        });
        let hidden = run.stacks(&["--hidden-frames", "--thread", THREAD]);
        assert!(
            hidden.through(&["Shapes$$Lambda.run", "Shapes$$Lambda.call"]).weight() > 0,
            "{hidden}"
        );
    }
}

/// Outermost first, grouped by machine frame.
fn java_frames<'a>(profile: &'a Profile, sample: &Sample) -> Vec<&'a [Frame]> {
    let kinds = [FrameKind::Interpreted, FrameKind::C1, FrameKind::C2, FrameKind::Java];
    let locations = profile.walk(sample.stack).map(|location| &location.frames[..]);
    let mut frames: Vec<_> = locations.filter(|frames| kinds.contains(&frames[0].kind)).collect();
    frames.reverse();
    frames
}

on_jdks!(javac_has_the_callers_that_asgct_sees_at_the_same_instant: jdk_8 = 8, jdk_17 = 17, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn javac_has_the_callers_that_asgct_sees_at_the_same_instant(version: u32) {
    let folder = TempDir::new().unwrap();
    let traces = folder.path().join("traces");
    let mut javac = Jdk::under_test(version).javac_workload(folder.path());
    javac.arg(format!("-J-agentpath:{}={}", built("liboracle.so"), traces.display()));
    // At a shorter interval some signals are no samples, and would be paired with the next one.
    let profile = Recorded::new(&["-i", "4ms"], &javac).profile();
    let main =
        profile.samples.iter().filter(|sample| profile.threads[sample.thread].name == "main");
    let by_time: BTreeMap<_, _> =
        main.map(|sample| ((profile.start_unix_ns + sample.time_ns) / 1000, sample)).collect();

    let (mut compared, mut different) = (0, Vec::new());
    for trace in fs::read_to_string(traces).unwrap().lines() {
        let mut words = trace.split(' ');
        let time: u64 = words.next().unwrap().parse().unwrap();
        let Some((_, sample)) = by_time.range(time - 300..time + 300).next() else { continue };
        // The two may place the innermost frame differently, or ASGCT give up on it.
        let frames = java_frames(&profile, sample);
        let (theirs, callers) =
            (words.collect::<Vec<_>>(), frames[..frames.len().saturating_sub(1)].concat());
        let agrees = |(ours, theirs): (&Frame, &&str)| {
            let (name, index) = theirs.rsplit_once('@').unwrap();
            let is_same_method =
                name == "?" || profile.functions[ours.function].name.ends_with(&format!(".{name}"));
            is_same_method
                && ours
                    .bytecode_index
                    .zip(index.parse::<u32>().ok())
                    .is_none_or(|(ours, theirs)| ours == theirs)
        };
        compared += 1;
        if theirs.len() < callers.len() || !callers.iter().zip(&theirs).all(agrees) {
            let name = |frame: &Frame| {
                format!("{}@{:?}", profile.functions[frame.function].name, frame.bytecode_index)
            };
            let first = callers
                .iter()
                .zip(&theirs)
                .take_while(|pair| agrees(*pair))
                .count()
                .saturating_sub(1);
            let top = profile.walk(sample.stack).next().map(|top| name(&top.frames[0]));
            different.push(format!(
                "{:?} under {top:?}\n{:?}",
                frames.concat()[first..].iter().map(name).collect::<Vec<_>>(),
                &theirs[first..]
            ));
        }
    }
    println!("{} of {compared} differ:\n{}", different.len(), different.join("\n\n"));
    // ASGCT itself skips a frame now and then, by trusting the frame pointer in a stub.
    assert!(compared > 100 && different.len() * 20 < compared);
}
