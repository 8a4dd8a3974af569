//! Stretches of time that are no samples: spans, a VM's pauses, and the account of memory. They name processes and threads by
//! their ids, and so stay as they are when samples are chosen.

use crate::{Id, MemoryReading, Profile, Table, Thread, ThreadRole};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub span_names: Table<SpanName>,
    /// In no particular order.
    pub spans: Vec<Span>,
    /// How many more ended while the buffers were full.
    pub lost_spans: u64,
    /// In no particular order.
    pub pauses: Vec<Pause>,
    pub pause_coverage: PauseCoverage,
    /// In no particular order.
    pub memory: Vec<MemoryReading>,
}

/// A label, or with an empty key a traced method. Both come from the profiled program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpanName {
    pub key: String,
    pub value: String,
}

impl std::fmt::Display for SpanName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { key, value } = self;
        if key.is_empty() { f.write_str(value) } else { write!(f, "{key}={value}") }
    }
}

/// A thread, whatever names it has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadKey {
    pub pid: u32,
    pub tid: u64,
    pub is_virtual: bool,
}

impl ThreadKey {
    pub fn of(profile: &Profile, thread: &Thread) -> Self {
        let (pid, tid) = (profile.processes[thread.process].pid, thread.tid);
        Self { pid, tid, is_virtual: thread.role == ThreadRole::Virtual }
    }
}

/// A label's stretch, or one call of a traced method.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub name: Id<SpanName>,
    pub thread: ThreadKey,
    /// It may have begun before the profile, in an earlier file of a rotating recording.
    pub end_ns: u64,
    pub length_ns: u64,
    /// How many it stands for: more than 1 where short ones were thinned out.
    pub weight: f32,
}

impl Span {
    pub fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.length_ns)
    }
}

/// One stop of a JVM, from when it asked its threads to stand still until it let them go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    pub pid: u32,
    pub end_ns: u64,
    pub length_ns: u64,
    /// The first part of it, until the last thread stood still: its time to safepoint.
    pub reaching_ns: u64,
    /// Empty if unknown.
    pub cause: String,
}

impl Pause {
    /// What is shown for an empty cause.
    pub const UNKNOWN_CAUSE: &str = "VM operation";

    pub fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.length_ns)
    }
}

/// Which pauses were looked for. The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum PauseCoverage {
    None = 0,
    Collections = 1,
    All = 2,
}

impl Timeline {
    /// Gives each end the time that `moved` makes of it.
    pub(crate) fn move_ends(&mut self, moved: impl Fn(u64) -> u64) {
        let pauses = self.pauses.iter_mut().map(|pause| &mut pause.end_ns);
        let ends = self.spans.iter_mut().map(|span| &mut span.end_ns).chain(pauses);
        let ends = ends.chain(self.memory.iter_mut().map(|reading| &mut reading.time_ns));
        ends.for_each(|end| *end = moved(*end));
    }

    /// Names are not interned here, so equal ones may have several rows.
    pub(crate) fn append(&mut self, other: Self) {
        let names = other.span_names.rows().iter();
        let ids = Vec::from_iter(names.map(|name| self.span_names.push(name.clone())));
        let spans = other.spans.into_iter();
        self.spans.extend(spans.map(|span| Span { name: ids[span.name.index()], ..span }));
        self.lost_spans = self.lost_spans.saturating_add(other.lost_spans);
        self.pauses.extend(other.pauses);
        self.memory.extend(other.memory);
        self.pause_coverage = self.pause_coverage.max(other.pause_coverage);
    }
}
