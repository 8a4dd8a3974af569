//! The protobuf message inside a chunk. Field numbers never change their meaning.
//!
//! Ids count from 1 within a stream's generation, and 0 means none. Each list of definitions
//! states its first id, so that a missing chunk shifts nothing.

use prost::Message;

#[derive(Message)]
pub struct Body {
    /// Rises when the writer forgets its definitions, to bound its memory.
    #[prost(uint32, tag = "1")]
    pub generation: u32,
    /// Unix microseconds, at or after the chunk's last sample.
    #[prost(uint64, tag = "2")]
    pub time_us: u64,
    /// Totals since the stream began.
    #[prost(uint64, tag = "3")]
    pub cpu_us: u64,
    #[prost(uint64, tag = "4")]
    pub agent_cpu_us: u64,
    #[prost(message, optional, tag = "5")]
    pub process: Option<Process>,
    #[prost(message, optional, tag = "6")]
    pub definitions: Option<Definitions>,
    #[prost(message, repeated, tag = "7")]
    pub samples: Vec<Samples>,
    #[prost(message, repeated, tag = "8")]
    pub losses: Vec<Loss>,
    #[prost(string, repeated, tag = "9")]
    pub warnings: Vec<String>,
    /// The locations of this chunk replace those at the same address in every stream.
    #[prost(bool, tag = "10")]
    pub symbols: bool,
    /// In a file's first chunk. Times count from here.
    #[prost(uint64, tag = "11")]
    pub file_start_us: u64,
    /// The keys of earlier samples that no longer count, such as allocations that were freed.
    #[prost(uint64, repeated, tag = "12")]
    pub withdrawn: Vec<u64>,
    /// Only that of a stream's last chunk counts.
    #[prost(enumeration = "Ending", tag = "13")]
    pub ending: i32,
    /// The part of `cpu_us` that the agent used on the host's threads.
    #[prost(uint64, tag = "14")]
    pub agent_inline_cpu_us: u64,
    /// The kernel's CPU clocks of the process, and of the children that it has reaped.
    #[prost(uint64, tag = "15")]
    pub own_clock_us: u64,
    #[prost(uint64, tag = "16")]
    pub children_clock_us: u64,
    #[prost(message, repeated, tag = "17")]
    pub escapes: Vec<Escape>,
    /// Two numbers each: a child's pid, and the microseconds that it and its descendants used.
    #[prost(uint64, repeated, tag = "18")]
    pub reaped: Vec<u64>,
    /// What the kernel charged to the whole tree, as `record` saw it.
    #[prost(uint64, tag = "19")]
    pub charged_us: u64,
    #[prost(message, repeated, tag = "20")]
    pub event_warnings: Vec<EventWarning>,
    /// In a file's first chunk: the process that began the run, and when that process started.
    #[prost(uint32, tag = "21")]
    pub owner_pid: u32,
    #[prost(uint64, tag = "22")]
    pub owner_start: u64,
    /// In a file's first chunk: the run took a numbered name, as another had the one it asked for.
    #[prost(bool, tag = "23")]
    pub is_renamed: bool,
    #[prost(uint64, tag = "24")]
    pub memory_growth: u64,
    #[prost(message, optional, tag = "25")]
    pub spans: Option<Spans>,
    #[prost(message, repeated, tag = "26")]
    pub pauses: Vec<Pause>,
    #[prost(enumeration = "crate::PauseCoverage", tag = "27")]
    pub pause_coverage: i32,
    #[prost(message, repeated, tag = "28")]
    pub holdings: Vec<Holding>,
    #[prost(message, repeated, tag = "29")]
    pub memory: Vec<Memory>,
    #[prost(uint64, tag = "30")]
    pub heap_walk_ns: u64,
    #[prost(uint64, tag = "31")]
    pub heap_objects: u64,
    #[prost(message, repeated, tag = "32")]
    pub compilations: Vec<Compilation>,
}

