//! Encodes one process's samples, defining each name and call path the first time it is used.

mod compiled;
mod earlier;
mod timeline;

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem;
use std::time::Duration;

use prost::Message;
use rustc_hash::FxHashMap;

pub use self::compiled::WrittenCompilation;
pub use self::earlier::Earlier;
pub use self::timeline::WrittenSpan;
use super::{chunk, wire};
use crate::query::StackInterner;
use crate::{Event, Frame, FrameKind, Function, Id, LabelSet, Line, Location, Marker, Module};
use crate::{NativeAddress, PauseCoverage, Process, Sighting, StackNode};
use crate::{Table, Thread, ThreadRole, ThreadState};

/// A chunk is sealed once it holds about this much, well under what readers accept.
const CHUNK_TARGET: usize = 256 << 10;
/// Longer names are cut, and so is a longer command.
const MAX_TEXT: usize = 64 << 10;
/// What a hash table spends on an entry beyond its key's contents, roughly.
const ENTRY_OVERHEAD: usize = 40;
const REPEATED_WARNINGS: usize = 16;

/// A function is shown as `scope.name`, or as `name` alone.
#[derive(Clone, Copy, Default)]
pub struct FunctionName<'a> {
    pub scope: &'a str,
    pub name: &'a str,
    pub file: &'a str,
    pub signature: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct WrittenSample {
    pub unix_us: u64,
    pub weight: u64,
    pub thread: Id<Thread>,
    pub stack: Id<StackNode>,
    pub labels: Option<Id<LabelSet>>,
    pub state: ThreadState,
    pub sighting: Sighting,
}

impl WrittenSample {
    /// Of a running thread without labels.
    pub fn new(unix_us: u64, weight: u64, thread: Id<Thread>, stack: Id<StackNode>) -> Self {
        let (state, sighting) = (ThreadState::Running, Sighting::Throughout);
        Self { unix_us, weight, thread, stack, labels: None, state, sighting }
    }
}

/// What each chunk says of the time.
#[derive(Clone, Copy, Default)]
pub struct Clocks {
    /// Since 1970.
    pub now: Duration,
    /// Running totals in this file: see [`Process`].
    pub cpu: Duration,
    pub agent_cpu: Duration,
    pub agent_inline_cpu: Duration,
    /// The kernel's CPU clocks of the process, and of the children that it has reaped.
    pub own: Duration,
    pub children: Duration,
}

/// Ids belong to one generation: [`StreamWriter::forget`] makes all earlier ones meaningless.
#[derive(Default)]
pub struct StreamWriter {
    stream: u64,
    process: Option<wire::Process>,
    /// The first few, which each file of a rotating run repeats.
    warnings: Vec<(String, &'static [&'static str])>,
    ending: wire::Ending,
    pause_coverage: PauseCoverage,
    oldest_unexamined_us: Option<u64>,
    clocks: Clocks,
    known: Known,
    body: wire::Body,
    definitions: wire::Definitions,
    /// An upper estimate of the size of `body` and `definitions`, encoded.
    pending: usize,
    sealed: Vec<u8>,
}

#[derive(Default)]
struct Known {
    strings: FxHashMap<String, u32>,
    modules: FxHashMap<Module, u32>,
    biases: Vec<u64>,
    functions: FxHashMap<[u32; 4], u32>,
    locations: FxHashMap<wire::Location, u32>,
    nodes: Table<StackNode>,
    branches: StackInterner,
    threads: FxHashMap<wire::Thread, u32>,
    label_sets: FxHashMap<wire::LabelSet, u32>,
    bytes: usize,
}

impl StreamWriter {
    /// `stream` must differ from that of every other writer of the same file.
    pub fn new(stream: u64) -> Self {
        Self { stream, ..Self::default() }
    }

    /// For chunks that belong to no process.
    pub fn outside_processes(stream: u64) -> Self {
        let mut writer = Self::new(stream);
        writer.body.symbols = true;
        writer
    }

    /// May be called again as more becomes known. The CPU times are not taken from here.
    pub fn describe_process(&mut self, process: &Process) {
        let mut room = MAX_TEXT;
        let masked = crate::secrets::mask_command(&process.command);
        let command = masked.iter().map_while(|word| {
            let kept = (room > 0).then(|| cut(word, room).to_owned());
            room = room.saturating_sub(word.len() + 1);
            kept
        });
        self.process = Some(wire::Process {
            pid: process.pid,
            parent_pid: process.parent_pid,
            command: command.collect(),
            name: cut(&crate::secrets::mask_text(&process.name), MAX_TEXT).to_owned(),
            runtime: cut(&process.runtime, MAX_TEXT).to_owned(),
            architecture: cut(&process.architecture, MAX_TEXT).to_owned(),
            start_clock_us: 0,
        });
        self.body.process = self.process.clone();
        self.pending += 1;
    }

