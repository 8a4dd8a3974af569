//! Random runs of several processes, and the samples that a reader must find in them.

use std::ops::Range;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::{option, sample};
use stacktick_profile::recording::{FunctionName, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Frame, FrameKind, Function, Id, LabelSet, Line, Module};
use stacktick_profile::{NativeAddress, Process, Profile, ThreadRole, ThreadState, Unit};

use crate::{START_US, header};

const PROCESSES: u32 = 3;

/// A sample with all that it refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct Whole {
    /// No two samples of a script share one.
    pub unix_us: u64,
    pub weight: u64,
    pub event: Event,
    pub pid: u32,
    pub thread: (u64, String, ThreadRole),
    /// Innermost first.
    pub stack: Vec<Place>,
    pub labels: Option<LabelSet>,
    pub state: ThreadState,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    address: Option<(Module, u64)>,
    /// The id in each frame means nothing.
    frames: Vec<(Function, Frame)>,
}

impl Place {
    pub fn name(&self) -> &str {
        &self.frames[0].0.name
    }

    /// Damage can take a module's definition, and leave the names.
    pub fn is_part_of(&self, whole: &Self) -> bool {
        self.frames == whole.frames && (self.address.is_none() || self.address == whole.address)
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Sample(Box<Whole>),
    Append { pid: u32, then_forget: bool },
}

pub struct WrittenChunk {
    pub bytes: Range<usize>,
    /// The pid, and the generation.
    pub scope: (u32, u32),
    pub samples: Vec<Whole>,
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        sample::select(&["", "main", "a.b", "</script>", "\u{f7}tck"][..]).prop_map(String::from),
        vec(any::<char>(), 0..6).prop_map(String::from_iter),
    ]
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![1..4u64, 1..=u64::MAX]
}

fn place() -> impl Strategy<Value = Place> {
    let line = prop_oneof![
        Just(Line::Unknown),
        Just(Line::NativeMethod),
        (1..=u32::MAX).prop_map(Line::Number)
    ];
    let frame = (line, 0..10, any::<[bool; 2]>(), option::of(0..u32::MAX)).prop_map(
        |(line, kind, [inlined, hidden], bytecode_index)| {
            let (function, kind) = (Id::from_index(0), FrameKind::try_from(kind).unwrap());
            Frame { function, line, kind, inlined, hidden, bytecode_index }
        },
    );
    let function = [text(), text(), text()].prop_map(|[name, file, signature]| Function {
        name,
        file,
        signature,
    });
    let module = (text(), vec(any::<u8>(), 0..21), option::of((number(), number())))
        .prop_map(|(path, build_id, file_stamp)| Module { path, build_id, file_stamp });
    (option::of((module, any::<u64>())), vec((function, frame), 1..4))
        .prop_map(|(address, frames)| Place { address, frames })
}

fn step(places: Vec<Place>) -> impl Strategy<Value = Step> {
    let event = sample::select(vec![
        Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 10_000_000 },
        Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 1_000_000 },
        Event { name: "cpu".into(), unit: Unit::Count, period: 1_000_000 },
        Event { name: "alloc".into(), unit: Unit::Bytes, period: 1 },
    ]);
    let thread = (number(), text(), (0..5).prop_map(|role| ThreadRole::try_from(role).unwrap()));
    let labels = btree_map(text(), text(), 0..3).prop_map(|map| LabelSet(Vec::from_iter(map)));
    let state = sample::select(&[ThreadState::Running, ThreadState::Sleeping][..]);
    let stack = vec(sample::select(places), 1..6);
    let sample =
        (0..1000u64, number(), event, 1..=PROCESSES, thread, stack, option::of(labels), state)
            .prop_map(|(unix_us, weight, event, pid, thread, stack, labels, state)| {
                Whole { unix_us, weight, event, pid, thread, stack, labels, state }.into()
            });
    let append = (1..=PROCESSES, prop::bool::weighted(0.3))
        .prop_map(|(pid, then_forget)| Step::Append { pid, then_forget });
    prop_oneof![2 => sample.prop_map(Step::Sample), 1 => append]
}

