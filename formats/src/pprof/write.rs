use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;
use stacktick_profile::{Event, Id, LabelSet, Profile, StackNode, Table, Thread, ThreadState};

use super::{RUNNING, SLEEPING, WARNING, key, wire};
use crate::numbering::Numbering;
use crate::signed;

/// Writes a gzipped profile in which like samples of about the same weight are added up.
pub fn write_pprof(profile: &Profile, out: impl Write) -> io::Result<()> {
    write_pprof_with_period_type(profile, None, out)
}

/// `period_type` is a name and a unit, in place of those of the first event.
pub fn write_pprof_with_period_type(
    profile: &Profile,
    period_type: Option<(&'static str, &'static str)>,
    out: impl Write,
) -> io::Result<()> {
    let out = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
    let mut writer = Writer { profile, out, strings: Numbering::default(), buffer: Vec::new() };
    writer.string("");
    let columns = writer.header(period_type)?;
    writer.samples(&columns)?;
    writer.mappings()?;
    writer.code()?;
    for text in std::mem::take(&mut writer.strings).values() {
        writer.emit(&wire::Profile { strings: vec![text.as_bytes().into()], ..empty() })?;
    }
    writer.out.into_inner()?.finish()?.flush()
}

/// A sample type: the weights of one event, each multiplied by `scale`.
struct Column {
    event: Id<Event>,
    scale: u64,
}

/// With the number of a context, and the logarithm of a sample's weight.
type Row = (Id<StackNode>, Id<Event>, u32, Option<u8>);
type Context = (Id<Thread>, Option<Id<LabelSet>>, ThreadState);