    /// The CPU time that the process had used when the agent began. It follows the first
    /// [`Self::describe_process`].
    pub fn set_start_clock(&mut self, clock: Duration) {
        self.body.process.iter_mut().for_each(|it| it.start_clock_us = clock.as_micros() as u64);
    }

    /// For the next chunks.
    pub fn set_clocks(&mut self, clocks: Clocks) {
        self.clocks = clocks;
    }

    /// Says that the process `pid` runs `program` without the agent. An empty cause takes that back.
    pub fn escape(&mut self, pid: u32, program: &str, cause: &str) {
        self.body.escapes.push(wire::Escape { pid, program: program.into(), cause: cause.into() });
        self.grew(program.len() + cause.len() + 16);
    }

    /// What a child and its descendants have used in all.
    pub fn reaped(&mut self, pid: u32, cost: Duration) {
        self.body.reaped.extend([pid.into(), cost.as_micros() as u64]);
        self.grew(16);
    }

    /// What the kernel has charged to the whole run.
    pub fn set_charged(&mut self, cost: Duration) {
        self.body.charged_us = cost.as_micros() as u64;
    }

    pub fn set_memory_growth(&mut self, bytes: u64) {
        self.body.memory_growth = bytes;
    }

    pub fn module(&mut self, module: &Module, bias: u64) -> Id<Module> {
        let (number, new) = number_of(&mut self.known.modules, module);
        if new {
            let (file_size, file_modified_ns) = module.file_stamp.unwrap_or_default();
            let (path, build_id) = (module.path.clone(), module.build_id.clone());
            let size = path.len() + build_id.len() + 40;
            start_at(&mut self.definitions.first_module, number);
            let row = wire::Module { path, build_id, file_size, file_modified_ns, bias };
            self.definitions.modules.push(row);
            self.known.biases.push(bias);
            self.defined(size);
        }
        id(number)
    }

    pub fn function(&mut self, name: FunctionName) -> Id<Function> {
        let strings = [name.scope, name.name, name.file, name.signature].map(|s| self.string(s));
        let (number, new) = number_of(&mut self.known.functions, &strings);
        if new {
            start_at(&mut self.definitions.first_function, number);
            self.definitions.functions.extend(strings);
            self.defined(20);
        }
        id(number)
    }

    /// `frames` go outermost first, and must not be empty.
    pub fn location(&mut self, address: Option<NativeAddress>, frames: &[Frame]) -> Id<Location> {
        id(self.location_number(wire::Location {
            module: number(address.map(|address| address.module)),
            offset: address.map_or(0, |address| address.offset),
            frames: frames.iter().flat_map(encode_frame).collect(),
            compilation: 0,
        }))
    }

    fn location_number(&mut self, row: wire::Location) -> u32 {
        let (number, new) = number_of(&mut self.known.locations, &row);
        if new {
            start_at(&mut self.definitions.first_location, number);
            let size = 32 + 5 * row.frames.len();
            self.definitions.locations.push(row);
            self.defined(size);
        }
        number
    }

    /// A location that is one frame with nothing but a name.
    pub fn named_location(&mut self, name: &str, kind: FrameKind) -> Id<Location> {
        let function = self.function(FunctionName { name, ..FunctionName::default() });
        self.location(None, &[Frame::new(function, kind)])
    }

    pub fn marker(&mut self, marker: Marker) -> Id<Location> {
        self.named_location(marker.name(), FrameKind::Marker)
    }

    pub fn node(&mut self, caller: Option<Id<StackNode>>, at: Id<Location>) -> Id<StackNode> {
        let Known { nodes, branches, .. } = &mut self.known;
        let count = nodes.len();
        let node = branches.intern(nodes, StackNode { caller, location: at });
        if nodes.len() > count {
            let own = number(Some(node));
            start_at(&mut self.definitions.first_node, own);
            let distance = if caller.is_some() { own - number(caller) } else { 0 };
            self.definitions.nodes.extend([distance, number(Some(at))]);
            self.defined(10);
        }
        node
    }

