//! What a reader must know of a run before believing its tables.

mod timeline;
mod unsampled;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use stacktick_profile::query::{Tally, counts_failures, process_name};
use stacktick_profile::{
    CpuAccount, Doubt, Event, FrameKind, Location, Marker, Process, Profile, Sample, ThreadRole,
    ThreadState, Unit,
};

pub use self::unsampled::why_empty;
use crate::frames::fold_stacks;
use crate::memory::Footprint;
use crate::words::{count, counted, measure, percent, shell_word, time};

/// The achieved interval is stated if it is this many times the one that was asked for.
const NOTABLY_SLOWER: f64 = 1.1;
const MOST_PROGRAMS: usize = 5;
const MOST_LABELS: usize = 10;
const LONGEST_COMMAND: usize = 300;

/// A label and its text, which is not yet escaped.
pub type Fact = (&'static str, String);

/// What the report's header and the viewer's both say of one event of a whole profile.
#[derive(Clone, Default)]
pub struct Summary {
    /// What ran.
    pub origin: Vec<Fact>,
    /// What was measured, and how well.
    pub measurements: Vec<Fact>,
    /// The main figures, each with the words that follow it.
    pub headline: Vec<(String, String)>,
    /// Such as `5.0% failed`.
    pub troubles: Vec<String>,
    pub total: Tally,
}

impl Summary {
    /// `idle` marks the profile's samples.
    pub fn new(profile: &Profile, event: &Event, idle: &[bool]) -> Self {
        let facts = Facts::new(profile, event, idle);
        let markers = facts.markers();
        Self {
            origin: facts.origin(),
            measurements: facts.measurements(&markers),
            headline: facts.headline(&markers),
            troubles: facts.troubles(&markers),
            total: facts.total,
        }
    }
}

struct Facts<'a> {
    profile: &'a Profile,
    event: &'a Event,
    idle: &'a [bool],
    total: Tally,
}

impl<'a> Facts<'a> {
    fn new(profile: &'a Profile, event: &'a Event, idle: &'a [bool]) -> Self {
        let mut facts = Self { profile, event, idle, total: Tally::default() };
        facts.total = facts.tally_by(|_| Some(())).first().map_or(facts.total, |group| group.1);
        facts
    }

    fn origin(&self) -> Vec<Fact> {
        let processes = self.profile.processes.rows();
        let command = processes.first().map(|first| match first.command.is_empty() {
            true => first.name.clone(),
            false => command_line(&first.command),
        });
        let runtime = processes.iter().map(|process| &process.runtime).find(|r| !r.is_empty());
        let is_foreign = |cpu: &&String| !["", std::env::consts::ARCH].contains(&cpu.as_str());
        let cpu = processes.iter().map(|process| &process.architecture).find(is_foreign);
        let facts =
            [("Command", command), ("Runtime", runtime.cloned()), ("Machine", cpu.cloned())];
        present(facts)
    }

    fn measurements(&self, markers: &[(Marker, Tally)]) -> Vec<Fact> {
        let duration = self.profile.duration_ns;
        let [others, empty] = self.other_events();
        let mut facts = present([
            ("Duration", (duration > 0).then(|| time(duration as f64))),
            ("Samples", Some(self.samples(markers))),
            ("CPU time", self.cpu_time()),
            ("States", self.states()),
            ("Live", self.meaning_of_live()),
            ("Memory", Footprint::of(self.profile, &(0..u64::MAX)).map(|it| it.line())),
            ("Retainers", self.heap_walk()),
            ("JVM", self.roles().filter(|_| !self.event.is_exact())),
            ("Pauses", timeline::pauses(self.profile)),
            ("Processes", self.processes()),
            ("Labels", self.labels()),
        ]);
        let labels = std::iter::once("Spans").chain(std::iter::repeat(""));
        facts.extend(labels.zip(timeline::spans(self.profile)));
        facts.extend(present([
            ("Failed", self.failures(markers)),
            ("Doubt", self.doubt()),
            ("Unnamed", unsampled::unnamed_code(self.profile, self.event)),
            ("Stripped", unsampled::stripped_code(self.profile, self.event)),
        ]));
        let labels = std::iter::once("Lost").chain(std::iter::repeat(""));
        facts.extend(labels.zip(self.losses(markers)));
        facts.extend(present([("Also has", others), ("Empty", empty)]));
        let warnings = self.profile.warnings_about(std::slice::from_ref(self.event));
        facts.extend(warnings.map(|warning| ("Warning", warning.clone())));
        facts
    }

