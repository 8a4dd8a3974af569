//! A "sampled" profile for each thread, in order of time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use stacktick_profile::query::{Spelling, frame_name, process_name, thread_name};
use stacktick_profile::{Event, Id, Line, Profile, Sample, StackNode, Thread, Unit};

use super::EXPORTER;
use crate::FramesByLocation;
use crate::numbering::Numbering;
use crate::sequence::{Sequence, write_document};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

/// The busiest thread comes first, which is the one that speedscope opens. Of `spelling` only
/// `lines` matters, since threads and processes are always apart.
pub fn write_speedscope(profile: &Profile, spelling: Spelling, out: impl Write) -> io::Result<()> {
    let mut frames = Numbering::default();
    let numbers = FramesByLocation::new(profile, |_, frame| {
        frames.number(Frame {
            name: frame_name(profile, frame, spelling.lines),
            file: &profile.functions[frame.function].file,
            line: match frame.line {
                Line::Number(line) if spelling.lines => Some(line),
                _ => None,
            },
        })
    });
    let (tracks, numbers) = (tracks(profile), &numbers);
    let profiles = tracks.iter().map(|track| Sampled {
        kind: "sampled",
        name: track.name(profile),
        unit: match profile.events[track.event].unit {
            Unit::Count => "none",
            unit => unit.name(),
        },
        start_value: 0,
        end_value: track.total,
        samples: Sequence(|| track.runs.iter().map(|run| numbers.outermost_first(profile, run.0))),
        weights: Sequence(|| track.runs.iter().map(|run| run.1)),
    });
    let document = Document {
        schema: SCHEMA,
        exporter: format!("{EXPORTER}{}", env!("CARGO_PKG_VERSION")),
        name: profile.processes.rows().first().map(|p| p.command.join(" ")).unwrap_or_default(),
        shared: Shared { frames: frames.values() },
        profiles: profiles.collect::<Vec<_>>(),
    };
    write_document(&document, out)
}

struct Track {
    event: Id<Event>,
    thread: Id<Thread>,
    /// Neighbouring samples with one stack, and what they measure together.
    runs: Vec<(Id<StackNode>, u64)>,
    total: u64,
}

impl Track {
    fn name(&self, profile: &Profile) -> String {
        let thread = &profile.threads[self.thread];
        let process =
            (profile.processes.len() > 1).then(|| process_name(&profile.processes[thread.process]));
        let event = profile.events[self.event].name.clone();
        process.into_iter().chain([thread_name(thread), event]).collect::<Vec<_>>().join(" ")
    }
}

fn tracks(profile: &Profile) -> Vec<Track> {
    let mut groups: BTreeMap<_, Vec<&Sample>> = BTreeMap::new();
    for sample in &profile.samples {
        groups.entry((sample.event, sample.thread)).or_default().push(sample);
    }
    let track = |((event, thread), mut samples): ((Id<Event>, _), Vec<&Sample>)| {
        samples.sort_by_key(|sample| sample.time_ns);
        let period = profile.events[event].period;
        let sum = |run: &[&Sample]| {
            run.iter()
                .map(|sample| sample.weight)
                .fold(0, u64::saturating_add)
                .saturating_mul(period)
        };
        let runs = samples.chunk_by(|a, b| a.stack == b.stack).map(|run| (run[0].stack, sum(run)));
        Track { event, thread, runs: runs.collect(), total: sum(&samples) }
    };
    let mut tracks: Vec<_> = groups.into_iter().map(track).collect();
    tracks.sort_by_key(|track| (track.event, Reverse(track.total)));
    tracks
}

#[derive(Serialize)]
struct Document<'a, P> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    shared: Shared<'a>,
    profiles: P,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: &'a [Frame<'a>],
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Frame<'a> {
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sampled<S, W> {
    #[serde(rename = "type")]
    kind: &'static str,
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: S,
    weights: W,
}
