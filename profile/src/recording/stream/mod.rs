//! Turns the chunks of each stream into rows of one profile.

mod compiled;
mod exits;
mod timeline;

use std::cmp::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};

use self::exits::Exit;
use super::audit::Auditor;
use super::{Ending, Error, wire};
use crate::{CompilationId, CompiledAddress};
use crate::{
    Event, Frame, FrameKind, Freed, Function, Id, Interner, LabelSet, Line, Location, Loss,
};
use crate::{Marker, Module, NativeAddress, Process, Profile, Sample, StackNode, Thread};
use crate::{Sighting, SpanName, ThreadRole, ThreadState, Unit};

const DAMAGE: &str = "their stacks were in a damaged part of the recording";

/// The profile so far, which all streams add to. Its times are Unix times until the end.
#[derive(Default)]
pub(super) struct Assembly {
    profile: Profile,
    events: Interner<Event>,
    threads: Interner<Thread>,
    modules: Interner<Module>,
    functions: Interner<Function>,
    locations: Interner<Location>,
    stacks: crate::query::StackInterner,
    label_sets: Interner<LabelSet>,
    span_names: Interner<SpanName>,
    symbols: FxHashMap<NativeAddress, Vec<Frame>>,
    /// By event and cause.
    losses: FxHashMap<(String, String), u64>,
    warned: FxHashSet<String>,
    auditor: Auditor,
    end_unix_ns: u64,
    /// The positions of samples that no longer count.
    withdrawn: FxHashSet<usize>,
    exits: Vec<Exit>,
    /// Bytes that the profile may still take, which stops a decompression bomb.
    budget: usize,
}

impl Assembly {
    pub fn for_input_of(len: usize) -> Self {
        Self { budget: (128 << 20) + len.saturating_mul(128), ..Self::default() }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Error::TooLarge)?;
        Ok(())
    }

    pub fn warn(&mut self, text: String) {
        if self.warned.insert(text.clone()) {
            self.profile.warnings.push(text);
        }
    }

    pub fn finish(mut self, run_start: Option<u64>) -> Result<Profile, Error> {
        // Any number of locations may share an address, and each gets a copy of its frames.
        let addresses = self.profile.locations.rows().iter().filter_map(|row| row.address);
        let copies = addresses.filter_map(|address| self.symbols.get(&address));
        self.spend(copies.map(|frames| size_of_val(&frames[..])).sum())?;
        let mut profile = Profile { audit: self.auditor.finish(), ..self.profile };
        profile.symbolized.extend(self.symbols.keys().map(|address| address.module));
        for id in (0..profile.locations.len()).map(Id::from_index) {
            let location: &mut Location = &mut profile.locations[id];
            if let Some(frames) = location.address.and_then(|address| self.symbols.get(&address)) {
                location.needs_symbols = matches!(frames[..], [Frame { line: Line::Unknown, .. }]);
                location.frames.clone_from(frames);
            } else if let Some(address) = location.address {
                profile.symbolized.remove(&address.module);
            }
        }
        put_command_first(&mut profile);
        let whole = run_start.unwrap_or(0)..self.end_unix_ns;
        exits::withdraw(&mut profile, self.exits, whole, &mut self.withdrawn);
        if !self.withdrawn.is_empty() {
            let mut positions = 0..;
            profile
                .samples
                .retain(|_| positions.next().is_some_and(|at| !self.withdrawn.contains(&at)));
        }
        let first_sample = profile.samples.iter().map(|sample| sample.time_ns).min();
        let start = run_start.into_iter().chain(first_sample).min().unwrap_or(self.end_unix_ns);
        profile.timeline.move_ends(|time| time.saturating_sub(start));
        profile
            .holdings
            .iter_mut()
            .for_each(|it| it.wait.time_ns = it.wait.time_ns.saturating_sub(start));
        for Freed { sample, end_ns } in &mut profile.freed {
            (sample.time_ns, *end_ns) =
                (sample.time_ns.saturating_sub(start), end_ns.saturating_sub(start));
        }
        profile.samples.iter_mut().for_each(|sample| sample.time_ns -= start);
        profile.start_unix_ns = start;
        profile.duration_ns = self.end_unix_ns.saturating_sub(start);
        profile.losses.extend(self.losses.into_iter().map(|((event, cause), weight)| Loss {
            event,
            cause,
            weight,
        }));
        profile.losses.sort_by(|a, b| (&a.event, &a.cause).cmp(&(&b.event, &b.cause)));
        Ok(profile)
    }

    fn lose(&mut self, event: String, cause: String, weight: u64) {
        let total = self.losses.entry((event, cause)).or_default();
        *total = total.saturating_add(weight);
    }

    fn marker(&mut self, marker: Marker) -> Id<Location> {
        let function = Function { name: marker.name().to_owned(), ..Function::default() };
        let function = self.functions.intern(&mut self.profile.functions, function);
        let frames = vec![Frame::new(function, FrameKind::Marker)];
        let location = Location { frames, ..Location::default() };
        self.locations.intern(&mut self.profile.locations, location)
    }

    fn node(&mut self, caller: Option<Id<StackNode>>, location: Id<Location>) -> Id<StackNode> {
        self.stacks.intern(&mut self.profile.stacks, StackNode { caller, location })
    }

    fn root(&mut self, marker: Marker) -> Id<StackNode> {
        let location = self.marker(marker);
        self.node(None, location)
    }
}