    fn doubt(&self) -> Option<String> {
        const NOTABLE: f64 = 0.05;
        let Self { profile, .. } = self;
        let doubt = |location: &Location| {
            let name = &profile.functions[location.frames.last()?.function].name;
            Doubt::is_named(name).then_some(name)
        };
        let doubts = Vec::from_iter(profile.locations.rows().iter().map(doubt));
        if doubts.iter().all(Option::is_none) {
            return None;
        }
        let parts = self.tally_by(|sample| doubts[profile.stacks[sample.stack].location.index()]);
        let share: f64 = parts.iter().map(|part| part.1.share_of(&self.total)).sum();
        let (largest, _) = parts.first().filter(|_| share >= NOTABLE)?;
        Some(format!(
            "{} is in a method or in one that it inlines, such as {largest}; to tell which, keep a \
             suspect apart with -XX:CompileCommand=dontinline,Class::method",
            percent(share)
        ))
    }

    fn samples(&self, markers: &[(Marker, Tally)]) -> String {
        let Self { event, total, .. } = self;
        if event.is_exact() {
            return format!(
                "none, as {} counts every object; {} in all",
                event.name,
                measure(total.weight, event)
            );
        }
        let mut text =
            if total.is_counted() { count(total.samples) } else { "unknown number".into() };
        if event.name != "samples" {
            text += &format!(" of {}", event.name);
        }
        text += &self.interval(markers);
        if event.unit != Unit::Count || total.weight != total.samples {
            text += &format!("; {} in all", measure(total.weight, event));
        }
        text
    }

    /// To follow the number of samples. Empty unless the event is a clock.
    fn interval(&self, markers: &[(Marker, Tally)]) -> String {
        let Self { event, total, .. } = self;
        if !self.event.is_clock() {
            return String::new();
        }
        let lost = tally_of(markers, Marker::Lost);
        let kept = total.samples.saturating_sub(lost.samples).max(1);
        let overrun = total.weight.saturating_sub(lost.weight) as f64 / kept as f64;
        let asked = measure(1, event);
        // One look at a waiting thread stands for many intervals by design.
        if overrun < NOTABLY_SLOWER || event.name == "wall" || !total.is_counted() {
            return format!(", one every {asked}");
        }
        let achieved = event.period as f64 * overrun;
        let (interval, rate) = (time(achieved), 1e9 / achieved);
        format!(", one every {interval} ({rate:.0} Hz) though {asked} was asked")
    }

    fn headline(&self, markers: &[(Marker, Tally)]) -> Vec<(String, String)> {
        let Self { profile, event, total, .. } = self;
        let mut figures = Vec::new();
        if profile.duration_ns > 0 {
            figures.push((time(profile.duration_ns as f64), "recorded".into()));
        }
        if total.is_counted() {
            let noun = if total.samples == 1 { "sample" } else { "samples" };
            figures.push((count(total.samples), format!("{noun}{}", self.interval(markers))));
        }
        let words = match (event.unit, profile.cpu_account().used) {
            (Unit::Count, _) if total.weight == total.samples && event.period == 1 => {
                return figures;
            }
            (Unit::Count, _) if event.name == "samples" => "in all".into(),
            (Unit::Count, _) => event.name.clone(),
            (_, used) if event.name == "cpu" && used > 0.0 => {
                format!("sampled of {} used", time(used))
            }
            _ => format!("of {}", event.name),
        };
        figures.push((measure(total.weight, event), words));
        figures
    }