pub fn scripts() -> impl Strategy<Value = Vec<Step>> {
    vec(place(), 1..8).prop_flat_map(|places| vec(step(places), 0..50))
}

/// The file that the steps make, and what went into each of its chunks.
pub fn record(steps: &[Step]) -> (Vec<u8>, Vec<WrittenChunk>) {
    let start = |pid: u32| {
        let mut writer = StreamWriter::new(pid.into());
        writer.describe_process(&Process { pid, ..Process::default() });
        (writer, 0, Vec::new())
    };
    let mut streams: Vec<_> = (1..=PROCESSES).map(start).collect();
    let (mut file, mut chunks) = (header(), Vec::new());
    let endings = (1..=PROCESSES).map(|pid| Step::Append { pid, then_forget: false });
    for (number, step) in (0..).zip(steps.iter().cloned().chain(endings)) {
        match step {
            Step::Sample(mut sample) => {
                sample.unix_us = START_US + sample.unix_us * 1000 + number;
                let (writer, _, pending) = &mut streams[sample.pid as usize - 1];
                write(writer, &sample);
                pending.push(*sample);
            }
            Step::Append { pid, then_forget } => {
                let (writer, generation, pending) = &mut streams[pid as usize - 1];
                writer.set_clocks(stacktick_profile::recording::Clocks {
                    now: std::time::Duration::from_micros(START_US + 1_000_000),
                    ..Default::default()
                });
                let start = file.len();
                file.extend(writer.take_chunks());
                let (scope, samples) = ((pid, *generation), std::mem::take(pending));
                chunks.push(WrittenChunk { bytes: start..file.len(), scope, samples });
                if then_forget {
                    writer.forget();
                    *generation += 1;
                }
            }
        }
    }
    (file, chunks)
}

fn write(writer: &mut StreamWriter, sample: &Whole) {
    let stack = sample.stack.iter().rev().fold(None, |caller, place| {
        let frames = place.frames.iter().map(|(Function { name, file, signature }, frame)| {
            let function = writer.function(FunctionName { scope: "", name, file, signature });
            Frame { function, ..*frame }
        });
        let frames: Vec<_> = frames.collect();
        let address = (place.address.as_ref()).map(|(module, offset)| NativeAddress {
            module: writer.module(module, 0x1000),
            offset: *offset,
        });
        let location = writer.location(address, &frames);
        Some(writer.node(caller, location))
    });
    let Whole { unix_us, weight, state, thread: (tid, ref name, role), .. } = *sample;
    let thread = writer.thread(tid, name, role);
    let labels = sample.labels.as_ref().map(|labels| writer.label_set(labels));
    let written = WrittenSample {
        labels,
        state,
        ..WrittenSample::new(unix_us, weight, thread, stack.unwrap())
    };
    writer.sample(&sample.event, written);
}

/// In order of time.
pub fn samples_of(profile: &Profile) -> Vec<Whole> {
    let frame = |frame: &Frame| {
        (profile.functions[frame.function].clone(), Frame { function: Id::from_index(0), ..*frame })
    };
    in_order(profile.samples.iter().map(|sample| {
        let thread = &profile.threads[sample.thread];
        let stack = profile.walk(sample.stack).map(|location| Place {
            address: location.address.map(|at| (profile.modules[at.module].clone(), at.offset)),
            frames: location.frames.iter().map(frame).collect(),
        });
        Whole {
            unix_us: (profile.start_unix_ns + sample.time_ns) / 1000,
            weight: sample.weight,
            event: profile.events[sample.event].clone(),
            pid: profile.processes[thread.process].pid,
            thread: (thread.tid, thread.name.clone(), thread.role),
            stack: stack.collect(),
            labels: sample.labels.map(|id| profile.label_sets[id].clone()),
            state: sample.state,
        }
    }))
}

pub fn samples_in<'a>(chunks: impl IntoIterator<Item = &'a WrittenChunk>) -> Vec<Whole> {
    in_order(chunks.into_iter().flat_map(|chunk| chunk.samples.clone()))
}

fn in_order(samples: impl Iterator<Item = Whole>) -> Vec<Whole> {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by_key(|sample| sample.unix_us);
    samples
}
