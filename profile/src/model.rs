//! A profile in memory. Every reader produces one and every exporter takes one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Audit, Compilation, CompilationId, Function, Id, Location, Module, Table, Timeline};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// Unix time in nanoseconds, or 0 if unknown. Sample times count from here.
    pub start_unix_ns: u64,
    pub duration_ns: u64,
    /// Shared by the files of one rotating recording. 0 if unknown.
    pub run: u64,
    /// In the order in which they were asked for.
    pub events: Table<Event>,
    /// In order of their start, so the first is the command that was recorded.
    pub processes: Table<Process>,
    pub threads: Table<Thread>,
    pub modules: Table<Module>,
    /// The modules whose symbols came with the recording, which so does not need their binaries.
    pub symbolized: BTreeSet<Id<Module>>,
    /// The JIT code that was hot enough to be kept.
    pub compilations: BTreeMap<CompilationId, Arc<Compilation>>,
    pub functions: Table<Function>,
    pub locations: Table<Location>,
    /// A tree of call paths. A node's caller always comes before it.
    pub stacks: Table<StackNode>,
    pub label_sets: Table<LabelSet>,
    /// In no particular order.
    pub samples: Vec<Sample>,
    /// Looks at waits for locks. A profile that is made of chosen samples has none.
    pub holdings: Vec<Holding>,
    /// The samples of a snapshot that no longer count. A profile of chosen samples has none either.
    pub freed: Vec<Freed>,
    pub timeline: Timeline,
    /// Why the samples whose stack is `[lost]` were lost.
    pub losses: Vec<Loss>,
    /// What a reader of the profile must be told, such as a damaged chunk or a fallback.
    pub warnings: Vec<String>,
    /// The warnings that concern only some events, with the names of those.
    pub warned_events: BTreeMap<String, Vec<String>>,
    pub audit: Audit,
}

impl Profile {
    /// The warnings that concern any of these events.
    pub fn warnings_about<'a>(&'a self, events: &'a [Event]) -> impl Iterator<Item = &'a String> {
        self.warnings.iter().filter(|&warning| {
            let concerned = self.warned_events.get(warning);
            concerned.is_none_or(|names| events.iter().any(|event| names.contains(&event.name)))
        })
    }

    pub fn process_of(&self, sample: &Sample) -> &Process {
        &self.processes[self.threads[sample.thread].process]
    }

    /// The locations of a stack, innermost first.
    pub fn walk(&self, stack: Id<StackNode>) -> impl Iterator<Item = &Location> {
        std::iter::successors(Some(stack), |&node| self.stacks[node].caller)
            .map(|node| &self.locations[self.stacks[node].location])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    /// 0 in formats without timestamps.
    pub time_ns: u64,
    /// How many of the event's periods the sample stands for.
    pub weight: u64,
    /// How many samples were taken to make this one: 1, unless a format has added up equal stacks.
    /// 0 if it has, and does not say how many.
    pub observations: u32,
    pub event: Id<Event>,
    pub thread: Id<Thread>,
    /// The innermost node.
    pub stack: Id<StackNode>,
    pub labels: Option<Id<LabelSet>>,
    pub state: ThreadState,
    pub sighting: Sighting,
}

/// When a sample's thread was in fact seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sighting {
    /// At the sample's time, and for as long as it lasts.
    #[default]
    Throughout,
    /// At one moment, this long after its time.
    Once { after_us: u32 },
    /// At its time. It also stands for threads that were not looked at, and so has no length.
    InCrowd,
}

/// One look at a wait for a lock, and at the thread that held the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    /// Its weight is the waiting time that the look stands for.
    pub wait: Sample,
    /// A holder that is unknown has a nameless thread, and a marker for its stack.
    pub thread: Id<Thread>,
    pub stack: Id<StackNode>,
    pub state: ThreadState,
}

/// An allocation that was live for a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freed {
    pub sample: Sample,
    pub end_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    pub caller: Option<Id<StackNode>>,
    pub location: Id<Location>,
}

/// What was sampled. A sample measures `weight * period` of `unit`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// `cpu`, `wall`, `alloc`, `live`, `lock`, or another tool's name.
    pub name: String,
    pub unit: Unit,
    /// The sampling interval for `cpu` and `wall`; otherwise 1.
    pub period: u64,
}

impl Event {
    /// Whether it is a state at the profile's end, which a later profile replaces and does not add to.
    pub fn is_snapshot(&self) -> bool {
        matches!(&*self.name, "live" | "nativemem-live" | "retained")
    }

    /// Whether its weights count intervals of time.
    pub fn is_clock(&self) -> bool {
        self.unit == Unit::Nanoseconds && self.period > 1
    }

    /// Whether it counts everything, and so has no sampling error.
    pub fn is_exact(&self) -> bool {
        self.name == "retained"
    }
}

/// The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Unit {
    Count = 0,
    Nanoseconds = 1,
    Bytes = 2,
}

impl Unit {
    /// pprof, OTLP and our JSON agree on these.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
        }
    }
}

/// One program image: a process that calls `exec` appears once for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    /// 0 if unknown.
    pub pid: u32,
    pub parent_pid: u32,
    /// The executable's file name.
    pub name: String,
    pub command: Vec<String>,
    /// The VM and how its stacks were walked, or empty for a native program.
    pub runtime: String,
    /// `x86_64` or `aarch64`, or empty if unknown.
    pub architecture: String,
    /// CPU time that the kernel charged to the program while it was sampled.
    pub cpu_ns: u64,
    /// CPU time of the agent's own thread, which `cpu_ns` leaves out.
    pub agent_cpu_ns: u64,
    /// The part of `cpu_ns` that went into the agent's start and its signal handler.
    pub agent_inline_cpu_ns: u64,
    /// By how many bytes its anonymous resident memory grew at most, if allocations were sampled.
    pub memory_growth: u64,
    /// For the event `retained`: how long the VM was stopped, and how many objects were found.
    pub heap_walk_ns: u64,
    pub heap_objects: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: Id<Process>,
    /// The kernel's id, a virtual thread's Java id, or 0 if unknown.
    pub tid: u64,
    pub name: String,
    pub role: ThreadRole,
}

/// The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum ThreadRole {
    Application = 0,
    /// A Java virtual thread, which runs application code too.
    Virtual = 1,
    Jit = 2,
    Gc = 3,
    /// The rest of a VM's housekeeping.
    Vm = 4,
}

/// The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum ThreadState {
    Running = 0,
    Sleeping = 1,
}

/// Keys and values, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSet(pub Vec<(String, String)>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The name of the event whose periods the weight counts.
    pub event: String,
    pub cause: String,
    pub weight: u64,
}