    fn troubles(&self, markers: &[(Marker, Tally)]) -> Vec<String> {
        let warnings = self.profile.warnings_about(std::slice::from_ref(self.event)).count();
        let parts = [(failed(markers), "failed"), (tally_of(markers, Marker::Lost), "lost")];
        let parts = parts.iter().filter(|(tally, _)| tally.weight > 0);
        let mut troubles =
            Vec::from_iter(parts.map(|(tally, word)| format!("{} {word}", self.share(tally))));
        if !unsampled::missing_time(self.profile, self.event, self.total.weight).is_empty() {
            troubles.push("some time not sampled".into());
        }
        troubles.extend((warnings > 0).then(|| counted(warnings as u64, "warning")));
        troubles
    }

    fn cpu_time(&self) -> Option<String> {
        let CpuAccount { used, agent, .. } = self.profile.cpu_account();
        if self.event.name != "cpu" || used == 0.0 {
            return None;
        }
        let sampled = self.total.weight as f64 * self.event.period as f64;
        let share = percent(sampled / used);
        let mut text = format!("{} sampled of {} used ({share})", time(sampled), time(used));
        if agent > 0.0 {
            text += &format!("; stacktick itself used {} of that", time(agent));
        }
        Some(text)
    }

    fn states(&self) -> Option<String> {
        if !self.event.is_clock() {
            return None;
        }
        let states = self
            .tally_marked(|sample, is_idle| Some((sample.state == ThreadState::Sleeping, is_idle)));
        let [running, waiting, idle] =
            [(false, false), (true, false), (true, true)].map(|state| tally_of(&states, state));
        let mut text =
            format!("running {}, sleeping {}", self.share(&running), self.share(&waiting));
        if idle.weight > 0 {
            text += &format!(", idle {} (leave out with --no-idle)", self.share(&idle));
        }
        (running.weight < self.total.weight).then_some(text)
    }

    fn meaning_of_live(&self) -> Option<String> {
        let mut frames = self.profile.locations.rows().iter().flat_map(|place| &place.frames);
        let meaning = match &*self.event.name {
            "live" if frames.any(|frame| frame.kind == FrameKind::Class) => {
                "objects that have survived a collection, and that none has freed since"
            }
            "live" => "what was allocated during the recording, and not freed by its end",
            "nativemem-live" => {
                "what came from malloc and mmap during the recording, and was not freed by its end"
            }
            "retained" => {
                "all objects on the heap at the end, each under its shortest path from a root"
            }
            _ => return None,
        };
        Some(meaning.into())
    }

    fn heap_walk(&self) -> Option<String> {
        let processes = self.profile.processes.rows();
        let longest =
            processes.iter().max_by_key(|it| it.heap_walk_ns).filter(|it| it.heap_walk_ns > 0)?;
        let (stop, objects) =
            (time(longest.heap_walk_ns as f64), counted(longest.heap_objects, "object"));
        Some(match processes.iter().filter(|it| it.heap_walk_ns > 0).count() {
            1 => format!("the JVM was stopped for {stop}, to walk {objects}"),
            count => {
                format!("{count} JVMs were stopped, the longest for {stop}, to walk {objects}")
            }
        })
    }

    fn roles(&self) -> Option<String> {
        const APPLICATION: &str = "application";
        let roles = self.tally_by(|sample| {
            Some(match self.profile.threads[sample.thread].role {
                ThreadRole::Application | ThreadRole::Virtual => APPLICATION,
                ThreadRole::Jit => "JIT",
                ThreadRole::Gc => "GC",
                ThreadRole::Vm => "VM",
            })
        });
        // A VM that brings its own walker gives no roles to threads, and no kinds to frames.
        let mut frames = self.profile.locations.rows().iter().flat_map(|place| &place.frames);
        let has_vm = self.profile.processes.rows().iter().any(|p| !p.runtime.is_empty())
            && !frames.any(|frame| matches!(frame.kind, FrameKind::Unknown | FrameKind::Dart));
        let share = |role| format!("{role} {}", self.share(&tally_of(&roles, role)));
        // The JDK's own recorder samples no VM thread, so its zeros would mean nothing.
        let is_known = has_vm && counts_failures(self.profile)
            || roles.iter().any(|(role, _)| *role != APPLICATION);
        is_known.then(|| [APPLICATION, "JIT", "GC", "VM"].map(share).join(", "))
    }

