use std::borrow::Cow;
use std::io::Read;

use prost::Message;
use rustc_hash::FxHashMap;
use stacktick_profile::secrets::mask_text;
use stacktick_profile::{Frame, FrameKind, Function, Id, LabelSet, Line, Location, Module};
use stacktick_profile::{NativeAddress, Process, Profile, Thread, ThreadRole, ThreadState};

use super::columns::{self, Column, Count, Measure};
use super::{SLEEPING, WARNING, damaged, fields, key, wire};
use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN, is_marker, observations};

const MAX_BYTES: u64 = 1 << 30;
const MAX_SAMPLE_TYPES: usize = 256;
/// Each field is passed over several times, and a sample is decoded twice.
const FIELD_STEPS: usize = 8;
const BYTES_PER_STEP: usize = 4;
/// A label with one of these in its key may hold a command line.
const COMMAND_KEYS: [&str; 4] = ["cmd", "comm", "arg", "process"];

pub fn read(input: &mut dyn Read, import: Import) -> Result<Profile> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::Unsupported("is over 1 GiB unpacked; export a shorter time".into()));
    }
    let mut reader = Reader { bytes: &bytes, strings: Strings(Vec::new()), import };
    let header = reader.header()?;
    let measures = reader.measures(&header)?;
    let locations = reader.locations()?;
    reader.samples(&measures, &locations)?;
    Ok(reader.import.builder.profile)
}

struct Strings<'a>(Vec<&'a [u8]>);

impl<'a> Strings<'a> {
    fn get(&self, index: u64) -> Result<Cow<'a, str>> {
        let bytes = self.0.get(index as usize).ok_or_else(|| damaged("a string is missing"))?;
        Ok(String::from_utf8_lossy(bytes))
    }
}

type Context = (Id<Thread>, Option<Id<LabelSet>>, ThreadState);

struct Reader<'a> {
    bytes: &'a [u8],
    strings: Strings<'a>,
    import: Import<'a>,
}