    pub fn thread(&mut self, tid: u64, name: &str, role: ThreadRole) -> Id<Thread> {
        let row = wire::Thread { tid, name: cut(name, MAX_TEXT).to_owned(), role: role.into() };
        let (number, new) = number_of(&mut self.known.threads, &row);
        if new {
            let size = row.name.len() + 24;
            start_at(&mut self.definitions.first_thread, number);
            self.definitions.threads.push(row);
            self.defined(size);
        }
        id(number)
    }

    pub fn label_set(&mut self, labels: &LabelSet) -> Id<LabelSet> {
        let texts = labels.0.iter().flat_map(|(key, value)| [key, value]);
        let row = wire::LabelSet { pairs: texts.map(|text| self.string(text)).collect() };
        let (number, new) = number_of(&mut self.known.label_sets, &row);
        if new {
            start_at(&mut self.definitions.first_label_set, number);
            self.definitions.label_sets.push(row);
            self.defined(8 + 10 * labels.0.len());
        }
        id(number)
    }

    /// Puts an event before those that follow, whichever is sampled first.
    pub fn announce(&mut self, event: &Event) {
        self.block(event);
    }

    fn block(&mut self, event: &Event) -> &mut wire::Samples {
        let blocks = &mut self.body.samples;
        let (unit, period) = (event.unit.into(), event.period);
        let same = |block: &wire::Samples| {
            (&block.event, block.unit, block.period) == (&event.name, unit, period)
        };
        let index = blocks.iter().position(same).unwrap_or_else(|| {
            blocks.push(wire::Samples {
                event: event.name.clone(),
                unit,
                period,
                ..Default::default()
            });
            blocks.len() - 1
        });
        &mut blocks[index]
    }

    /// A sample's weight must be at least 1.
    pub fn sample(&mut self, event: &Event, sample: WrittenSample) {
        self.keyed_sample(event, sample, 0);
    }

    /// Says whether the samples with keys outlast the stream, should it end here.
    pub fn set_ending(&mut self, ending: wire::Ending) {
        if mem::replace(&mut self.ending, ending) != ending {
            self.grew(2);
        }
    }

    /// Takes back a sample of this file.
    pub fn withdraw(&mut self, key: u64) {
        self.body.withdrawn.push(key);
        self.grew(10);
    }

    /// A sample that may be [withdrawn](Self::withdraw). No other may have its key, unless that is 0.
    pub fn keyed_sample(&mut self, event: &Event, sample: WrittenSample, key: u64) {
        let block = self.block(event);
        let row = block.times.len();
        block.times.push(sample.unix_us as i64);
        block.threads.push(number(Some(sample.thread)));
        block.nodes.push(number(Some(sample.stack)));
        push_unless_default(&mut block.extra_weights, row, sample.weight.saturating_sub(1));
        push_unless_default(&mut block.label_sets, row, number(sample.labels));
        push_unless_default(&mut block.states, row, sample.state.into());
        push_unless_default(&mut block.keys, row, key);
        let sighting = match sample.sighting {
            Sighting::Throughout => 0,
            Sighting::InCrowd => 1,
            Sighting::Once { after_us } => after_us.saturating_add(2),
        };
        push_unless_default(&mut block.sightings, row, sighting);
        self.grew(51);
    }

    /// Says why samples with the stack `[lost]` were written.
    pub fn loss(&mut self, event: &Event, cause: &str, weight: u64) {
        let (cause, event) = (cut(cause, MAX_TEXT).to_owned(), event.name.clone());
        let size = cause.len() + event.len() + 20;
        self.body.losses.push(wire::Loss { cause, weight, event });
        self.grew(size);
    }

    pub fn warning(&mut self, text: &str) {
        self.warning_about(&[], text);
    }