    /// A program that ran many times, as a compiler does in a build, is one entry.
    fn processes(&self) -> Option<String> {
        let Profile { processes, threads, .. } = self.profile;
        if processes.len() < 2 {
            return None;
        }
        let mut programs = BTreeMap::<String, (Tally, Vec<&Process>)>::new();
        for (id, tally) in self.tally_by(|sample| Some(threads[sample.thread].process)) {
            let (sum, runs) = programs.entry(processes[id].title()).or_default();
            *sum += tally;
            runs.push(&processes[id]);
        }
        let mut programs = Vec::from_iter(programs);
        programs.sort_by_key(|(_, (tally, _))| Reverse(tally.weight));
        programs.truncate(MOST_PROGRAMS);
        let mut parts =
            Vec::from_iter(programs.iter().map(|(title, (tally, runs))| match runs[..] {
                [only] => format!("{} {}", process_name(only), self.share(tally)),
                _ => format!(
                    "{title} {} ({} processes)",
                    self.share(tally),
                    count(runs.len() as u64)
                ),
            }));
        let listed: usize = programs.iter().map(|(_, (_, runs))| runs.len()).sum();
        if processes.len() > listed {
            parts.push(format!("{} more", count((processes.len() - listed) as u64)));
        }
        Some(parts.join(", "))
    }

    fn labels(&self) -> Option<String> {
        let pairs = self.profile.label_sets.rows().iter().flat_map(|labels| &labels.0);
        let keys: BTreeSet<_> = pairs.map(|(key, _)| key.as_str()).collect();
        let listed = Vec::from_iter(keys.into_iter().take(MOST_LABELS)).join(", ");
        (!listed.is_empty()).then(|| format!("{listed} (see --by-label and --label)"))
    }

    /// Each sample with a marker counts once, under its outermost one.
    fn markers(&self) -> Vec<(Marker, Tally)> {
        let Profile { functions, locations, .. } = self.profile;
        let known: Vec<_> = (0..64).filter_map(|code| Marker::try_from(code).ok()).collect();
        let of_location = Vec::from_iter(locations.rows().iter().map(|location| {
            let markers = location.frames.iter().filter(|frame| frame.kind == FrameKind::Marker);
            let mut names = markers.map(|frame| &functions[frame.function].name);
            names.find_map(|name| known.iter().copied().find(|marker| marker.name() == name))
        }));
        let of_stack = fold_stacks(self.profile, |above: Option<Marker>, at| {
            above.or(of_location[at.index()])
        });
        let groups = self.tally_by(|sample| of_stack[sample.stack.index()].map(i32::from));
        groups.into_iter().filter_map(|(code, t)| Some((code.try_into().ok()?, t))).collect()
    }

    fn failures(&self, markers: &[(Marker, Tally)]) -> Option<String> {
        let (sum, mut parts) = (failed(markers), Vec::new());
        for (marker, tally) in markers.iter().filter(|(marker, _)| *marker != Marker::Lost) {
            parts.push(format!("{} {}", marker.name(), count(tally.samples)));
        }
        if parts.is_empty() {
            return counts_failures(self.profile).then(|| "none".into());
        }
        let (samples, share) = (counted(sum.samples, "sample"), self.share(&sum));
        Some(format!("{samples} ({share}) without a whole stack: {}", parts.join(", ")))
    }

    fn losses(&self, markers: &[(Marker, Tally)]) -> Vec<String> {
        let mut lines = Vec::from_iter(self.lost_samples(markers));
        lines.extend(unsampled::missing_time(self.profile, self.event, self.total.weight));
        lines.extend(
            unsampled::unseen_memory(self.profile)
                .filter(|_| self.event.unit == Unit::Bytes && !self.event.is_exact()),
        );
        if lines.is_empty() && counts_failures(self.profile) {
            lines.push("none".into());
        }
        lines
    }

