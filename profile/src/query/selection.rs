//! Choosing the samples that a report is about.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::intervals::clip;
use super::{
    OWNERS, Ranking, SpanChoice, awaiters, escape_for_terminal, process_name, prune::prune,
    thread_name,
};
use crate::{
    Frame, Holding, Id, Process, Profile, Sample, Span, StackNode, Table, ThreadKey, ThreadState,
};

/// Tests a function's name. A closure, so that the agent links no regex engine.
pub type NameFilter = Box<dyn Fn(&str) -> bool>;

/// A sample must pass every field. The default keeps all samples, drops hidden frames and shows
/// awaiters.
#[derive(Default)]
pub struct Selection {
    /// `None` keeps every event.
    pub event: Option<String>,
    /// Keeps the samples with a matching frame anywhere on their stack.
    pub include: Option<NameFilter>,
    /// Drops the samples with a matching frame anywhere on their stack.
    pub exclude: Option<NameFilter>,
    /// From the profile's start. Sample times are not shifted, and waits are cut to the range.
    pub from: Option<Duration>,
    /// The first moment that is left out.
    pub to: Option<Duration>,
    /// Ids, or names in which `*` stands for any text. One must match, unless there are none.
    pub processes: Vec<String>,
    /// Like `processes`.
    pub threads: Vec<String>,
    /// Keys and values, which must all match.
    pub labels: Vec<(String, String)>,
    pub state: Option<ThreadState>,
    pub spans: SpanChoice,
    pub hidden_frames: bool,
    /// Shows the event loop's frames, rather than the awaiting frames that stand in for them.
    pub machine_stacks: bool,
}

/// Which samples are of threads that wait for work.
#[derive(Default)]
pub struct Idle {
    /// One for each sample of the profile. Empty if none is idle.
    pub marks: Vec<bool>,
    pub is_left_out: bool,
}

/// Why no sample is left. The text is safe for a terminal.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectionError {
    #[error("the profile has no samples: record for longer, or with a shorter --interval")]
    NoSamples,
    #[error("the profile has no event that stacktick reads: record CPU time, allocations or locks")]
    NoEvents,
    #[error("no samples match {option}: {hint}")]
    NoMatch { option: &'static str, hint: String },
}

impl Selection {
    /// A profile with the chosen samples, and only the events, threads and frames that they use.
    /// Durations, CPU times and losses remain those of the whole run.
    pub fn apply(&self, profile: &Profile) -> Result<Profile, SelectionError> {
        Ok(self.choose(profile, profile.samples.clone(), Idle::default())?.0)
    }

    /// As [`Self::apply`], in half the memory, and with the idle marks of the chosen samples. It
    /// leaves `profile` without samples.
    pub fn take_from(
        &self,
        profile: &mut Profile,
        idle: Idle,
    ) -> Result<(Profile, Vec<bool>), SelectionError> {
        let samples = std::mem::take(&mut profile.samples);
        self.choose(profile, samples, idle)
    }

    fn choose(
        &self,
        profile: &Profile,
        samples: Vec<Sample>,
        Idle { marks: mut idle, is_left_out }: Idle,
    ) -> Result<(Profile, Vec<bool>), SelectionError> {
        idle.resize(samples.len(), false);
        let mut chosen = Chosen { profile, samples, tags: idle };
        chosen.retain(|sample, _| (sample.weight > 0).then_some(*sample));
        if profile.events.is_empty() && profile.run == 0 {
            return Err(SelectionError::NoEvents);
        }
        if chosen.samples.is_empty() {
            return Err(SelectionError::NoSamples);
        }
        self.choose_origin(&mut chosen)?;
        if is_left_out {
            let hint = |_: &[Sample]| "all the chosen threads were waiting for work".into();
            chosen.cut("--no-idle", |sample, is_idle| (!is_idle).then_some(*sample), hint)?;
        }
        let stacks = self.choose_rest(&mut chosen)?;
        let mut pruned = prune(profile, &stacks, chosen.samples, self.hidden_frames);
        if !self.processes.is_empty() {
            let pids = self.pids(profile);
            pruned.timeline.pauses.retain(|pause| pids.contains(&pause.pid));
            pruned.timeline.memory.retain(|reading| pids.contains(&reading.pid));
        }
        Ok((pruned, chosen.tags))
    }

