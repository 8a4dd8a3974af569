//! A dump as it is shown. Its fields are those of the JSON.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::Serialize;
use stacktick_profile::{Marker, Profile};
use stacktick_protocol::messages::{self, DumpedThread};

use super::frames::{Choice, Frame};
use crate::attach::ThreadIds;

/// JVMTI's bits, in the order in which they decide.
const JAVA_STATES: [(u32, &str); 4] =
    [(0x400, "BLOCKED"), (0x20, "TIMED_WAITING"), (0x10, "WAITING"), (0x4, "RUNNABLE")];
const JAVA_WAITS: [(u32, &str); 3] =
    [(0x400 | 0x100, "on object monitor"), (0x200, "parking"), (0x40, "sleeping")];

#[derive(Serialize)]
pub struct Dump {
    pub pid: u32,
    pub name: String,
    pub runtime: Option<String>,
    pub time: String,
    pub left_out: Vec<&'static str>,
    pub threads: Vec<Thread>,
}

#[derive(Serialize)]
pub struct Thread {
    pub name: String,
    pub tid: u32,
    pub virtual_id: Option<u64>,
    pub state: &'static str,
    pub java_state: Option<&'static str>,
    pub java_wait: Option<&'static str>,
    /// Why it has no frames, or only its top ones.
    pub error: Option<String>,
    pub frame_count: Option<usize>,
    pub java_frame_count: Option<usize>,
    /// The counts leave out the middle of the stack.
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<Vec<Frame>>,
}

impl Dump {
    pub fn new(
        pid: u32,
        raw: &messages::Dump,
        profile: &Profile,
        ids: &[ThreadIds],
        choice: &Choice,
    ) -> Self {
        let stacks = profile.samples.iter().map(|it| (profile.threads[it.thread].tid, it.stack));
        let stacks: HashMap<_, _> = stacks.collect();
        let ids: HashMap<_, _> = ids.iter().map(|ids| (ids.inner, ids.outer)).collect();
        let thread = |raw: &DumpedThread| {
            let stack = stacks.get(&raw.tid.into());
            let frames = stack.map(|&stack| choice.frames(profile, stack, &raw.places));
            Thread::new(raw, *ids.get(&raw.tid).unwrap_or(&raw.tid), frames, choice)
        };
        let process = profile.processes.rows().first().cloned().unwrap_or_default();
        let java_gaps = ["monitors and other locks", "unmounted virtual threads"];
        Self {
            pid,
            name: process.name,
            runtime: Some(process.runtime).filter(|runtime| !runtime.is_empty()),
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            left_out: if raw.is_java { java_gaps.into() } else { Vec::new() },
            threads: raw.threads.iter().map(thread).collect(),
        }
    }
}

impl Thread {
    fn new(raw: &DumpedThread, tid: u32, frames: Option<Vec<Frame>>, choice: &Choice) -> Self {
        let named = |names: &[(u32, &'static str)]| {
            names.iter().find(|name| raw.java_state.unwrap_or(0) & name.0 != 0).map(|name| name.1)
        };
        let count = |counts: fn(&&Frame) -> bool| {
            frames.as_ref().map(|frames| frames.iter().filter(counts).count())
        };
        Self {
            name: raw.name.clone(),
            tid,
            virtual_id: raw.virtual_id,
            state: match char::from_u32(raw.kernel_state) {
                Some('R') => "running",
                Some('D') => "uninterruptible",
                Some('T' | 't') => "stopped",
                _ => "sleeping",
            },
            java_state: named(&JAVA_STATES),
            java_wait: named(&JAVA_WAITS),
            error: raw.trouble.clone(),
            frame_count: count(|_| true),
            java_frame_count: count(|frame| frame.is_java() && !frame.awaiting),
            truncated: frames.iter().flatten().any(|frame| frame.is(Marker::Truncated)),
            frames: choice.window(frames.unwrap_or_default()),
        }
    }
}