/// Rows by the ids that a stream gave them. Damage leaves gaps.
struct Defined<T> {
    runs: Vec<(u32, Vec<Option<T>>)>,
}

impl<T> Default for Defined<T> {
    fn default() -> Self {
        Self { runs: Vec::new() }
    }
}

impl<T> Defined<T> {
    /// Ids only rise, so a row that goes back is ignored.
    fn set(&mut self, number: u32, row: Option<T>) {
        match self.runs.last_mut() {
            Some((first, rows)) if *first as usize + rows.len() == number as usize => {
                rows.push(row)
            }
            Some((first, rows)) if *first as usize + rows.len() > number as usize => {}
            _ => self.runs.push((number, vec![row])),
        }
    }

    fn get(&self, number: u32) -> Option<&T> {
        let after = self.runs.partition_point(|(first, _)| *first <= number);
        let (first, rows) = &self.runs[after.checked_sub(1)?];
        rows.get((number - first) as usize)?.as_ref()
    }
}

fn numbered<T>(first: u32, rows: impl IntoIterator<Item = T>) -> impl Iterator<Item = (u32, T)> {
    (first..=u32::MAX).zip(rows)
}

#[derive(Default)]
pub(super) struct Stream {
    id: u64,
    process: Option<Id<Process>>,
    /// What the auditor knows its process by.
    life: Option<usize>,
    /// The times of its first chunk and its last.
    times_ns: Option<(u64, u64)>,
    generation: u32,
    /// The positions of samples, by their keys.
    keyed: FxHashMap<u64, usize>,
    ending: Ending,
    strings: Defined<String>,
    modules: Defined<Id<Module>>,
    functions: Defined<Id<Function>>,
    locations: Defined<Id<Location>>,
    nodes: Defined<Id<StackNode>>,
    threads: Defined<Id<Thread>>,
    label_sets: Defined<Id<LabelSet>>,
}