struct Writer<'a, W> {
    profile: &'a Profile,
    out: W,
    strings: Numbering<Cow<'a, str>>,
    buffer: Vec<u8>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn string(&mut self, text: impl Into<Cow<'a, str>>) -> u64 {
        self.strings.number(text.into())
    }

    fn emit(&mut self, part: &wire::Profile) -> io::Result<()> {
        self.buffer.clear();
        part.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    fn header(&mut self, period_type: Option<(&'a str, &'a str)>) -> io::Result<Vec<Column>> {
        let profile = self.profile;
        let mut header = wire::Profile {
            time_nanos: signed(profile.start_unix_ns),
            duration_nanos: signed(profile.duration_ns),
            ..empty()
        };
        let mut columns = Vec::new();
        for (id, event) in profile.events.iter() {
            let is_first = id.index() == 0;
            if event.period > 1 {
                let name =
                    if is_first { "samples".into() } else { format!("{}_samples", event.name) };
                let (name, unit) = (self.string(name), self.string("count"));
                header.sample_types.push(wire::ValueType { name, unit });
                columns.push(Column { event: id, scale: 1 });
            }
            let unit = self.string(event.unit.name());
            let measure = wire::ValueType { name: self.string(&event.name), unit };
            header.sample_types.push(measure);
            columns.push(Column { event: id, scale: event.period });
            if is_first {
                header.period_type = Some(period_type.map_or(measure, |(name, unit)| {
                    wire::ValueType { name: self.string(name), unit: self.string(unit) }
                }));
                header.period = signed(event.period);
                header.default_sample_type = measure.name;
            }
        }

        let command = profile.processes.rows().first().map(|process| process.command.join(" "));
        let losses =
            profile.losses.iter().map(|l| format!("lost {} of {}: {}", l.weight, l.event, l.cause));
        let warnings = profile.warnings.iter().map(|warning| format!("{WARNING}{warning}"));
        let comments = command.into_iter().chain(losses).chain(warnings);
        header.comments = comments.filter(|c| !c.is_empty()).map(|c| self.string(c)).collect();
        self.emit(&header)?;
        Ok(columns)
    }

    fn samples(&mut self, columns: &[Column]) -> io::Result<()> {
        let profile = self.profile;
        // Most stacks have one row, which needs no hashing.
        let (mut ids, mut firsts) = (vec![None; profile.stacks.len()], Table::default());
        let mut others: FxHashMap<Row, [u64; 2]> = FxHashMap::default();
        let mut contexts = Numbering::<Context>::default();
        // Most threads keep one context, which spares each sample a lookup.
        let mut last = vec![None; profile.threads.len()];
        for sample in &profile.samples {
            let own = (sample.thread, sample.labels, sample.state);
            let last = &mut last[sample.thread.index()];
            last.take_if(|(old, _)| *old != own);
            let (_, context) = *last.get_or_insert_with(|| (own, contexts.number(own) as u32));
            // A few heavy samples among light ones make a sum less sure, so they stay apart.
            let observations = u64::from(sample.observations);
            let size =
                sample.weight.checked_div(observations).map(|size| size.max(1).ilog2() as u8);
            let row = (sample.stack, sample.event, context, size);
            let id = *ids[sample.stack.index()].get_or_insert_with(|| firsts.push((row, [0; 2])));
            let [weight, count] = match &mut firsts[id] {
                (first, sums) if *first == row => sums,
                _ => others.entry(row).or_default(),
            };
            *weight = weight.saturating_add(sample.weight);
            *count += observations;
        }
        // Neighbouring stacks share most of their frames, which helps both caches and gzip.
        let mut sums = Vec::from_iter(ids.into_iter().flatten().map(|id| firsts[id]).chain(others));
        sums.sort();

        let states_differ = contexts.values().iter().any(|c| c.2 == ThreadState::Sleeping);
        let labels: Vec<_> =
            contexts.values().iter().map(|&c| self.labels(c, states_differ)).collect();
        let mut sample = wire::Sample::default();
        for ((stack, event, context, _), [weight, count]) in sums {
            sample.clear();
            let nodes = std::iter::successors(Some(stack), |&node| profile.stacks[node].caller);
            sample.locations.extend(nodes.map(|node| number(profile.stacks[node].location)));
            sample.values.extend(columns.iter().map(|column| {
                if column.event == event { signed(weight.saturating_mul(column.scale)) } else { 0 }
            }));
            sample.labels.extend(&labels[context as usize]);
            sample.labels.extend(self.sample_size(&profile.events[event], weight, count));
            self.buffer.clear();
            prost::encoding::message::encode(wire::SAMPLES_FIELD, &sample, &mut self.buffer);
            self.out.write_all(&self.buffer)?;
        }
        Ok(())
    }

    /// `None` if the sample types say as much.
    fn sample_size(&mut self, event: &Event, weight: u64, count: u64) -> Option<wire::Label> {
        let is_bare_count = event.name == "samples";
        let size = match count {
            0 if is_bare_count => -1.0,
            0 => return None,
            _ if count == weight && (is_bare_count || event.period > 1) => return None,
            _ => (weight as f64 * event.period as f64 / count as f64).round(),
        };
        Some(wire::Label { key: self.string(key::SAMPLE_SIZE), text: 0, number: size as i64 })
    }

    fn labels(&mut self, (thread, own, state): Context, with_state: bool) -> Vec<wire::Label> {
        let profile = self.profile;
        let thread = &profile.threads[thread];
        let process = &profile.processes[thread.process];
        let state = match state {
            _ if !with_state => "",
            ThreadState::Running => RUNNING,
            ThreadState::Sleeping => SLEEPING,
        };
        let own = own.iter().flat_map(|&id| &profile.label_sets[id].0);
        let ours = [
            (key::THREAD, &*thread.name, 0),
            (key::TID, "", thread.tid),
            (key::PROCESS, &*process.name, 0),
            (key::PID, "", process.pid.into()),
            (key::STATE, state, 0),
        ];
        (ours.into_iter().chain(own.map(|(key, value)| (&**key, &**value, 0))))
            .filter(|&(_, text, number)| !text.is_empty() || number != 0)
            .map(|(key, text, number)| wire::Label {
                key: self.string(key),
                text: self.string(text),
                number: signed(number),
            })
            .collect()
    }

    /// Each module is mapped at 0, so that addresses are those of its file in every process.
    fn mappings(&mut self) -> io::Result<()> {
        let profile = self.profile;
        let mut mappings: Vec<_> = (profile.modules.iter())
            .map(|(id, module)| wire::Mapping {
                id: number(id),
                file: self.string(&module.path),
                build_id: self.string(hex::encode(&module.build_id)),
                // pprof would otherwise name frames itself, after their neighbours if need be.
                has_functions: true,
                has_files: true,
                has_lines: true,
                has_inlined_frames: true,
                ..wire::Mapping::default()
            })
            .collect();
        for address in profile.locations.rows().iter().filter_map(|location| location.address) {
            let limit = &mut mappings[address.module.index()].memory_limit;
            *limit = (address.offset | 0xfff).saturating_add(1).max(*limit);
        }
        mappings.retain(|mapping| mapping.memory_limit > 0);
        // pprof takes the first mapping for the program.
        let program = profile.processes.rows().first().map(|process| &*process.name);
        let module = |mapping: &wire::Mapping| &profile.modules.rows()[mapping.id as usize - 1];
        mappings.sort_by_key(|mapping| Some(module(mapping).file_name()) != program);
        self.emit(&wire::Profile { mappings, ..empty() })
    }

    fn code(&mut self) -> io::Result<()> {
        let profile = self.profile;
        for (id, location) in profile.locations.iter() {
            let lines = location.frames.iter().rev().map(|frame| wire::Line {
                function: number(frame.function),
                line: frame.line.code(),
            });
            let location = wire::Location {
                id: number(id),
                mapping: location.address.map_or(0, |address| number(address.module)),
                address: location.address.map_or(0, |address| address.offset),
                lines: lines.collect(),
            };
            self.emit(&wire::Profile { locations: vec![location], ..empty() })?;
        }
        for (id, function) in profile.functions.iter() {
            let (name, file) = (self.string(&function.name), self.string(&function.file));
            // Given an equal system name, pprof would cut what it takes for C++ templates.
            let function = wire::Function { id: number(id), name, system_name: 0, file };
            self.emit(&wire::Profile { functions: vec![function], ..empty() })?;
        }
        Ok(())
    }
}

fn empty() -> wire::Profile {
    wire::Profile::default()
}

fn number<T>(id: Id<T>) -> u64 {
    id.index() as u64 + 1
}
