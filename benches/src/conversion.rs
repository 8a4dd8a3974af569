//! From a large recording to something that people look at.

use std::fs;

use stacktick_profile::recording::{FunctionName, RunFile, StreamWriter, WrittenSample};
use stacktick_profile::{Frame, Id, Profile, ThreadRole};
use stacktick_testkit::run as succeed;

use crate::lab::{Lab, Profiler, stacktick};
use crate::table::{comparison, comparison_heading};
use crate::usage::{measure, peak_mb};

const SAMPLES: usize = 1_000_000;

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

pub fn javac_profile(lab: &Lab) -> Profile {
    succeed(&mut lab.under(Profiler::Stacktick, 1, &lab.javac()));
    lab.recording()
}

/// `long.tick` has the profile's stacks over and over. A real run keeps finding new ones, so each
/// is cut at a random depth, and one in ten gets the innermost frame of another on top.
pub fn write_long_recording(lab: &Lab, profile: &Profile, samples: usize) {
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
    for index in 0..samples {
        let [sample, other] = [(); 2].map(|()| profile.samples[below(profile.samples.len())]);
        let callers =
            std::iter::successors(Some(sample.stack), |&node| profile.stacks[node].caller);
        let mut stack = nodes[callers.take(1 + below(4)).last().unwrap_or(sample.stack).index()];
        if below(10) == 0 {
            stack =
                writer.node(Some(stack), locations[profile.stacks[other.stack].location.index()]);
        }
        let thread = &profile.threads[sample.thread];
        let thread = writer.thread(thread.tid, &thread.name, ThreadRole::Application);
        let unix_us = start_us + index as u64 * 1000;
        writer.set_clocks(stacktick_profile::recording::Clocks {
            now: std::time::Duration::from_micros(unix_us),
            ..Default::default()
        });
        let written =
            WrittenSample { unix_us, weight: 1, thread, stack, labels: None, state: sample.state };
        writer.sample(&profile.events[sample.event], written);
    }
    RunFile::open(&path)
        .and_then(|file| file.append(&writer.take_chunks()))
        .expect("the folder is writable");
}
