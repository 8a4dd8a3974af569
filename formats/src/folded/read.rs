use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::secrets::mask_text;
use stacktick_profile::{Event, Frame, FrameKind, Id, Location, Profile, StackNode, Thread, Unit};

use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN, is_marker};

const MAX_LINE_BYTES: usize = 16 << 20;
/// What a line costs beside its frames, in the steps of [`Import::work`].
const LINE_STEPS: usize = 16;
const EXAMPLE: &str = "each line must look like `main;parse 12`";

/// The endings with which async-profiler and FlameGraph's scripts tell a frame's kind.
const ANNOTATIONS: [(&str, FrameKind, bool); 5] = [
    ("_[0]", FrameKind::Interpreted, false),
    ("_[1]", FrameKind::C1, false),
    ("_[j]", FrameKind::Java, false),
    ("_[i]", FrameKind::Java, true),
    ("_[k]", FrameKind::Kernel, false),
];

pub fn read(input: &mut dyn Read, mut import: Import) -> Result<Profile> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut lines =
        Lines { input: BufReader::with_capacity(1 << 16, text), number: 0, after_cr: false };
    let event =
        import.builder.event(Event { name: "samples".into(), unit: Unit::Count, period: 1 });
    let thread = import.builder.unknown_thread();
    let mut stacks = Stacks {
        import,
        event,
        thread,
        locations: FxHashMap::default(),
        samples: FxHashMap::default(),
        previous: String::new(),
        previous_nodes: Vec::new(),
    };

    let mut bytes = Vec::new();
    while lines.next(&mut bytes)? {
        stacks.import.work(LINE_STEPS)?;
        let line = std::str::from_utf8(&bytes).map(Cow::from).unwrap_or_else(|_| {
            if stacks.import.builder.profile.warnings.is_empty() {
                let line = lines.number;
                stacks
                    .import
                    .warn(format!("line {line} is not UTF-8, so some names hold \u{fffd}"));
            }
            String::from_utf8_lossy(&bytes)
        });
        match split(&line) {
            Ok(Some((stack, count))) => stacks.add(stack, count, lines.number)?,
            Ok(None) => {}
            Err(problem) if stacks.samples.is_empty() => {
                return Err(Error::NotFolded { line: lines.number, problem });
            }
            Err(problem) => return Err(Error::BadLine { line: lines.number, problem }),
        }
    }
    Ok(stacks.import.builder.profile)
}

/// A line's stack and count, or `None` for a blank line or a comment.
fn split(line: &str) -> std::result::Result<Option<(&str, u64)>, String> {
    // Files that were joined with `cat` have a byte-order mark at the start of each.
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() || line.trim_start().starts_with("# ") {
        return Ok(None);
    }
    let (stack, count) = line.rsplit_once(char::is_whitespace).unwrap_or((line, ""));
    // Scripts that add up floats print `12.0`. `12.000` could as well be twelve thousand.
    let whole = count.strip_suffix(".0").or(count.strip_suffix(".00")).unwrap_or(count);
    let shown = |text: &str| {
        let start = text.char_indices().rev().nth(39).map_or(0, |(index, _)| index);
        escape_for_terminal(&text[start..]).into_owned()
    };
    match whole.parse() {
        Ok(count) => Ok(Some((stack, count))),
        Err(_) if line.trim_start().starts_with('#') => Ok(None),
        Err(_) if count.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) => {
            Err(format!(
                "has the count `{}`; write a whole number from 0 to 2^64 - 1, in plain digits",
                shown(count)
            ))
        }
        Err(_) => Err(format!("ends in `{}`, with no count after a space; {EXAMPLE}", shown(line))),
    }
}

/// Lines that end in LF, CRLF or CR, and that are refused before they fill the memory.
struct Lines<R> {
    input: R,
    number: u64,
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        self.number += 1;
        if self.after_cr && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!line.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let len = end.unwrap_or(buffer.len());
            if line.len() + len > MAX_LINE_BYTES {
                let problem = format!("is longer than {} MiB; {EXAMPLE}", MAX_LINE_BYTES >> 20);
                return Err(Error::BadLine { line: self.number, problem });
            }
            line.extend(&buffer[..len]);
            self.after_cr = buffer.get(len) == Some(&b'\r');
            self.input.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

struct Stacks<'a> {
    import: Import<'a>,
    event: Id<Event>,
    thread: Id<Thread>,
    locations: FxHashMap<Box<str>, Id<Location>>,
    /// The index of each stack's one sample.
    samples: FxHashMap<Id<StackNode>, usize>,
    /// In a sorted file a line repeats most of the last one, whose nodes are kept here with the
    /// position at which each frame ends.
    previous: String,
    previous_nodes: Vec<(usize, Id<StackNode>)>,
}

impl Stacks<'_> {
    fn add(&mut self, text: &str, count: u64, line: u64) -> Result<()> {
        let stack = self.stack(text)?;
        let builder = &mut self.import.builder;
        let index = *self.samples.entry(stack).or_insert_with(|| {
            builder.sample(self.event, self.thread, stack, 0);
            builder.profile.samples.len() - 1
        });
        let weight = &mut builder.profile.samples[index].weight;
        let problem = "brings its stack's count past 2^64; scale the counts down";
        *weight = weight
            .checked_add(count)
            .ok_or_else(|| Error::BadLine { line, problem: problem.into() })?;
        Ok(())
    }

    fn stack(&mut self, text: &str) -> Result<Id<StackNode>> {
        let shared = common_prefix_len(text.as_bytes(), self.previous.as_bytes());
        self.previous_nodes.truncate(self.previous_nodes.partition_point(|&(end, _)| end < shared));
        text.clone_into(&mut self.previous);

        let last = self.previous_nodes.last().copied();
        let (mut start, mut node) = last.map_or((0, None), |(end, node)| (end + 1, Some(node)));
        for field in text[start..].split(';') {
            self.import.work(1)?;
            let end = start + field.len();
            start = end + 1;
            if !field.trim().is_empty() {
                let location = self.location(field.trim())?;
                node = self.import.extend(node, [location])?;
                self.previous_nodes.extend(node.map(|node| (end, node)));
            }
        }
        Ok(node.unwrap_or_else(|| self.import.root(UNKNOWN)))
    }

    fn location(&mut self, field: &str) -> Result<Id<Location>> {
        if let Some(&location) = self.locations.get(field) {
            return Ok(location);
        }
        let annotated = ANNOTATIONS.iter().find_map(|&(ending, kind, inlined)| {
            Some((field.strip_suffix(ending).filter(|name| !name.is_empty())?, kind, inlined))
        });
        let plain_kind = if is_marker(field) { FrameKind::Marker } else { FrameKind::Unknown };
        let (name, kind, inlined) = annotated.unwrap_or((field, plain_kind, false));
        // py-spy makes a frame of each command line: `process 12:"python app.py"`.
        let masked = name.starts_with("process ").then(|| mask_text(name));
        let frame =
            Frame { inlined, ..self.import.named(masked.as_deref().unwrap_or(name), kind)? };
        let location = self.import.frame(frame)?;
        self.import.spend(field.len())?;
        self.locations.insert(field.into(), location);
        Ok(location)
    }
}

fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    const STRIDE: usize = 32;
    let blocks = a.as_chunks::<STRIDE>().0.iter().zip(b.as_chunks::<STRIDE>().0);
    let start = STRIDE * blocks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