/// See [`crate::Compilation`].
#[derive(Message)]
pub struct Compilation {
    /// Unique in its stream. It outlasts generations.
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub code: Vec<u8>,
    /// A function id.
    #[prost(uint32, tag = "3")]
    pub method: u32,
    /// Three numbers each: the scope's number minus its caller's (0 for none), a function id, a line.
    #[prost(uint32, repeated, tag = "4")]
    pub scopes: Vec<u32>,
    /// Two numbers each: an offset minus the one before, and a scope's number, from 1.
    #[prost(uint32, repeated, tag = "5")]
    pub described: Vec<u32>,
}

/// See [`crate::MemoryReading`].
#[derive(Message)]
pub struct Memory {
    /// Unix time.
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint64, repeated, tag = "2")]
    pub parts: Vec<u64>,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub alloc_interval: u64,
    #[prost(uint64, tag = "5")]
    pub unexamined_us: u64,
}

/// Columns, of which the last two may be cut short where only zeros follow.
#[derive(Message)]
pub struct Spans {
    /// Of their ends, in the manner of a sample's.
    #[prost(sint64, repeated, tag = "1")]
    pub times: Vec<i64>,
    #[prost(uint64, repeated, tag = "2")]
    pub lengths_ns: Vec<u64>,
    /// Twice the thread's id, plus 1 for a virtual thread.
    #[prost(uint64, repeated, tag = "3")]
    pub threads: Vec<u64>,
    /// String ids.
    #[prost(uint32, repeated, tag = "4")]
    pub values: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    pub keys: Vec<u32>,
    /// A shorter span was kept with a chance of its length over this.
    #[prost(uint64, repeated, tag = "6")]
    pub floors_ns: Vec<u64>,
    #[prost(uint64, tag = "7")]
    pub lost: u64,
}

#[derive(Message)]
pub struct Pause {
    /// Unix time.
    #[prost(uint64, tag = "1")]
    pub start_us: u64,
    #[prost(uint64, tag = "2")]
    pub length_ns: u64,
    #[prost(uint64, tag = "3")]
    pub reaching_ns: u64,
    #[prost(string, tag = "4")]
    pub cause: String,
}

/// A look at a wait of the event `lock`. The holder's node is 0 if it is unknown.
#[derive(Message)]
pub struct Holding {
    /// Unix time.
    #[prost(uint64, tag = "1")]
    pub time_us: u64,
    #[prost(uint64, tag = "2")]
    pub weight: u64,
    #[prost(uint32, tag = "3")]
    pub thread: u32,
    #[prost(uint32, tag = "4")]
    pub node: u32,
    #[prost(uint32, tag = "5")]
    pub label_set: u32,
    #[prost(uint32, tag = "6")]
    pub holder_thread: u32,
    #[prost(uint32, tag = "7")]
    pub holder_node: u32,
    #[prost(int32, tag = "8")]
    pub holder_state: i32,
}

/// A program that runs without the agent. An empty cause takes an earlier note back.
#[derive(Message)]
pub struct Escape {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "2")]
    pub program: String,
    #[prost(string, tag = "3")]
    pub cause: String,
}

#[derive(Message)]
pub struct EventWarning {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(string, repeated, tag = "2")]
    pub events: Vec<String>,
}

/// What is about to become of a process, and so of its heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Ending {
    None = 0,
    Exit = 1,
    Exec = 2,
}

#[derive(Clone, Message)]
pub struct Process {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub parent_pid: u32,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub command: Vec<String>,
    #[prost(string, tag = "5")]
    pub runtime: String,
    /// Its CPU clock as the agent began, if all before that belongs to the run and to this file.
    #[prost(uint64, tag = "6")]
    pub start_clock_us: u64,
    #[prost(string, tag = "7")]
    pub architecture: String,
}