    fn has_process(&self, process: &Process) -> bool {
        process.names().iter().any(|name| is_named(&self.processes, process.pid.into(), name))
    }

    fn pids(&self, profile: &Profile) -> FxHashSet<u32> {
        profile.processes.rows().iter().filter(|it| self.has_process(it)).map(|it| it.pid).collect()
    }

    /// The looks at the chosen waits for locks, as two profiles whose samples match: the waiters, and
    /// the holders.
    pub fn holdings(&self, profile: &Profile) -> Option<[Profile; 2]> {
        let (samples, tags) = profile.holdings.iter().map(|it| (it.wait, it)).unzip();
        let mut chosen: Chosen<&Holding> = Chosen { profile, samples, tags };
        chosen.samples.first()?;
        self.choose_origin(&mut chosen).ok()?;
        let stacks = self.choose_rest(&mut chosen).ok()?;
        let holders = chosen.tags.iter().map(|holding| holding.holder()).collect();
        let mut holders = subset(profile, holders, self.machine_stacks);
        holders.events[Id::from_index(0)].name = OWNERS.into();
        Some([prune(profile, &stacks, chosen.samples, false), holders])
    }

    /// The chosen allocations that were live at any time, and for each when it was freed.
    pub fn lifetimes(&self, profile: &Profile) -> Option<(Profile, Vec<u64>)> {
        let lasts = Vec::from_iter(
            profile.events.rows().iter().map(|it| it.is_snapshot() && !it.is_exact()),
        );
        let live =
            profile.samples.iter().filter(|it| lasts[it.event.index()]).map(|&it| (it, u64::MAX));
        let (samples, tags) =
            live.chain(profile.freed.iter().map(|it| (it.sample, it.end_ns))).unzip();
        let mut chosen: Chosen<u64> = Chosen { profile, samples, tags };
        chosen.samples.first()?;
        self.choose_origin(&mut chosen).ok()?;
        let stacks = self.choose_frames(&mut chosen).ok()?;
        Some((prune(profile, &stacks, chosen.samples, false), chosen.tags))
    }

    /// The spans that start at the chosen times, in the chosen processes and threads.
    pub fn ranking(&self, profile: &Profile) -> Ranking {
        let threads =
            profile.threads.rows().iter().filter(|it| is_named(&self.threads, it.tid, &it.name));
        let pids = self.pids(profile);
        let threads = FxHashSet::from_iter(threads.map(|thread| ThreadKey::of(profile, thread)));
        let is_wanted = |span: &Span| {
            self.range().contains(&span.start_ns())
                && pids.contains(&span.thread.pid)
                && (self.threads.is_empty() || threads.contains(&span.thread))
        };
        Ranking::new(profile, &self.spans, &self.labels, is_wanted)
    }

    /// In nanoseconds.
    pub fn range(&self) -> Range<u64> {
        let nanoseconds = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        self.from.map_or(0, nanoseconds)..self.to.map_or(u64::MAX, nanoseconds)
    }

    fn choose_spans<T: Copy>(&self, chosen: &mut Chosen<T>) -> Result<(), SelectionError> {
        let (profile, ranking) = (chosen.profile, self.ranking(chosen.profile));
        let (timeline, filter) = (&profile.timeline, ranking.filter(profile, &self.spans));
        let hint = |_: &[Sample]| {
            match (ranking.spans.first(), ranking.chosen) {
            _ if timeline.spans.is_empty() && self.spans.longer_than.is_some() => {
                "the profile has no spans, and no chosen wait of lock or pause lasted so long".into()
            }
            _ if timeline.spans.is_empty() => "the profile has no spans: record with --trace Class.method, or use labels".into(),
            (None, _) => choices(timeline.span_names.rows().iter().map(|name| name.to_string())),
            (Some(longest), 0) => format!("the longest span took {:.3?}", Duration::from_nanos(longest.length_ns)),
            _ => "no sample of the event fell into those spans: record for longer, with -e wall or a shorter --interval".into(),
        }
        };
        chosen.cut(self.spans.option(), |sample, _| filter(sample), hint)
    }

