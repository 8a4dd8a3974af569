//! How frames, threads and processes are written in reports. Nothing here escapes.

use std::borrow::Cow;

use crate::{Frame, Line, Process, Profile, Thread};

/// What tells the frames of a report apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling {
    /// `parse_row (table.c:88)` in place of `parse_row`.
    pub lines: bool,
    /// Stacks start with `[NAME tid=123]`.
    pub threads: bool,
    /// Stacks start with `[NAME pid=123]`, before the thread if both are asked for.
    pub processes: bool,
}

pub fn frame_name<'a>(profile: &'a Profile, frame: &Frame, lines: bool) -> Cow<'a, str> {
    let function = &profile.functions[frame.function];
    let name = &function.name;
    if !lines {
        return Cow::Borrowed(name);
    }
    let file = function.file.rsplit('/').next().unwrap_or_default();
    Cow::Owned(match frame.line {
        Line::NativeMethod => format!("{name} (Native Method)"),
        _ if file.is_empty() && frame.kind.is_java() => format!("{name} (Unknown Source)"),
        _ if file.is_empty() => return Cow::Borrowed(name),
        Line::Unknown => format!("{name} ({file})"),
        Line::Number(line) => format!("{name} ({file}:{line})"),
    })
}

pub fn thread_name(thread: &Thread) -> String {
    root_name(&thread.name, "tid", thread.tid, "thread")
}

pub fn process_name(process: &Process) -> String {
    root_name(&process.title(), "pid", process.pid.into(), "process")
}

fn root_name(name: &str, key: &str, id: u64, noun: &str) -> String {
    match (name, id) {
        ("", 0) => format!("[unknown {noun}]"),
        ("", _) => format!("[{key}={id}]"),
        (_, 0) => format!("[{name}]"),
        _ => format!("[{name} {key}={id}]"),
    }
}