impl Reader<'_> {
    /// Text that is about to be copied into the profile.
    fn text(&mut self, index: u64) -> Result<String> {
        let text = self.strings.get(index)?;
        self.import.spend(size_of::<String>() + 2 * text.len())?;
        Ok(text.into_owned())
    }

    fn header(&mut self) -> Result<wire::Profile> {
        let mut header = wire::Profile::default();
        for field in fields::all(self.bytes) {
            let field = field?;
            self.import.work(FIELD_STEPS + field.whole.len() / BYTES_PER_STEP)?;
            match field.tag {
                fields::SAMPLE | fields::MAPPING | fields::LOCATION | fields::FUNCTION => {}
                fields::STRING => {
                    self.import.spend(2 * size_of::<&[u8]>())?;
                    self.strings.0.push(field.payload);
                }
                _ => {
                    self.import.spend(16 * field.whole.len())?;
                    header.merge(field.whole).map_err(damaged)?;
                }
            }
        }
        if self.strings.0.is_empty() || header.sample_types.is_empty() {
            return Err(damaged("it has no sample types or no strings"));
        }
        for &comment in &header.comments {
            if let Some(warning) = self.text(comment)?.strip_prefix(WARNING) {
                self.import.warn(mask_text(warning));
            }
        }
        let profile = &mut self.import.builder.profile;
        profile.start_unix_ns = header.time_nanos.try_into().unwrap_or(0);
        profile.duration_ns = header.duration_nanos.try_into().unwrap_or(0);
        Ok(header)
    }

    fn measures(&mut self, header: &wire::Profile) -> Result<Vec<Measure>> {
        if header.sample_types.len() > MAX_SAMPLE_TYPES {
            return Err(Error::TooLarge);
        }
        let mut columns = Vec::new();
        // As in pprof, the last type is the default unless another is named.
        let mut default = header.sample_types.len() - 1;
        for (index, &kind) in header.sample_types.iter().enumerate() {
            let period =
                u64::try_from(header.period).ok().filter(|_| header.period_type == Some(kind));
            columns.push(Column::new(&self.text(kind.name)?, &self.text(kind.unit)?, period));
            if kind.name == header.default_sample_type && kind.name != 0 {
                default = index;
            }
        }
        let mut values = Vec::new();
        for sample in fields::messages::<wire::Sample>(self.bytes, fields::SAMPLE) {
            let sample = sample?;
            if sample.values.len() != columns.len() {
                return Err(damaged("a sample has the wrong number of values"));
            }
            if sample.values.iter().any(|&value| value < 0) {
                let cause = "has negative values, as a difference of two profiles does; \
                             give both profiles to `stacktick diff` instead";
                return Err(Error::Unsupported(cause.into()));
            }
            values.clear();
            values.extend(sample.values.iter().map(|&value| value as u64));
            columns::observe(&mut columns, &values);
        }
        Ok(columns::measures(&columns, default))
    }

    fn locations(&mut self) -> Result<FxHashMap<u64, Id<Location>>> {
        let mut mappings = FxHashMap::default();
        for mapping in fields::messages::<wire::Mapping>(self.bytes, fields::MAPPING) {
            let mapping = mapping?;
            let build_id = hex::decode(self.text(mapping.build_id)?).unwrap_or_default();
            let module = Module { path: self.text(mapping.file)?, build_id, file_stamp: None };
            self.import.spend_row(0)?;
            if !module.path.is_empty() {
                let shift = mapping.file_offset.wrapping_sub(mapping.memory_start);
                mappings.insert(mapping.id, (self.import.builder.module(module), shift));
            }
        }
        let mut functions = FxHashMap::default();
        for function in fields::messages::<wire::Function>(self.bytes, fields::FUNCTION) {
            let wire::Function { id, name, system_name, file } = function?;
            let name = self.text(if name == 0 { system_name } else { name })?;
            let name = if name.is_empty() { UNKNOWN.into() } else { name };
            let function = Function { name, file: self.text(file)?, signature: String::new() };
            functions.insert(id, self.import.function(function)?);
        }
        let mut locations = FxHashMap::default();
        for location in fields::messages::<wire::Location>(self.bytes, fields::LOCATION) {
            let location = location?;
            // An offset in the file, which need not be the virtual address that the symbolizer
            // takes. So it only names the frame, and `needs_symbols` stays off.
            let address = mappings.get(&location.mapping).map(|&(module, shift)| NativeAddress {
                module,
                offset: location.address.wrapping_add(shift),
            });
            let frames = self.frames(&location, address, &functions)?;
            let id = self.import.location(Location {
                address,
                compiled: None,
                frames,
                needs_symbols: false,
            })?;
            locations.insert(location.id, id);
        }
        Ok(locations)
    }

    fn frames(
        &mut self,
        location: &wire::Location,
        address: Option<NativeAddress>,
        functions: &FxHashMap<u64, Id<Function>>,
    ) -> Result<Vec<Frame>> {
        let profile = &self.import.builder.profile;
        let code_kind = if address.is_some() { FrameKind::Native } else { FrameKind::Unknown };
        if location.lines.is_empty() {
            let name = address.map_or_else(
                || format!("{:#x}", location.address),
                |address| profile.modules[address.module].unnamed_frame(address.offset),
            );
            return Ok(vec![self.import.named(&name, code_kind)?]);
        }
        let frame = |(depth, line): (usize, &wire::Line)| {
            let id =
                *functions.get(&line.function).ok_or_else(|| damaged("a function is missing"))?;
            let (function, line) = (&profile.functions[id], Line::from_code(line.line));
            let kind = match () {
                _ if is_marker(&function.name) => FrameKind::Marker,
                _ if line == Line::NativeMethod => FrameKind::Java,
                _ if function.has_jvm_source() => FrameKind::Java,
                _ => code_kind,
            };
            Ok(Frame { line, inlined: depth > 0, ..Frame::new(id, kind) })
        };
        location.lines.iter().rev().enumerate().map(frame).collect()
    }

    fn samples(
        &mut self,
        measures: &[Measure],
        locations: &FxHashMap<u64, Id<Location>>,
    ) -> Result<()> {
        let events: Vec<_> =
            measures.iter().map(|m| self.import.builder.event(m.event.clone())).collect();
        let mut contexts: FxHashMap<Vec<wire::Label>, Context> = FxHashMap::default();
        for sample in fields::messages::<wire::Sample>(self.bytes, fields::SAMPLE) {
            let mut sample = sample?;
            let is_size = |label: &mut wire::Label| {
                let key = self.strings.0.get(label.key as usize);
                label.number != 0 && key == Some(&key::SAMPLE_SIZE.as_bytes())
            };
            let size = sample.labels.extract_if(.., is_size).last().map(|label| label.number);
            let path = sample.locations.iter().rev().map(|id| locations.get(id).copied());
            let path: Vec<_> =
                path.collect::<Option<_>>().ok_or_else(|| damaged("a location is missing"))?;
            let stack =
                self.import.extend(None, path)?.unwrap_or_else(|| self.import.root(UNKNOWN));
            let (thread, labels, state) = match contexts.get(&sample.labels) {
                Some(&context) => context,
                None => {
                    let context = self.context(&sample.labels)?;
                    *contexts.entry(sample.labels).or_insert(context)
                }
            };
            for (measure, &event) in measures.iter().zip(&events) {
                let value = sample.values[measure.index] as u64;
                let weight = value.saturating_mul(measure.multiplier) / measure.divisor;
                let amount = weight as f64 * measure.event.period as f64;
                let count = match (size, measure.count) {
                    (Some(..0), _) => 0,
                    (Some(size), _) => ((amount / size as f64).round() as u64).max(1),
                    (None, Count::Weight) => weight,
                    (None, Count::PreviousColumn) => sample.values[measure.index - 1] as u64,
                    (None, Count::Unknown) => 0,
                };
                if weight > 0 {
                    let added = self.import.builder.sample(event, thread, stack, weight);
                    added.observations = observations(count);
                    (added.labels, added.state) = (labels, state);
                }
            }
            self.import.spend(0)?;
        }
        Ok(())
    }

    fn context(&mut self, labels: &[wire::Label]) -> Result<Context> {
        self.import.spend_row(size_of_val(labels))?;
        let (mut process, mut name, mut tid) = (Process::default(), String::new(), 0);
        let mut state = ThreadState::Running;
        let mut others = Vec::new();
        for label in labels {
            let key = self.text(label.key)?;
            let value =
                if label.text == 0 { label.number.to_string() } else { self.text(label.text)? };
            let is_command = COMMAND_KEYS.iter().any(|part| key.to_lowercase().contains(part));
            let value = if is_command { mask_text(&value) } else { value };
            match (key.as_str(), value.parse::<u64>()) {
                (key::THREAD, _) if name.is_empty() => name = value,
                (key::TID, Ok(number)) if tid == 0 => tid = number,
                (key::PROCESS, _) if process.name.is_empty() => process.name = value,
                (key::PID, Ok(number @ ..=0xffff_ffff)) if process.pid == 0 => {
                    process.pid = number as u32
                }
                (key::STATE, _) if value == SLEEPING => state = ThreadState::Sleeping,
                (key::STATE, _) if value == super::RUNNING => {}
                _ => others.push((key, value)),
            }
        }
        let builder = &mut self.import.builder;
        let process = builder.process(process);
        let thread = builder.thread(Thread { process, tid, name, role: ThreadRole::Application });
        Ok((thread, (!others.is_empty()).then(|| builder.labels(others)), state))
    }
}