    /// Gives the table that the samples' stacks are now in.
    fn choose_rest<'a, T: Copy>(
        &self,
        chosen: &mut Chosen<'a, T>,
    ) -> Result<Cow<'a, Table<StackNode>>, SelectionError> {
        if self.spans.is_given() {
            self.choose_spans(chosen)?;
        }
        if let Some(state) = self.state {
            let hint = |_: &[Sample]| "only the event wall has threads in both states".into();
            chosen.narrow("--state", |sample| sample.state == state, hint)?;
        }
        self.choose_time(chosen)?;
        self.choose_frames(chosen)
    }

    fn choose_frames<'a, T: Copy>(
        &self,
        chosen: &mut Chosen<'a, T>,
    ) -> Result<Cow<'a, Table<StackNode>>, SelectionError> {
        let profile = chosen.profile;
        let stacks = awaiters::choose(profile, &mut chosen.samples, self.machine_stacks);
        for (option, filter, wanted) in
            [("--include", &self.include, true), ("--exclude", &self.exclude, false)]
        {
            let Some(filter) = filter else { continue };
            let matching = self.matching_stacks(profile, &stacks, filter);
            let hint = match wanted {
                true => "no frame's name matches the pattern, in which letter case counts",
                false => "the pattern matches a frame of every stack; make it narrower",
            };
            chosen.narrow(option, |s| matching[s.stack.index()] == wanted, |_| hint.into())?;
        }
        Ok(stacks)
    }

    fn choose_origin<T: Copy>(&self, chosen: &mut Chosen<T>) -> Result<(), SelectionError> {
        let profile = chosen.profile;
        let event = |sample: &Sample| &profile.events[sample.event].name;
        let thread = |sample: &Sample| &profile.threads[sample.thread];
        let process = |sample: &Sample| &profile.processes[thread(sample).process];
        let labels =
            |sample: &Sample| sample.labels.map_or(&[][..], |id| &profile.label_sets[id].0);
        if let Some(name) = &self.event {
            let events = profile.events.rows().iter();
            let wanted: Vec<_> = events.map(|e| e.name.eq_ignore_ascii_case(name.trim())).collect();
            let keep = |sample: &Sample| wanted[sample.event.index()];

            chosen.narrow("--event", keep, |all| choices(all.iter().map(|s| event(s).clone())))?;
        }
        if self.processes.is_empty() && self.threads.is_empty() && self.labels.is_empty() {
            return Ok(());
        }
        let is_chosen =
            Vec::from_iter(profile.processes.rows().iter().map(|it| self.has_process(it)));
        let keep = |sample: &Sample| is_chosen[thread(sample).process.index()];
        let hint = |all: &[Sample]| choices(all.iter().map(|s| process_name(process(s))));
        chosen.narrow("--process", keep, hint)?;
        let keep = |s: &Sample| is_named(&self.threads, thread(s).tid, &thread(s).name);
        chosen
            .narrow("--thread", keep, |all| choices(all.iter().map(|s| thread_name(thread(s)))))?;
        let keep = |sample: &Sample| self.labels.iter().all(|pair| labels(sample).contains(pair));
        chosen.narrow("--label", keep, |all| {
            choices(all.iter().flat_map(labels).map(|(key, value)| format!("{key}={value}")))
        })
    }

    fn choose_time<T: Copy>(&self, chosen: &mut Chosen<T>) -> Result<(), SelectionError> {
        if self.from.is_none() && self.to.is_none() {
            return Ok(());
        }
        let (range, events) = (self.range(), &chosen.profile.events);
        let timed = chosen.samples.iter().any(|sample| sample.time_ns > 0);
        let part = |s: &Sample, _| clip(s, &events[s.event], &range).filter(|_| timed);
        chosen.cut("--from and --to", part, |all| {
            let seconds = all.iter().map(|sample| sample.time_ns as f64 / 1e9);
            let (first, last) =
                (seconds.clone().fold(f64::MAX, f64::min), seconds.fold(0.0, f64::max));
            match timed {
                true => format!("choose a range between {first:.3}s and {last:.3}s"),
                false => "this format has no timestamps; use a recording or a JFR file".into(),
            }
        })
    }

    /// For each stack node, whether it or a caller has a visible frame that matches.
    fn matching_stacks(
        &self,
        profile: &Profile,
        nodes: &Table<StackNode>,
        filter: &NameFilter,
    ) -> Vec<bool> {
        let functions: Vec<_> = profile.functions.rows().iter().map(|f| filter(&f.name)).collect();
        let is_match = |frame: &Frame| {
            functions[frame.function.index()] && (self.hidden_frames || !frame.hidden)
        };
        let locations: Vec<_> = profile
            .locations
            .rows()
            .iter()
            .map(|place| place.frames.iter().any(is_match))
            .collect();
        let mut stacks: Vec<bool> = Vec::with_capacity(nodes.len());
        for node in nodes.rows() {
            let above = node.caller.is_some_and(|caller| stacks[caller.index()]);
            stacks.push(above || locations[node.location.index()]);
        }
        stacks
    }
}

