//! Cuts the recording of a JMH fork down to what JMH measured, and adds it to its benchmark's.
//!
//! JMH tells a profiler only when an iteration starts and ends, with set-up and tear-down in between.
//! The stacks tell the rest: its generated class `*_jmhTest` measures in a method `*_jmhStub`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;

use stacktick_profile::recording::{self, Sieve, Sifted};
use stacktick_profile::{Profile, Sample, ThreadRole, ThreadState, Unit};

/// In Unix nanoseconds.
type Stretch = RangeInclusive<u64>;

pub struct Fork<'a> {
    recording: &'a str,
    merged: &'a str,
    iterations: Vec<Stretch>,
    /// The `@Setup` and `@TearDown` methods, as `package.Class.method`.
    fixtures: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Another thread, such as the GC's or one that the benchmark has started.
    Elsewhere,
    Harness,
    /// Set-up, tear-down, and the calls with which threads wait for each other.
    Unmeasured,
    Stub,
    Measured,
}

impl<'a> Fork<'a> {
    /// Four fields, with a NUL between them: the fork's recording, the benchmark's, the start and
    /// end of each iteration in Unix milliseconds, and the fixtures. A space separates list items.
    pub fn parse(text: &'a str) -> Option<Self> {
        let [recording, merged, times, fixtures] = Vec::from_iter(text.split('\0'))[..] else {
            return None;
        };
        let times =
            times.split_whitespace().map(|it| it.parse::<u64>().ok()?.checked_mul(1_000_000));
        let times: Vec<_> = times.collect::<Option<_>>()?;
        let iterations = times.as_chunks().0.iter().map(|&[start, end]| start..=end).collect();
        Some(Self {
            recording,
            merged,
            iterations,
            fixtures: fixtures.split_whitespace().collect(),
        })
    }

    /// Gives lines: the first event's name, its unit as `B` or `ns`, and then `WEIGHT METHOD` for
    /// each method. A warning's line starts with `!`.
    pub fn merge(&self) -> Result<String, String> {
        let unreadable =
            |error: recording::Error| format!("cannot read {}: {error}", self.recording);
        let bytes = fs::read(self.recording).map_err(|error| unreadable(error.into()))?;
        let sieve = Sieve::new(&bytes).map_err(unreadable)?;
        let profile = &sieve.profile;
        let places = self.places(profile);
        let stretches = self.iterations.iter().map(|it| narrow(it, profile, &places));
        let stretches = Vec::from_iter(stretches);
        let is_measured = |time: u64| stretches.iter().any(|it| it.contains(&time));
        let keeps = |sample: &Sample| match places[sample.stack.index()] {
            Place::Stub | Place::Measured => true,
            Place::Harness | Place::Unmeasured => false,
            // What holds the heap is found after the last iteration.
            Place::Elsewhere if profile.events[sample.event].is_exact() => true,
            Place::Elsewhere => is_measured(profile.start_unix_ns + sample.time_ns),
        };
        let kept = Vec::from_iter(profile.samples.iter().map(keeps));
        let summary = summarize(profile, &places, &kept);
        self.append(sieve.sift(&kept, is_measured)).map_err(|error| {
            format!("cannot write {}: {error}; choose another dir", self.merged)
        })?;
        Ok(summary)
    }

    fn append(&self, sifted: Sifted) -> std::io::Result<()> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(self.merged)?;
        if file.metadata()?.len() == 0 {
            file.write_all(&sifted.opening)?;
        }
        file.write_all(&sifted.chunks)
    }

    /// One for each stack.
    fn places(&self, profile: &Profile) -> Vec<Place> {
        let mut places = Vec::new();
        for node in profile.stacks.rows() {
            let outer = node.caller.map_or(Place::Elsewhere, |caller| places[caller.index()]);
            let frames =
                profile.locations[node.location].frames.iter().filter(|it| it.kind.is_java());
            let names = frames.map(|frame| &profile.functions[frame.function].name);
            places.push(names.fold(outer, |place, name| self.enter(place, name)));
        }
        places
    }

    fn enter(&self, caller: Place, method: &str) -> Place {
        match caller {
            Place::Measured => Place::Measured,
            _ if method.contains("_jmhTest.") && method.ends_with("_jmhStub") => Place::Stub,
            _ if method.contains("_jmhTest.") => Place::Unmeasured,
            // Those of `Level.Invocation`.
            Place::Stub if self.fixtures.contains(&method) => Place::Unmeasured,
            Place::Stub => Place::Measured,
            Place::Elsewhere if method.starts_with("org.openjdk.jmh.runner.") => Place::Harness,
            _ => caller,
        }
    }
}

/// Leaves out the ends of an iteration in which set-up or tear-down was seen.
fn narrow(iteration: &Stretch, profile: &Profile, places: &[Place]) -> Stretch {
    let times = |wanted: &'static [Place]| {
        let samples =
            profile.samples.iter().filter(|it| wanted.contains(&places[it.stack.index()]));
        samples.map(|it| profile.start_unix_ns + it.time_ns).filter(|it| iteration.contains(it))
    };
    let (measured, unmeasured) = (&[Place::Stub, Place::Measured], &[Place::Unmeasured]);
    let Some((first, last)) = times(measured).min().zip(times(measured).max()) else {
        return iteration.clone();
    };
    let start = times(unmeasured).filter(|&time| time < first).max();
    let end = times(unmeasured).filter(|&time| time > last).min();
    start.unwrap_or(*iteration.start())..=end.unwrap_or(*iteration.end())
}

fn summarize(profile: &Profile, places: &[Place], kept: &[bool]) -> String {
    // A snapshot's samples here include those that were freed.
    let Some((id, event)) = profile.events.iter().find(|it| !it.1.is_snapshot()) else {
        return "cpu\nns".into();
    };
    // Otherwise the JVM's own idle threads would lead.
    let is_idle = |sample: &Sample| {
        let is_asleep = event.name == "wall" && sample.state == ThreadState::Sleeping;
        is_asleep && places[sample.stack.index()] == Place::Elsewhere
    };
    let mut weights = BTreeMap::<&str, u64>::new();
    for (sample, &is_kept) in profile.samples.iter().zip(kept) {
        if is_kept && sample.event == id && !is_idle(sample) {
            *weights.entry(method_of(profile, sample)).or_default() += sample.weight * event.period;
        }
    }
    let rows = weights.iter().map(|(method, weight)| format!("{weight} {method}"));
    let warnings = profile.warnings_about(profile.events.rows()).map(|text| format!("!{text}"));
    let unit = if event.unit == Unit::Bytes { "B" } else { "ns" };
    let lines = [event.name.clone(), unit.into()].into_iter().chain(rows).chain(warnings);
    Vec::from_iter(lines.map(|line| line.replace(char::is_control, "?"))).join("\n")
}

/// The innermost Java method, which so bears the cost of the stubs and native code that it calls.
fn method_of<'a>(profile: &'a Profile, sample: &Sample) -> &'a str {
    let mut frames = profile.walk(sample.stack).flat_map(|it| it.frames.iter().rev());
    match frames.find(|frame| frame.kind.is_java() && !frame.hidden) {
        Some(frame) => &profile.functions[frame.function].name,
        None => match profile.threads[sample.thread].role {
            ThreadRole::Gc => "[GC]",
            ThreadRole::Jit => "[JIT]",
            ThreadRole::Vm => "[VM]",
            ThreadRole::Application | ThreadRole::Virtual => "[no Java frame]",
        },
    }
}
