//! Which frames are the program's own.

#[rustfmt::skip]
mod known;
mod origin;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stacktick_profile::query::NameFilter;
use stacktick_profile::{FrameKind, Profile, ThreadState};

pub(crate) use self::origin::{Origin, of_java};
use crate::frames::{PerFrame, fold_stacks, module_of};
use crate::reframe::reframe;

/// With less of the samples under its own code, the program must be one that we take for a library.
const LEAST_OWN_SHARE: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Own,
    Other,
    /// Named by `--hide`, so that not even an activity is called after it.
    Hidden,
}

/// `--show` and `--hide`.
#[derive(Default)]
pub struct FrameFilter {
    /// Keeps only the frames that match, and makes them own.
    pub show: Option<NameFilter>,
    pub hide: Option<NameFilter>,
}

pub struct Ownership {
    /// The furthest origin that counts as own.
    furthest: Origin,
    pub filter: FrameFilter,
}

impl Ownership {
    /// Give it the whole profile, so that a selection does not change what is own.
    pub fn guess(profile: &Profile) -> Self {
        let origins = origins(profile);
        let is_own = fold_stacks(profile, |above: bool, location| {
            above || origins.of(location).contains(&Origin::Program)
        });
        // A shell that started the program has own code in any case.
        let is_of_program = threads_of_busiest_program(profile);
        let mut weights = vec![[0.0; 2]; profile.events.len()];
        for sample in profile.samples.iter().filter(|sample| is_of_program[sample.thread.index()]) {
            let side = usize::from(is_own[sample.stack.index()]);
            weights[sample.event.index()][side] += sample.weight as f64;
        }
        let has_own = weights.iter().any(|[other, own]| *own > LEAST_OWN_SHARE * (own + other));
        Self {
            furthest: if has_own { Origin::Program } else { Origin::Library },
            filter: FrameFilter::default(),
        }
    }

    pub fn roles(&self, profile: &Profile) -> PerFrame<Role> {
        let [shown, hidden] = self.filter.matches(profile);
        let origins = origins(profile);
        let mut origins = origins.all().iter();
        PerFrame::new(profile, |_, frame| {
            let (function, origin) =
                (frame.function.index(), *origins.next().expect("it has each frame"));
            let is_own = match &shown {
                Some(shown) => shown[function] && origin != Origin::NotCode,
                None => origin <= self.furthest,
            };
            match &hidden {
                Some(hidden) if hidden[function] => Role::Hidden,
                _ if is_own => Role::Own,
                _ => Role::Other,
            }
        })
    }
}

impl FrameFilter {
    /// Drops the frames that `show` and `hide` ask for. Markers say that a stack is not whole, so
    /// only `hide` drops those. The samples and their order stay.
    pub fn drop_frames(&self, profile: Profile) -> Profile {
        let [shown, hidden] = self.matches(&profile);
        if shown.is_none() && hidden.is_none() {
            return profile;
        }
        reframe(profile, false, |_, location| {
            let mut kept = location.clone();
            kept.frames.retain(|frame| {
                let has = |matches: &Vec<bool>| matches[frame.function.index()];
                let is_shown = frame.kind == FrameKind::Marker || shown.as_ref().is_none_or(has);
                is_shown && !hidden.as_ref().is_some_and(has)
            });
            kept
        })
    }

    /// For each function, whether `show` and `hide` match it.
    fn matches(&self, profile: &Profile) -> [Option<Vec<bool>>; 2] {
        let names = || profile.functions.rows().iter().map(|function| function.name.as_str());
        [&self.show, &self.hide].map(|filter| Some(names().map(filter.as_ref()?).collect()))
    }
}

/// For each thread, whether it is of the program that was most often seen to run.
fn threads_of_busiest_program(profile: &Profile) -> Vec<bool> {
    let mut running = vec![0u64; profile.threads.len()];
    for sample in profile.samples.iter().filter(|sample| sample.state == ThreadState::Running) {
        running[sample.thread.index()] += u64::from(sample.observations.max(1));
    }
    let titles = Vec::from_iter(profile.processes.rows().iter().map(|process| process.title()));
    let programs = || profile.threads.rows().iter().map(|thread| &titles[thread.process.index()]);
    let mut sums = BTreeMap::<_, u64>::new();
    programs()
        .zip(running)
        .for_each(|(program, samples)| *sums.entry(program).or_default() += samples);
    let busiest = sums.into_iter().filter(|&(_, sum)| sum > 0).max_by_key(|&(_, sum)| sum);
    programs().map(|program| busiest.is_none_or(|(title, _)| title == program)).collect()
}

pub(crate) fn origins(profile: &Profile) -> PerFrame<Origin> {
    let mut names = profile.functions.rows().iter().map(|function| &function.name);
    let has_jvm =
        names.any(|name| ["java.", "java/", "JavaCalls::"].iter().any(|it| name.starts_with(it)));
    let mut known = FxHashMap::default();
    PerFrame::new(profile, |location, frame| {
        let key = (frame.function, frame.kind, location.address.map(|address| address.module));
        let origin = *known.entry(key).or_insert_with(|| {
            let function = &profile.functions[frame.function];
            origin::origin(function, frame.kind, module_of(profile, location), has_jvm)
        });
        if frame.hidden { origin.max(Origin::Runtime) } else { origin }
    })
}
