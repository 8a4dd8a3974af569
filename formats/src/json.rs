//! A whole profile as plain JSON, for scripts. docs/formats.md is its reference.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};
use stacktick_profile::{
    FrameKind, Line, MemoryPart, Pause, Profile, Span, ThreadRole, ThreadState,
};

use crate::FramesByLocation;
use crate::numbering::Numbering;
use crate::sequence::{Sequence, write_document};

/// Rises only when a field goes or changes its meaning.
const VERSION: u32 = 1;

pub fn write_json(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut frames = Numbering::default();
    let numbers = FramesByLocation::new(profile, |location, frame| {
        let function = &profile.functions[frame.function];
        frames.number(Frame {
            name: &function.name,
            kind: kind_name(frame.kind),
            file: &function.file,
            line: (frame.line != Line::Unknown).then(|| frame.line.code()),
            signature: &function.signature,
            bytecode_index: frame.bytecode_index,
            inlined: frame.inlined,
            module: location.address.map(|address| &*profile.modules[address.module].path),
            address: location.address.map(|address| format!("{:#x}", address.offset)),
        })
    });
    let mut samples: Vec<_> = profile.samples.iter().collect();
    samples.sort_by_key(|sample| sample.time_ns);
    let mut stacks = Numbering::default();
    let stack_numbers: Vec<_> = samples.iter().map(|sample| stacks.number(sample.stack)).collect();

    let samples = || {
        samples.iter().zip(&stack_numbers).map(|(sample, &stack)| Sample {
            time_ns: sample.time_ns,
            weight: sample.weight,
            event: sample.event.index(),
            thread: sample.thread.index(),
            stack,
            sleeping: sample.state == ThreadState::Sleeping,
            labels: (sample.labels.iter().flat_map(|&id| &profile.label_sets[id].0))
                .map(|(key, value)| (&**key, &**value))
                .collect(),
        })
    };
    let spans = || {
        profile.timeline.spans.iter().map(|&Span { name, thread, end_ns, length_ns, weight }| {
            json!({
                "name": profile.timeline.span_names[name].to_string(),
                "pid": thread.pid,
                "tid": thread.tid,
                "virtual": thread.is_virtual,
                "end_ns": end_ns,
                "length_ns": length_ns,
                "weight": weight,
            })
        })
    };
    let document = Document {
        format: "stacktick",
        version: VERSION,
        run: run(profile),
        frames: frames.values(),
        stacks: Sequence(|| stacks.values().iter().map(|&id| numbers.outermost_first(profile, id))),
        samples: Sequence(samples),
        spans: Sequence(spans),
    };
    write_document(&document, out)
}

fn run(profile: &Profile) -> Value {
    let events = profile.events.rows().iter().map(
        |event| json!({ "name": event.name, "unit": event.unit.name(), "period": event.period }),
    );
    let processes = profile.processes.rows().iter().map(|process| {
        json!({
            "pid": process.pid,
            "parent_pid": process.parent_pid,
            "name": process.name,
            "command": process.command,
            "runtime": process.runtime,
            "architecture": process.architecture,
            "cpu_ns": process.cpu_ns,
        })
    });
    let threads = profile.threads.rows().iter().map(|thread| {
        let (process, role) = (thread.process.index(), role_name(thread.role));
        json!({ "process": process, "tid": thread.tid, "name": thread.name, "role": role })
    });
    let pauses = profile.timeline.pauses.iter().map(|pause| {
        let Pause { pid, end_ns, length_ns, reaching_ns, cause } = pause;
        json!({ "pid": pid, "end_ns": end_ns, "length_ns": length_ns, "to_safepoint_ns": reaching_ns, "cause": cause })
    });
    let memory = profile.timeline.memory.iter().map(|reading| {
        let parts = Value::from_iter(MemoryPart::ALL.map(|part| (part.name(), reading.account[part])));
        json!({ "pid": reading.pid, "time_ns": reading.time_ns, "limit": reading.limit, "parts": parts })
    });
    let losses = profile
        .losses
        .iter()
        .map(|loss| json!({ "event": loss.event, "cause": loss.cause, "weight": loss.weight }));
    json!({
        "start_unix_ns": profile.start_unix_ns,
        "duration_ns": profile.duration_ns,
        "events": Value::from_iter(events),
        "processes": Value::from_iter(processes),
        "threads": Value::from_iter(threads),
        "pauses": Value::from_iter(pauses),
        "memory": Value::from_iter(memory),
        "losses": Value::from_iter(losses),
        "warnings": profile.warnings,
    })
}

fn kind_name(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Unknown => "unknown",
        FrameKind::Marker => "marker",
        FrameKind::Native => "native",
        FrameKind::Vm => "vm",
        FrameKind::Stub => "stub",
        FrameKind::Interpreted => "interpreted",
        FrameKind::C1 => "c1",
        FrameKind::C2 => "c2",
        FrameKind::Java => "java",
        FrameKind::Kernel => "kernel",
        FrameKind::Dart => "dart",
        FrameKind::Class => "class",
    }
}

fn role_name(role: ThreadRole) -> &'static str {
    match role {
        ThreadRole::Application => "application",
        ThreadRole::Virtual => "virtual",
        ThreadRole::Jit => "jit",
        ThreadRole::Gc => "gc",
        ThreadRole::Vm => "vm",
    }
}

#[derive(Serialize)]
struct Document<'a, Stacks, Samples, Spans> {
    format: &'static str,
    version: u32,
    #[serde(flatten)]
    run: Value,
    frames: &'a [Frame<'a>],
    stacks: Stacks,
    samples: Samples,
    spans: Spans,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Frame<'a> {
    name: &'a str,
    kind: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<i64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    signature: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytecode_index: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
}

#[derive(Serialize)]
struct Sample<'a> {
    time_ns: u64,
    weight: u64,
    event: usize,
    thread: usize,
    stack: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sleeping: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'a str, &'a str>,
}