impl Stream {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn add(&mut self, mut body: wire::Body, into: &mut Assembly) -> Result<(), Error> {
        if body.generation != self.generation {
            let (keyed, generation) = (std::mem::take(&mut self.keyed), body.generation);
            let Self { id, process, life, times_ns, .. } = *self;
            *self = Self { process, life, times_ns, keyed, generation, ..Self::new(id) };
        }
        into.spend((body.escapes.len() + body.event_warnings.len()) * 16 * size_of::<String>())?;
        if let Some(process) = body.process.as_ref().filter(|_| self.life.is_none()) {
            self.life = Some(into.auditor.begin_stream(process));
        }
        into.auditor.add(self.life, &mut body);
        for wire::EventWarning { text, events } in body.event_warnings {
            into.spend(events.len() * size_of::<String>())?;
            into.warn(text.clone());
            let known = into.profile.warned_events.entry(text).or_default();
            known.extend(events);
        }
        let mut definitions = body.definitions.unwrap_or_default();
        self.define_names(&mut definitions, into)?;
        self.define_locations(&definitions, body.symbols, into)?;
        into.spend((body.warnings.len() + body.losses.len()) * 8 * size_of::<String>())?;
        body.warnings.into_iter().for_each(|warning| into.warn(warning));
        if body.symbols {
            return Ok(());
        }
        self.ending = body.ending.try_into().unwrap_or_default();
        let processes = &mut into.profile.processes;
        let id = *self.process.get_or_insert_with(|| processes.push(Process::default()));
        let process = &mut processes[id];
        process.cpu_ns = body.cpu_us.saturating_mul(1000);
        process.agent_cpu_ns = body.agent_cpu_us.saturating_mul(1000);
        process.agent_inline_cpu_ns = body.agent_inline_cpu_us.saturating_mul(1000);
        process.memory_growth = process.memory_growth.max(body.memory_growth);
        process.heap_walk_ns = process.heap_walk_ns.max(body.heap_walk_ns);
        process.heap_objects = process.heap_objects.max(body.heap_objects);
        if let Some(wire::Process {
            pid, parent_pid, name, command, runtime, architecture, ..
        }) = body.process
        {
            // The first release wrote secrets as they were.
            let command = crate::secrets::mask_command(&command);
            let words = command.len();
            *process =
                Process { pid, parent_pid, name, command, runtime, architecture, ..*process };
            into.spend(words * size_of::<String>())?;
        }
        let time_ns = body.time_us.saturating_mul(1000);
        self.times_ns.get_or_insert((time_ns, 0)).1 = time_ns;
        into.end_unix_ns = into.end_unix_ns.max(time_ns);
        self.define_nodes(&definitions, into)?;
        self.add_compilations(body.compilations, id, into)?;
        self.define_contexts(definitions, id, into)?;
        for wire::Loss { event, cause, weight } in body.losses {
            into.lose(if event.is_empty() { "cpu".into() } else { event }, cause, weight);
        }
        body.samples
            .into_iter()
            .try_for_each(|block| self.add_samples(block, body.time_us, id, into))?;
        let pid = into.profile.processes[id].pid;
        body.spans.map_or(Ok(()), |spans| self.add_spans(spans, (body.time_us, pid), into))?;
        into.add_pauses(body.pauses, body.pause_coverage, pid)?;
        self.add_holdings(body.holdings, id, into)?;
        into.add_memory(body.memory, pid)?;
        for position in body.withdrawn.iter().filter_map(|key| self.keyed.remove(key)) {
            let (sample, end_ns) =
                (into.profile.samples[position], body.time_us.saturating_mul(1000));
            into.spend(2 * size_of::<Freed>())?;
            into.profile.freed.push(Freed { sample, end_ns });
            into.withdrawn.insert(position);
        }
        Ok(())
    }

    pub fn end(self, into: &mut Assembly) {
        match self.ending {
            Ending::None => {}
            Ending::Exit => into.exits.extend(self.times_ns.map(|(start_ns, end_ns)| Exit {
                start_ns,
                end_ns,
                left: self.keyed.into_values().collect(),
            })),
            Ending::Exec => into.withdrawn.extend(self.keyed.into_values()),
        }
    }

    fn string(&self, number: u32) -> Option<&str> {
        if number == 0 { Some("") } else { self.strings.get(number).map(String::as_str) }
    }

    fn define_names(
        &mut self,
        new: &mut wire::Definitions,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        into.spend(new.strings.len() * 2 * size_of::<String>())?;
        for (number, text) in numbered(new.first_string, new.strings.drain(..)) {
            self.strings.set(number, Some(text));
        }
        into.spend(new.modules.len() * 4 * size_of::<Module>())?;
        for (number, row) in numbered(new.first_module, new.modules.drain(..)) {
            let file_stamp = (row.file_size > 0).then_some((row.file_size, row.file_modified_ns));
            let module = Module { path: row.path, build_id: row.build_id, file_stamp };
            self.modules.set(number, Some(into.modules.intern(&mut into.profile.modules, module)));
        }
        for (number, strings) in numbered(new.first_function, new.functions.as_chunks().0) {
            let function = self.function(*strings);
            let text = function.iter().map(|f| f.name.len() + f.file.len() + f.signature.len());
            into.spend(2 * (size_of::<Function>() + text.sum::<usize>()))?;
            let id = function.map(|row| into.functions.intern(&mut into.profile.functions, row));
            self.functions.set(number, id);
        }
        Ok(())
    }