    /// Only reports of these events show it. None stands for all.
    pub fn warning_about(&mut self, events: &'static [&'static str], text: &str) {
        let text = cut(text, MAX_TEXT).to_owned();
        if self.warnings.len() < REPEATED_WARNINGS {
            self.warnings.push((text.clone(), events));
        }
        let size = text.len() + 16 * (1 + events.len());
        match Vec::from_iter(events.iter().map(|&event| event.to_owned())) {
            events if events.is_empty() => self.body.warnings.push(text),
            events => self.body.event_warnings.push(wire::EventWarning { text, events }),
        }
        self.grew(size);
    }

    /// Whether anything but the clocks has changed since the last [`Self::take_chunks`].
    pub fn has_news(&self) -> bool {
        self.pending > 0 || !self.sealed.is_empty()
    }

    /// Roughly how much memory [`Self::forget`] would free.
    pub fn remembered_bytes(&self) -> usize {
        self.known.bytes
    }

    /// Starts a generation, whose chunks can be read without any earlier one.
    pub fn forget(&mut self) -> Earlier {
        if self.pending > 0 {
            self.seal();
        }
        self.body.generation = self.body.generation.wrapping_add(1);
        self.body.process = self.process.clone();
        Earlier::new(mem::take(&mut self.known))
    }

    /// As [`Self::forget`], for chunks that go to another file.
    pub fn begin_file(&mut self) -> Earlier {
        let earlier = self.forget();
        for (text, events) in mem::take(&mut self.warnings) {
            self.warning_about(events, &text);
        }
        earlier
    }

    /// Everything so far, as bytes to append to the recording.
    pub fn take_chunks(&mut self) -> Vec<u8> {
        self.seal();
        mem::take(&mut self.sealed)
    }

    fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let text = cut(text, MAX_TEXT);
        let (number, new) = number_of(&mut self.known.strings, text);
        if new {
            start_at(&mut self.definitions.first_string, number);
            self.definitions.strings.push(text.to_owned());
            self.defined(text.len() + 4);
        }
        number
    }

    fn defined(&mut self, size: usize) {
        self.known.bytes += size + ENTRY_OVERHEAD;
        self.grew(size);
    }

    fn grew(&mut self, size: usize) {
        self.pending += size;
        if self.pending > CHUNK_TARGET {
            self.seal();
        }
    }

    fn seal(&mut self) {
        let wire::Body { generation, symbols, .. } = self.body;
        let next = wire::Body { generation, symbols, ..Default::default() };
        let micros = |time: Duration| time.as_micros() as u64;
        let time_us = micros(self.clocks.now);
        let mut body = wire::Body {
            ending: self.ending as i32,
            pause_coverage: self.pause_coverage as i32,
            time_us,
            cpu_us: micros(self.clocks.cpu),
            agent_cpu_us: micros(self.clocks.agent_cpu),
            agent_inline_cpu_us: micros(self.clocks.agent_inline_cpu),
            own_clock_us: micros(self.clocks.own),
            children_clock_us: micros(self.clocks.children),
            ..mem::replace(&mut self.body, next)
        };
        body.definitions = Some(mem::take(&mut self.definitions));
        let spans = body.spans.iter_mut().map(|spans| &mut spans.times);
        for times in body.samples.iter_mut().map(|block| &mut block.times).chain(spans) {
            let mut previous = time_us as i64;
            for time in times {
                *time = time.wrapping_sub(mem::replace(&mut previous, *time));
            }
        }
        chunk::seal(self.stream, &body.encode_to_vec(), &mut self.sealed);
        self.pending = 0;
    }
}

/// The key's number, and whether it has just been given.
fn number_of<K, Q>(numbers: &mut FxHashMap<K, u32>, key: &Q) -> (u32, bool)
where
    K: Borrow<Q> + Eq + Hash,
    Q: ToOwned<Owned = K> + Eq + Hash + ?Sized,
{
    if let Some(&number) = numbers.get(key) {
        return (number, false);
    }
    let number = numbers.len() as u32 + 1;
    numbers.insert(key.to_owned(), number);
    (number, true)
}

fn start_at(first: &mut u32, number: u32) {
    if *first == 0 {
        *first = number;
    }
}

fn id<T>(number: u32) -> Id<T> {
    Id::from_index(number as usize - 1)
}

fn number<T>(id: Option<Id<T>>) -> u32 {
    id.map_or(0, |id| id.index() as u32 + 1)
}

fn encode_frame(frame: &Frame) -> [u32; 4] {
    let flag = |set: bool, bit: u32| if set { bit } else { 0 };
    let flags = (frame.kind as u32) << wire::KIND_SHIFT
        | flag(frame.inlined, wire::INLINED)
        | flag(frame.hidden, wire::HIDDEN)
        | flag(frame.line == Line::NativeMethod, wire::NATIVE_METHOD);
    let line = if let Line::Number(line) = frame.line { line } else { 0 };
    let bytecode_index = frame.bytecode_index.map_or(0, |index| index.wrapping_add(1));
    [number(Some(frame.function)), flags, line, bytecode_index]
}

fn push_unless_default<T: Clone + Default + PartialEq>(column: &mut Vec<T>, row: usize, value: T) {
    if value != T::default() {
        column.resize(row, T::default());
        column.push(value);
    }
}

fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
