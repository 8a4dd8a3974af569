//! From a large recording to something that people look at.

use std::fs;

use stacktick_profile::recording::{FunctionName, RunFile, StreamWriter, WrittenSample};
use stacktick_profile::{Frame, Id, Profile, ThreadRole};
use stacktick_testkit::run as succeed;

use crate::lab::{Lab, Profiler, stacktick};
use crate::table::{comparison, comparison_heading, heading};
use crate::usage::{measure, peak_mb};

const SAMPLES: usize = 1_000_000;
const SPLICED_FRAMES: usize = 20;

pub fn run(lab: &Lab) {
    write_long_recording(lab, &javac_profile(lab), SAMPLES);
    // The peer's converter gets the very same samples.
    succeed(
        stacktick()
            .args(["report", "long.tick", "--hidden-frames", "-o", "long.jfr"])
            .current_dir(lab.path("")),
    );
    comparison_heading();
    for (format, output) in [("HTML", "long.html"), ("pprof", "long.pb.gz")] {
        let (mut ours, mut theirs) = (stacktick(), lab.converter());
        ours.args(["report", "long.tick", "-o", output]).current_dir(lab.path(""));
        theirs.args(["long.jfr", output]);
        comparison(
            &format!("A million samples to {format}, ms"),
            (0..lab.rounds).map(|_| (measure(&mut ours).wall_ms, measure(&mut theirs).wall_ms)),
        );
        comparison("Peak memory, MB", (0..lab.rounds).map(|_| (peak_mb(&ours), peak_mb(&theirs))));
    }
}

/// What five times as many distinct stacks cost, among as many samples.
pub fn distinct_stacks(lab: &Lab) {
    let profile = javac_profile(lab);
    let outputs = ["long.txt", "long.html"];
    let [more, fewer] = [100_000, 20_000].map(|stacks| {
        write_recording(lab, &profile, SAMPLES, Variety::Spliced(stacks));
        outputs.map(|output| {
            let mut report = stacktick();
            report.args(["report", "long.tick", "-o", output]).current_dir(lab.path(""));
            Vec::from_iter((0..lab.rounds).map(|_| [measure(&mut report).cpu_ms, peak_mb(&report)]))
        })
    });
    heading(&["Distinct stacks", "100,000", "20,000", "Ratio"]);
    for ((output, more), fewer) in outputs.iter().zip(more).zip(fewer) {
        for (column, unit) in ["CPU ms", "peak MB"].iter().enumerate() {
            let pairs = more.iter().zip(&fewer).map(|(more, fewer)| (more[column], fewer[column]));
            comparison(&format!("To {output}, {unit}"), pairs);
        }
    }
}

pub fn javac_profile(lab: &Lab) -> Profile {
    succeed(&mut lab.under(Profiler::Stacktick, 1, &lab.javac()));
    lab.recording()
}

/// How a long recording gets new stacks, as a real run keeps doing.
#[derive(Clone, Copy)]
enum Variety {
    /// Each is cut at a random depth, and one in ten gets the innermost frame of another on top.
    Cut,
    /// So many are made, each of one stack with the inner frames of another on top.
    Spliced(usize),
}

pub fn write_long_recording(lab: &Lab, profile: &Profile, samples: usize) {
    write_recording(lab, profile, samples, Variety::Cut);
}

/// `long.tick` has the profile's stacks over and over.
fn write_recording(lab: &Lab, profile: &Profile, samples: usize, variety: Variety) {
    let mut writer = StreamWriter::new(1);
    writer.describe_process(&profile.processes.rows()[0]);
    let locations = profile.locations.rows().iter().map(|location| {
        let copy = |frame: &Frame| {
            let function = &profile.functions[frame.function];
            let (scope, name) = function.name.rsplit_once('.').unwrap_or(("", &function.name));
            Frame {
                function: writer.function(FunctionName {
                    scope,
                    name,
                    file: &function.file,
                    signature: &function.signature,
                }),
                ..*frame
            }
        };
        let frames: Vec<_> = location.frames.iter().map(copy).collect();
        writer.location(None, &frames)
    });
    let locations: Vec<_> = locations.collect();
    let mut nodes = Vec::new();
    for node in profile.stacks.rows() {
        nodes.push(writer.node(
            node.caller.map(|caller: Id<_>| nodes[caller.index()]),
            locations[node.location.index()],
        ));
    }
    let path = lab.path("long.tick");
    let _ = fs::remove_file(&path);
    let start_us = 1_700_000_000_000_000;
    RunFile::create(&path, start_us * 1000, Default::default()).expect("the folder is writable");
    let mut seed = 1u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    let mut spliced = Vec::new();
    for index in 0..samples {
        let [sample, other] = [(); 2].map(|()| profile.samples[below(profile.samples.len())]);
        let callers =
            std::iter::successors(Some(sample.stack), |&node| profile.stacks[node].caller);
        let mut stack = nodes[callers.take(1 + below(4)).last().unwrap_or(sample.stack).index()];
        let inner = std::iter::successors(Some(other.stack), |&node| profile.stacks[node].caller);
        let mut inner = inner.map(|node| locations[profile.stacks[node].location.index()]);
        match variety {
            Variety::Cut if below(10) == 0 => {
                stack = writer.node(Some(stack), inner.next().expect("a stack has a frame"))
            }
            Variety::Cut => {}
            Variety::Spliced(stacks) if index < stacks => {
                let inner = Vec::from_iter(inner.take(SPLICED_FRAMES));
                stack = inner.into_iter().rfold(stack, |caller, at| writer.node(Some(caller), at));
                spliced.push(stack);
            }
            Variety::Spliced(stacks) => stack = spliced[below(stacks)],
        }
        let thread = &profile.threads[sample.thread];
        let thread = writer.thread(thread.tid, &thread.name, ThreadRole::Application);
        let unix_us = start_us + index as u64 * 1000;
        writer.set_clocks(stacktick_profile::recording::Clocks {
            now: std::time::Duration::from_micros(unix_us),
            ..Default::default()
        });
        let written =
            WrittenSample { state: sample.state, ..WrittenSample::new(unix_us, 1, thread, stack) };
        writer.sample(&profile.events[sample.event], written);
    }
    RunFile::open(&path)
        .and_then(|file| file.append(&writer.take_chunks()))
        .expect("the folder is writable");
}