#[derive(Message)]
pub struct Definitions {
    #[prost(uint32, tag = "1")]
    pub first_string: u32,
    #[prost(string, repeated, tag = "2")]
    pub strings: Vec<String>,
    #[prost(uint32, tag = "3")]
    pub first_module: u32,
    #[prost(message, repeated, tag = "4")]
    pub modules: Vec<Module>,
    #[prost(uint32, tag = "5")]
    pub first_function: u32,
    /// Four string ids each: scope, name, file, signature.
    #[prost(uint32, repeated, tag = "6")]
    pub functions: Vec<u32>,
    #[prost(uint32, tag = "7")]
    pub first_location: u32,
    #[prost(message, repeated, tag = "8")]
    pub locations: Vec<Location>,
    #[prost(uint32, tag = "9")]
    pub first_node: u32,
    /// Two numbers each: the node's id minus its caller's (0 for a root), and a location id.
    #[prost(uint32, repeated, tag = "10")]
    pub nodes: Vec<u32>,
    #[prost(uint32, tag = "11")]
    pub first_thread: u32,
    #[prost(message, repeated, tag = "12")]
    pub threads: Vec<Thread>,
    #[prost(uint32, tag = "13")]
    pub first_label_set: u32,
    #[prost(message, repeated, tag = "14")]
    pub label_sets: Vec<LabelSet>,
}

#[derive(Message)]
pub struct Module {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub file_size: u64,
    #[prost(uint64, tag = "4")]
    pub file_modified_ns: u64,
    /// What the loader added to the file's addresses.
    #[prost(uint64, tag = "5")]
    pub bias: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Location {
    #[prost(uint32, tag = "1")]
    pub module: u32,
    #[prost(uint64, tag = "2")]
    pub offset: u64,
    /// Four numbers a frame, outermost first: function id, flags, line, bytecode index plus 1.
    #[prost(uint32, repeated, tag = "3")]
    pub frames: Vec<u32>,
    /// In place of a module: the number of the JIT code that `offset` is in.
    #[prost(uint32, tag = "4")]
    pub compilation: u32,
}

/// A frame's flags hold its kind above these bits.
pub const INLINED: u32 = 1;
pub const HIDDEN: u32 = 2;
pub const NATIVE_METHOD: u32 = 4;
pub const KIND_SHIFT: u32 = 3;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Thread {
    #[prost(uint64, tag = "1")]
    pub tid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub role: i32,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct LabelSet {
    /// A key's string id, then its value's.
    #[prost(uint32, repeated, tag = "1")]
    pub pairs: Vec<u32>,
}

/// One event's samples, as columns. The last five may be cut short where only defaults follow.
#[derive(Message)]
pub struct Samples {
    #[prost(string, tag = "1")]
    pub event: String,
    #[prost(int32, tag = "2")]
    pub unit: i32,
    #[prost(uint64, tag = "3")]
    pub period: u64,
    /// Unix microseconds: the first relative to the chunk's time, the rest to the one before.
    #[prost(sint64, repeated, tag = "4")]
    pub times: Vec<i64>,
    #[prost(uint32, repeated, tag = "5")]
    pub threads: Vec<u32>,
    #[prost(uint32, repeated, tag = "6")]
    pub nodes: Vec<u32>,
    /// Each weight minus 1.
    #[prost(uint64, repeated, tag = "7")]
    pub extra_weights: Vec<u64>,
    #[prost(uint32, repeated, tag = "8")]
    pub label_sets: Vec<u32>,
    #[prost(int32, repeated, tag = "9")]
    pub states: Vec<i32>,
    /// For a sample that may be withdrawn. Keys outlast generations.
    #[prost(uint64, repeated, tag = "10")]
    pub keys: Vec<u64>,
    /// 0 for a thread seen throughout, 1 in a crowd, and else 2 more than the microseconds after
    /// which it was seen once.
    #[prost(uint32, repeated, tag = "11")]
    pub sightings: Vec<u32>,
}

#[derive(Message)]
pub struct Loss {
    #[prost(string, tag = "1")]
    pub cause: String,
    #[prost(uint64, tag = "2")]
    pub weight: u64,
    #[prost(string, tag = "3")]
    pub event: String,
}