    fn lost_samples(&self, markers: &[(Marker, Tally)]) -> Option<String> {
        let lost = tally_of(markers, Marker::Lost);
        let causes = self.profile.losses.iter().filter(|loss| loss.event == self.event.name);
        let are_samples = self.event.period > 1 || self.event.unit == Unit::Count;
        let size = |weight| if are_samples { count(weight) } else { measure(weight, self.event) };
        let heading = if are_samples { "samples by cause" } else { "by cause" };
        let causes: Vec<_> =
            causes.map(|loss| format!("{} {}", loss.cause, size(loss.weight))).collect();
        let amount = format!("{} ({})", measure(lost.weight, self.event), self.share(&lost));
        match (lost.weight, causes.is_empty()) {
            (0, true) => None,
            (_, true) => Some(amount),
            (_, false) => Some(format!("{amount}; {heading}: {}", causes.join(", "))),
        }
    }

    /// Those with samples, and those without.
    fn other_events(&self) -> [Option<String>; 2] {
        let Profile { events, samples, .. } = self.profile;
        let mut is_sampled = vec![false; events.len()];
        samples.iter().for_each(|sample| is_sampled[sample.event.index()] = true);
        let others = |has_samples: bool, remark: &str| {
            let is_listed = |(index, event): &(usize, &Event)| {
                event.name != self.event.name && is_sampled[*index] == has_samples
            };
            let listed = events.rows().iter().enumerate().filter(is_listed);
            let names: Vec<_> = listed.map(|(_, event)| event.name.as_str()).collect();
            (!names.is_empty()).then(|| format!("{}{remark}", names.join(", ")))
        };
        [others(true, " (choose with --event)"), others(false, " had no samples")]
    }

    fn share(&self, tally: &Tally) -> String {
        percent(tally.share_of(&self.total))
    }

    /// The event's samples in groups, the heaviest first.
    fn tally_by<K: Ord>(&self, key: impl Fn(&Sample) -> Option<K>) -> Vec<(K, Tally)> {
        self.tally_marked(|sample, _| key(sample))
    }

    /// `key` is also told whether the sample is idle.
    fn tally_marked<K: Ord>(&self, key: impl Fn(&Sample, bool) -> Option<K>) -> Vec<(K, Tally)> {
        let is_event: Vec<_> = self.profile.events.rows().iter().map(|e| e == self.event).collect();
        let mut groups = BTreeMap::<K, Tally>::new();
        for (sample, &is_idle) in self.profile.samples.iter().zip(self.idle) {
            if is_event[sample.event.index()]
                && let Some(key) = key(sample, is_idle)
            {
                *groups.entry(key).or_default() += Tally::of(sample);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, tally)| Reverse(tally.weight));
        groups
    }
}

fn failed(markers: &[(Marker, Tally)]) -> Tally {
    let mut sum = Tally::default();
    markers
        .iter()
        .filter(|(marker, _)| *marker != Marker::Lost)
        .for_each(|(_, tally)| sum += *tally);
    sum
}

fn tally_of<K: PartialEq>(groups: &[(K, Tally)], key: K) -> Tally {
    groups.iter().find(|group| group.0 == key).map(|group| group.1).unwrap_or_default()
}

fn present(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<Fact> {
    let facts = facts.into_iter().filter_map(|(label, text)| Some((label, text?)));
    facts.filter(|(_, text)| !text.is_empty()).collect()
}

/// Quoted as for a shell, and cut in the middle, where the class path usually is.
fn command_line(words: &[String]) -> String {
    let quoted = words.iter().map(|word| shell_word(word));
    let mut line: Vec<char> = quoted.collect::<Vec<_>>().join(" ").chars().collect();
    if line.len() > LONGEST_COMMAND {
        line.splice(LONGEST_COMMAND / 2..line.len() - LONGEST_COMMAND / 2, " ... ".chars());
    }
    line.into_iter().collect()
}
