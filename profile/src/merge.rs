//! Several profiles as one.

use rustc_hash::FxHashMap;

use crate::query::ProfileBuilder;
use crate::{Event, Frame, Freed, Holding, Id, Location, NativeAddress, Process, Profile, Sample};
use crate::{Thread, Unit};

/// Adds profiles up, keeping each sample's time on the clock and what it measures.
///
/// Events of one name and unit become one. Where their periods differ, the new period is the
/// greatest common divisor, and weights are scaled to it.
pub fn merge(profiles: impl IntoIterator<Item = Profile>) -> Profile {
    let mut profiles: Vec<Profile> = profiles.into_iter().collect();
    drop_outdated_snapshots(&mut profiles);
    let mut merged = ProfileBuilder::default();
    let events = Events::of(&profiles, &mut merged.profile);
    let starts = profiles.iter().map(|profile| profile.start_unix_ns);
    merged.profile.start_unix_ns = starts.filter(|&start| start > 0).min().unwrap_or(0);
    merged.profile.samples.reserve(profiles.iter().map(|profile| profile.samples.len()).sum());
    for profile in profiles {
        add(&mut merged, profile, &events);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    merged.profile.warnings.retain(|warning| seen.insert(warning.clone()));
    merged.profile
}

/// Of each process of a run, only the last file says what is live.
fn drop_outdated_snapshots(profiles: &mut [Profile]) {
    let mut latest = FxHashMap::default();
    for profile in &*profiles {
        for process in profile.processes.rows() {
            let start = latest.entry((profile.run, process.pid)).or_default();
            *start = profile.start_unix_ns.max(*start);
        }
    }
    for Profile { run, start_unix_ns, events, processes, threads, samples, freed, .. } in profiles {
        if *run != 0 && events.rows().iter().any(Event::is_snapshot) {
            let stands = |sample: &Sample| {
                let pid = processes[threads[sample.thread].process].pid;
                !events[sample.event].is_snapshot() || latest[&(*run, pid)] == *start_unix_ns
            };
            samples.retain(stands);
            freed.retain(|freed| stands(&freed.sample));
        }
    }
}

struct Events(FxHashMap<(String, Unit), Id<Event>>);

impl Events {
    fn of(profiles: &[Profile], merged: &mut Profile) -> Self {
        let mut ids = FxHashMap::default();
        let mut first_units = FxHashMap::default();
        for event in profiles.iter().flat_map(|profile| profile.events.rows()) {
            let id = *ids.entry((event.name.clone(), event.unit)).or_insert_with(|| {
                // Bytes cannot be added to seconds, and `--event` must tell the two apart.
                let name = match *first_units.entry(&event.name).or_insert(event.unit) {
                    unit if unit == event.unit => event.name.clone(),
                    _ => format!("{}-{:?}", event.name, event.unit).to_lowercase(),
                };
                merged.events.push(Event { name, ..*event })
            });
            let period = &mut merged.events[id].period;
            *period = greatest_common_divisor(*period, event.period).max(1);
        }

        let events = Self(ids);
        let lacks_first = |profile: &&Profile| {
            !profile.samples.is_empty()
                && profile.events.rows().iter().all(|event| events.id(event).index() > 0)
        };
        if let Some(other) = profiles.iter().find(lacks_first) {
            let first = &merged.events.rows()[0].name;
            let other = &merged.events[events.id(&other.events.rows()[0])].name;
            merged.warnings.push(format!(
                "not every merged file has the event {first}: choose the others with --event {other}"
            ));
        }
        events
    }

    fn id(&self, event: &Event) -> Id<Event> {
        self.0[&(event.name.clone(), event.unit)]
    }
}

fn greatest_common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn add(merged: &mut ProfileBuilder, source: Profile, events: &Events) {
    let (stacks, used) = (add_stacks(merged, &source), source.cpu_account().used as u64);
    let threads = add_threads(merged, &source);
    let labels = map(source.label_sets.rows(), |labels| merged.labels(labels.0.clone()));
    let merged = &mut merged.profile;
    let events = map(source.events.rows(), |event| {
        let id = events.id(event);
        (id, (event.period / merged.events[id].period).max(1))
    });

    let shift = source.start_unix_ns.saturating_sub(merged.start_unix_ns);
    merged.duration_ns = merged.duration_ns.max(shift.saturating_add(source.duration_ns));
    let moved = |sample: &Sample| {
        let (event, scale) = events[sample.event.index()];
        Sample {
            // 0 stands for no time at all.
            time_ns: if sample.time_ns == 0 { 0 } else { sample.time_ns.saturating_add(shift) },
            weight: sample.weight.saturating_mul(scale),
            event,
            thread: threads[sample.thread.index()],
            stack: stacks[sample.stack.index()],
            labels: sample.labels.map(|id| labels[id.index()]),
            ..*sample
        }
    };
    merged.samples.extend(source.samples.iter().map(moved));
    merged.holdings.extend(source.holdings.iter().map(|holding| Holding {
        wait: moved(&holding.wait),
        thread: threads[holding.thread.index()],
        stack: stacks[holding.stack.index()],
        ..*holding
    }));
    merged.freed.extend(source.freed.iter().map(|freed| Freed {
        sample: moved(&freed.sample),
        end_ns: freed.end_ns.saturating_add(shift),
    }));
    let mut timeline = source.timeline;
    timeline.move_ends(|time| time.saturating_add(shift));
    merged.timeline.append(timeline);

    for mut loss in source.losses {
        if let Some(own) = source.events.rows().iter().position(|event| event.name == loss.event) {
            let (event, scale) = events[own];
            loss.event.clone_from(&merged.events[event].name);
            loss.weight = loss.weight.saturating_mul(scale);
        }
        match merged
            .losses
            .iter_mut()
            .find(|known| (&known.event, &known.cause) == (&loss.event, &loss.cause))
        {
            Some(known) => known.weight = known.weight.saturating_add(loss.weight),
            None => merged.losses.push(loss),
        }
    }
    merged.compilations.extend(source.compilations);
    merged.warnings.extend(source.warnings);
    for (warning, events) in source.warned_events {
        merged.warned_events.entry(warning).or_default().extend(events);
    }
    let audit = &mut merged.audit;
    audit.charged_ns = audit.charged_ns.saturating_add(used);
    audit.start_and_exit_ns =
        audit.start_and_exit_ns.saturating_add(source.audit.start_and_exit_ns);
    audit.add_escapes(source.audit.escapes);
}

/// The new id of each of the source's stack nodes.
fn add_stacks(merged: &mut ProfileBuilder, source: &Profile) -> Vec<Id<crate::StackNode>> {
    let modules = map(source.modules.rows(), |module| merged.module(module.clone()));
    let functions = map(source.functions.rows(), |function| merged.function(function.clone()));
    let locations = map(source.locations.rows(), |location| {
        merged.location(Location {
            address: (location.address).map(|address| NativeAddress {
                module: modules[address.module.index()],
                ..address
            }),
            frames: map(&location.frames, |frame| Frame {
                function: functions[frame.function.index()],
                ..*frame
            }),
            ..*location
        })
    });
    let mut stacks = Vec::with_capacity(source.stacks.len());
    for node in source.stacks.rows() {
        let caller = node.caller.map(|caller| stacks[caller.index()]);
        stacks.push(merged.call(caller, locations[node.location.index()]));
    }
    stacks
}

fn add_threads(merged: &mut ProfileBuilder, source: &Profile) -> Vec<Id<Thread>> {
    // Two runs in containers may share a pid, and still each has its own CPU time.
    let processes = map(source.processes.rows(), |process: &Process| match process.cpu_ns {
        0 => merged.process(process.clone()),
        _ => merged.profile.processes.push(process.clone()),
    });
    map(source.threads.rows(), |thread| {
        merged.thread(Thread { process: processes[thread.process.index()], ..thread.clone() })
    })
}

fn map<T, U>(rows: &[T], convert: impl FnMut(&T) -> U) -> Vec<U> {
    rows.iter().map(convert).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{CallTree, Spelling};

    fn run(start_s: u64, period_ms: u64, stacks: &[(&[&str], u64)]) -> Profile {
        let mut builder = ProfileBuilder::default();
        for (names, weight) in stacks {
            builder.add(names, *weight).time_ns = 5;
        }
        let mut profile = builder.profile;
        profile.events[Id::from_index(0)].period = period_ms * 1_000_000;
        Profile { start_unix_ns: start_s * 1_000_000_000, duration_ns: 100, ..profile }
    }

    fn milliseconds(profile: &Profile) -> Vec<(String, u64)> {
        let tree = CallTree::new(profile, Spelling::default());
        let period_ms = profile.events.rows()[0].period / 1_000_000;
        let row = |(id, _)| (tree.path(id).join(";"), tree.nodes[id].own.weight * period_ms);
        tree.preorder().into_iter().map(row).collect()
    }

    #[test]
    fn different_intervals_keep_their_time() {
        let slow = run(1, 10, &[(&["main", "a"], 3), (&["main"], 1)]);
        let fast = run(1, 4, &[(&["main", "b"], 5), (&["main", "a"], 1)]);
        let merged = merge([slow, fast]);
        assert_eq!(merged.events.len(), 1);
        let expected = [("main".into(), 10), ("main;a".into(), 34), ("main;b".into(), 20)];
        assert_eq!(milliseconds(&merged), expected);
        assert_eq!((merged.stacks.len(), merged.warnings.len()), (3, 0));
    }

    #[test]
    fn times_count_from_the_earliest_start() {
        let merged = merge([run(3, 10, &[(&["late"], 1)]), run(1, 10, &[(&["early"], 1)])]);
        assert_eq!((merged.start_unix_ns, merged.duration_ns), (1_000_000_000, 2_000_000_100));
        assert_eq!(map(&merged.samples, |sample| sample.time_ns), [2_000_000_005, 5]);
    }

    #[test]
    fn different_units_stay_apart_with_a_warning() {
        let mut counted = run(1, 10, &[(&["main"], 1)]);
        counted.events[Id::from_index(0)].unit = Unit::Count;
        let merged = merge([run(1, 10, &[(&["main"], 1)]), counted]);
        assert_eq!(map(merged.events.rows(), |event| event.name.clone()), ["cpu", "cpu-count"]);
        assert!(merged.warnings[0].contains("--event cpu-count"), "{:?}", merged.warnings);
    }

    #[test]
    fn scaling_sums_to_a_shorter_interval_keeps_their_count_of_samples() {
        let mut sums = run(1, 10, &[(&["main"], 7)]);
        (sums.samples[0].time_ns, sums.samples[0].observations) = (0, 7);
        let merged = merge([run(1, 5, &[(&["main"], 1)]), sums]);
        assert_eq!(milliseconds(&merged), [("main".into(), 75)]);
        assert_eq!(CallTree::new(&merged, Spelling::default()).total.samples, 8);
    }
}