    fn function(&self, [scope, name, file, signature]: [u32; 4]) -> Option<Function> {
        let (scope, name) = (self.string(scope)?, self.string(name)?);
        Some(Function {
            name: if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") },
            file: self.string(file)?.to_owned(),
            signature: self.string(signature)?.to_owned(),
        })
    }

    fn define_locations(
        &mut self,
        new: &wire::Definitions,
        as_symbols: bool,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        for (number, row) in numbered(new.first_location, &new.locations) {
            into.spend(4 * size_of::<Location>() + 12 * row.frames.len())?;
            let location = self.location(row);
            if !as_symbols {
                let id =
                    location.map(|row| into.locations.intern(&mut into.profile.locations, row));
                self.locations.set(number, id);
            } else if let Some(Location { address: Some(address), frames, .. }) = location {
                into.symbols.insert(address, frames);
            }
        }
        Ok(())
    }

    fn location(&self, row: &wire::Location) -> Option<Location> {
        let frames = row.frames.as_chunks().0.iter().map(|frame| self.frame(*frame));
        let frames = frames.collect::<Option<Vec<_>>>().filter(|frames| !frames.is_empty())?;
        let module = self.modules.get(row.module);
        let address = module.map(|&module| NativeAddress { module, offset: row.offset });
        let compilation = CompilationId { stream: self.id, number: row.compilation };
        let offset = u32::try_from(row.offset).ok().filter(|_| row.compilation != 0);
        let compiled = offset.map(|offset| CompiledAddress { compilation, offset });
        let needs_symbols = address.is_some() && frames.len() == 1;
        Some(Location { address, compiled, frames, needs_symbols })
    }

    fn frame(&self, [function, flags, line, bytecode_index]: [u32; 4]) -> Option<Frame> {
        let native_method = flags & wire::NATIVE_METHOD != 0;
        Some(Frame {
            function: *self.functions.get(function)?,
            line: if native_method { Line::NativeMethod } else { Line::from_code(line.into()) },
            kind: FrameKind::try_from((flags >> wire::KIND_SHIFT) as i32).unwrap_or_default(),
            inlined: flags & wire::INLINED != 0,
            hidden: flags & wire::HIDDEN != 0,
            bytecode_index: bytecode_index.checked_sub(1),
        })
    }

    fn define_nodes(&mut self, new: &wire::Definitions, into: &mut Assembly) -> Result<(), Error> {
        into.spend(new.nodes.len() * 20)?;
        for (number, &[distance, location]) in numbered(new.first_node, new.nodes.as_chunks().0) {
            let caller = (distance != 0).then(|| {
                let known = number.checked_sub(distance).and_then(|caller| self.nodes.get(caller));
                known.copied().unwrap_or_else(|| into.root(Marker::Broken))
            });
            let location = self.locations.get(location).copied();
            let location = location.unwrap_or_else(|| into.marker(Marker::Lost));
            self.nodes.set(number, Some(into.node(caller, location)));
        }
        Ok(())
    }

    fn define_contexts(
        &mut self,
        new: wire::Definitions,
        process: Id<Process>,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        into.spend(new.threads.len() * 4 * size_of::<Thread>())?;
        for (number, wire::Thread { tid, name, role }) in numbered(new.first_thread, new.threads) {
            let role = ThreadRole::try_from(role).unwrap_or_default();
            let thread = Thread { process, tid, name, role };
            self.threads.set(number, Some(into.threads.intern(&mut into.profile.threads, thread)));
        }
        for (number, row) in numbered(new.first_label_set, new.label_sets) {
            into.spend(4 * size_of::<LabelSet>())?;
            let mut labels = LabelSet::default();
            for &[key, value] in row.pairs.as_chunks().0 {
                if let Some((key, value)) = self.string(key).zip(self.string(value)) {
                    into.spend(2 * (2 * size_of::<String>() + key.len() + value.len()))?;
                    labels.0.push((key.to_owned(), value.to_owned()));
                }
            }
            labels.0.sort();
            let id = into.label_sets.intern(&mut into.profile.label_sets, labels);
            self.label_sets.set(number, Some(id));
        }
        Ok(())
    }

