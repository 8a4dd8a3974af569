use std::borrow::Cow;
use std::io::{BufReader, Read};

use rustc_hash::FxHashMap;
use stacktick_profile::secrets::mask_text;
use stacktick_profile::{Event, Frame, FrameKind, Id, Location, Profile, StackNode, Thread, Unit};

use super::counts::{Count, forget_implausible_counts, split, split_again};
use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN, is_marker, observations};
use crate::lines::Lines;

/// What a line costs beside its frames, in the steps of [`Import::work`].
const LINE_STEPS: usize = 16;
/// Where dropping the decimals would lose more of the total than this, the counts are scaled up.
const MOST_DROPPED: f64 = 0.1;

/// The endings with which async-profiler and FlameGraph's scripts tell a frame's kind.
const ANNOTATIONS: [(&str, FrameKind, bool); 5] = [
    ("_[0]", FrameKind::Interpreted, false),
    ("_[1]", FrameKind::C1, false),
    ("_[j]", FrameKind::Java, false),
    ("_[i]", FrameKind::Java, true),
    ("_[k]", FrameKind::Kernel, false),
];

pub fn read(input: &mut dyn Read, mut import: Import) -> Result<Profile> {
    let mut lines = Lines::new(BufReader::with_capacity(1 << 16, input));
    let thread = import.builder.unknown_thread();
    let mut stacks = Stacks {
        import,
        thread,
        locations: FxHashMap::default(),
        samples: FxHashMap::default(),
        fractions: Vec::new(),
        may_have_thousands: false,
        previous: String::new(),
        previous_nodes: Vec::new(),
    };

    // A name may end in a number too, so lines with two wait here until one has a single count.
    let mut pairs: Vec<(String, Count, u64)> = Vec::new();
    let mut single = None;
    let mut bytes = Vec::new();
    while lines.next(&mut bytes)? {
        stacks.import.work(LINE_STEPS)?;
        let number = lines.number;
        let line = std::str::from_utf8(&bytes).map(Cow::from).unwrap_or_else(|_| {
            if stacks.import.builder.profile.warnings.is_empty() {
                let warning = format!("line {number} is not UTF-8, so some names hold \u{fffd}");
                stacks.import.warn(warning);
            }
            String::from_utf8_lossy(&bytes)
        });
        match split(&line) {
            Ok(Some((stack, count))) if single.is_none() && split_again(stack).is_some() => {
                stacks.import.spend(2 * size_of::<(String, Count, u64)>() + stack.len())?;
                pairs.push((stack.into(), count, number));
            }
            Ok(Some((stack, count))) => {
                let event = *single.get_or_insert_with(|| stacks.event("samples"));
                for (stack, count, number) in pairs.drain(..) {
                    stacks.add(event, &stack, count, number)?;
                }
                stacks.add(event, stack, count, number)?;
            }
            Ok(None) => {}
            Err(problem) if single.is_none() && pairs.is_empty() => {
                return Err(Error::NotFolded { line: number, problem });
            }
            Err(problem) => return Err(Error::BadLine { line: number, problem }),
        }
    }
    if pairs.is_empty() {
        stacks.event("samples");
    } else {
        stacks.add_pairs(&pairs)?;
    }
    Ok(stacks.finish())
}

struct Stacks<'a> {
    import: Import<'a>,
    thread: Id<Thread>,
    locations: FxHashMap<Box<str>, Id<Location>>,
    /// The index of each stack's one sample.
    samples: FxHashMap<(Id<Event>, Id<StackNode>), usize>,
    /// For each sample, the sum of the decimals that its weight leaves out.
    fractions: Vec<f64>,
    may_have_thousands: bool,
    /// In a sorted file a line repeats most of the last one, whose nodes are kept here with the
    /// position at which each frame ends.
    previous: String,
    previous_nodes: Vec<(usize, Id<StackNode>)>,
}

impl Stacks<'_> {
    fn event(&mut self, name: &str) -> Id<Event> {
        self.import.builder.event(Event { name: name.into(), unit: Unit::Count, period: 1 })
    }

    /// Lines as `difffolded` writes them. Its flame graph has the widths of the second count.
    fn add_pairs(&mut self, pairs: &[(String, Count, u64)]) -> Result<()> {
        let [after, before] = ["after", "before"].map(|name| self.event(name));
        for (text, second, line) in pairs {
            let (stack, first) = split_again(text).expect("the line has two counts");
            self.add(before, stack, first, *line)?;
            self.add(after, stack, *second, *line)?;
        }
        self.import.warn(
            "each line has two counts, which were read as the events before and after; \
             `stacktick diff FILE` compares them"
                .into(),
        );
        Ok(())
    }

    fn add(&mut self, event: Id<Event>, text: &str, count: Count, line: u64) -> Result<()> {
        let stack = self.stack(text)?;
        let builder = &mut self.import.builder;
        let index = *self.samples.entry((event, stack)).or_insert_with(|| {
            builder.sample(event, self.thread, stack, 0);
            self.fractions.push(0.0);
            builder.profile.samples.len() - 1
        });
        self.fractions[index] += count.fraction;
        self.may_have_thousands |= count.may_be_thousands;
        let sample = &mut builder.profile.samples[index];
        let problem = "brings its stack's count past 2^64; scale the counts down";
        sample.weight = (sample.weight.checked_add(count.whole))
            .ok_or_else(|| Error::BadLine { line, problem: problem.into() })?;
        sample.observations = observations(sample.weight);
        Ok(())
    }

    fn finish(self) -> Profile {
        let mut profile = self.import.builder.profile;
        let events = (0..profile.events.len()).map(Id::from_index);
        let dropped: f64 = self.fractions.iter().sum();
        if dropped == 0.0 {
            events.for_each(|event| forget_implausible_counts(&mut profile.samples, event));
            if self.may_have_thousands {
                profile.warnings.push("a count such as 12.000 was read as 12".into());
            }
            return profile;
        }
        // What has decimals is no count of samples.
        profile.samples.iter_mut().for_each(|sample| sample.observations = 0);
        let kept: f64 = profile.samples.iter().map(|sample| sample.weight as f64).sum();
        let share = dropped / (kept + dropped);
        if share <= MOST_DROPPED {
            let percent = share * 100.0;
            profile
                .warnings
                .push(format!("the counts' decimals were dropped: {percent:.2}% of the total"));
            return profile;
        }
        for (sample, fraction) in profile.samples.iter_mut().zip(self.fractions) {
            sample.weight = ((sample.weight as f64 + fraction) * 1e6).round() as u64;
        }
        // Under its own name, it is never added to or compared with plain counts.
        if let [Event { name, .. }] = profile.events.rows() {
            profile.events[Id::from_index(0)].name = format!("micro{name}");
        }
        profile
            .warnings
            .push("the counts were multiplied by a million, to keep their decimals".into());
        profile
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