/// A profile with these samples of another, in their order, and only the visible frames that they use.
pub fn subset(profile: &Profile, mut samples: Vec<Sample>, machine_stacks: bool) -> Profile {
    let stacks = awaiters::choose(profile, &mut samples, machine_stacks);
    prune(profile, &stacks, samples, false)
}

struct Chosen<'a, T> {
    profile: &'a Profile,
    samples: Vec<Sample>,
    /// One for each sample.
    tags: Vec<T>,
}

impl<T: Copy> Chosen<'_, T> {
    fn narrow(
        &mut self,
        option: &'static str,
        keep: impl Fn(&Sample) -> bool,
        hint: impl FnOnce(&[Sample]) -> String,
    ) -> Result<(), SelectionError> {
        self.cut(option, |sample, _| keep(sample).then_some(*sample), hint)
    }

    /// If nothing passes, `hint` is given the samples that were left before this step.
    fn cut(
        &mut self,
        option: &'static str,
        part: impl Fn(&Sample, T) -> Option<Sample>,
        hint: impl FnOnce(&[Sample]) -> String,
    ) -> Result<(), SelectionError> {
        if self.samples.iter().zip(&self.tags).all(|(sample, &tag)| part(sample, tag).is_none()) {
            let hint = escape_for_terminal(&hint(&self.samples)).into_owned();
            return Err(SelectionError::NoMatch { option, hint });
        }
        self.retain(part);
        Ok(())
    }

    /// `part` gives what stays of a sample, given its tag.
    fn retain(&mut self, part: impl Fn(&Sample, T) -> Option<Sample>) {
        let mut kept = 0;
        for at in 0..self.samples.len() {
            if let Some(sample) = part(&self.samples[at], self.tags[at]) {
                (self.samples[kept], self.tags[kept]) = (sample, self.tags[at]);
                kept += 1;
            }
        }
        self.samples.truncate(kept);
        self.tags.truncate(kept);
    }
}

fn choices(names: impl Iterator<Item = String>) -> String {
    const MOST: usize = 12;
    let names: BTreeSet<_> = names.collect();
    let listed = names.iter().take(MOST).map(String::as_str).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => "the samples have none".into(),
        1..=MOST => format!("choose from {listed}"),
        count => format!("choose from {listed} and {} more", count - MOST),
    }
}

fn is_named(patterns: &[String], id: u64, name: &str) -> bool {
    let is_match = |pattern: &String| {
        pattern.trim().parse() == Ok(id) || wildcard_matches(pattern.trim(), name.trim())
    };
    patterns.is_empty() || patterns.iter().any(is_match)
}

/// `*` stands for any text.
pub fn wildcard_matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let after_all =
        |text| middle.split('*').try_fold(text, |t: &str, part| Some(t.split_once(part)?.1));
    inside.and_then(after_all).is_some()
}