    fn add_samples(
        &mut self,
        block: wire::Samples,
        mut unix_us: u64,
        process: Id<Process>,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        into.spend(4 * size_of::<Event>() + block.nodes.len() * size_of::<Sample>())?;
        into.spend(block.keys.len() * 4 * size_of::<u64>())?;
        let unit = Unit::try_from(block.unit).unwrap_or_default();
        let event = Event { name: block.event, unit, period: block.period.max(1) };
        let event = into.events.intern(&mut into.profile.events, event);
        for (row, &node) in block.nodes.iter().enumerate() {
            unix_us = unix_us.saturating_add_signed(cell(&block.times, row));
            let weight = cell(&block.extra_weights, row).saturating_add(1);
            let stack = self.nodes.get(node).copied().unwrap_or_else(|| {
                into.lose(into.profile.events[event].name.clone(), DAMAGE.to_owned(), weight);
                into.root(Marker::Lost)
            });
            let thread = self.thread(cell(&block.threads, row), process, into);
            let labels = self.label_sets.get(cell(&block.label_sets, row)).copied();
            let state = ThreadState::try_from(cell(&block.states, row)).unwrap_or_default();
            let time_ns = unix_us.saturating_mul(1000);
            into.end_unix_ns = into.end_unix_ns.max(time_ns);
            if let key @ 1.. = cell(&block.keys, row) {
                self.keyed.insert(key, into.profile.samples.len());
            }
            into.profile.samples.push(Sample {
                time_ns,
                weight,
                observations: (!into.profile.events[event].is_exact()).into(),
                event,
                thread,
                stack,
                labels,
                state,
                sighting: match cell(&block.sightings, row) {
                    0 => Sighting::Throughout,
                    1 => Sighting::InCrowd,
                    code => Sighting::Once { after_us: code - 2 },
                },
            });
        }
        Ok(())
    }

    fn thread(&self, number: u32, process: Id<Process>, into: &mut Assembly) -> Id<Thread> {
        self.threads.get(number).copied().unwrap_or_else(|| {
            let unknown =
                Thread { process, tid: 0, name: String::new(), role: ThreadRole::Application };
            into.threads.intern(&mut into.profile.threads, unknown)
        })
    }
}

pub(super) fn cell<T: Copy + Default>(column: &[T], row: usize) -> T {
    column.get(row).copied().unwrap_or_default()
}

/// A child may write its first chunk before its ancestors do.
fn put_command_first(profile: &mut Profile) {
    let Profile { processes, threads, .. } = profile;
    let Some((first, _)) = processes.iter().next() else { return };
    let parent_of = |&child: &Id<Process>| {
        let pid = Some(processes[child].parent_pid).filter(|&pid| pid != 0)?;
        processes.iter().find(|(_, process)| process.pid == pid).map(|(id, _)| id)
    };
    const DEEPEST_TREE: usize = 64;
    let root =
        std::iter::successors(Some(first), parent_of).take(DEEPEST_TREE).last().unwrap_or(first);
    // The others keep their order, which tells a process's last program.
    let rows = processes.rows()[..=root.index()].to_vec();
    let moved = |id: Id<Process>| match id.cmp(&root) {
        Ordering::Less => Id::from_index(id.index() + 1),
        Ordering::Equal => first,
        Ordering::Greater => id,
    };
    for (index, row) in rows.into_iter().enumerate() {
        processes[moved(Id::from_index(index))] = row;
    }
    for id in (0..threads.len()).map(Id::from_index) {
        threads[id].process = moved(threads[id].process);
    }
}
