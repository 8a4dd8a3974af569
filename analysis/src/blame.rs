//! Each sample charged to the program's own function that is nearest to the cost.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use stacktick_profile::query::{Tally, frame_name};
use stacktick_profile::{FrameKind, Id, Location, Profile};

use crate::activity::Activities;
use crate::frames::{PerFrame, fold_stacks};
use crate::own::Role;

pub const NO_OWN_CODE: &str = "[no own code]";

/// Its position among the location's frames.
pub(crate) fn innermost_own(roles: &PerFrame<Role>, location: Id<Location>) -> Option<usize> {
    roles.of(location).iter().rposition(|&role| role == Role::Own)
}

/// For each stack node, the innermost location with an own frame.
pub(crate) fn owners(profile: &Profile, roles: &PerFrame<Role>) -> Vec<Option<Id<Location>>> {
    fold_stacks(profile, |above, location| {
        innermost_own(roles, location).map(|_| location).or(above)
    })
}

#[derive(Default)]
pub struct Culprit<'a> {
    /// Not escaped.
    pub name: String,
    /// Its own samples, and those of the libraries that it called.
    pub tally: Tally,
    /// Activities with their weights, the heaviest first.
    pub doing: Vec<(&'a str, u64)>,
}

/// The three parts add up to all the samples.
pub struct Blame<'a> {
    /// The heaviest first.
    pub culprits: Vec<Culprit<'a>>,
    /// The samples with no own code on their stack.
    pub rest: Culprit<'a>,
    pub idle: Tally,
    /// Whether this says more than each function's self weight does.
    pub is_telling: bool,
}

impl<'a> Blame<'a> {
    /// With `lines`, each line is a culprit of its own.
    pub fn new(
        profile: &Profile,
        roles: &PerFrame<Role>,
        activities: &'a Activities,
        lines: bool,
    ) -> Self {
        let owners = owners(profile, roles);
        let mut tallies = FxHashMap::<(Option<Id<_>>, Id<_>), Tally>::default();
        let mut idle = Tally::default();
        for (sample, &activity) in profile.samples.iter().zip(&activities.of_samples) {
            let owner =
                owners[sample.stack.index()].filter(|_| activities.table[activity].has_owner);
            *match activity.index() {
                Activities::IDLE => &mut idle,
                _ => tallies.entry((owner, activity)).or_default(),
            } += Tally::of(sample);
        }

        let mut by_name = FxHashMap::<_, (Tally, FxHashMap<&str, u64>)>::default();
        let mut is_telling = idle.weight > 0;
        for ((owner, id), tally) in tallies {
            let frame =
                owner.and_then(|at| profile.locations[at].frames.get(innermost_own(roles, at)?));
            let (sum, doing) =
                by_name.entry(frame.map(|it| frame_name(profile, it, lines))).or_default();
            let activity = &activities.table[id];
            let weight = doing.entry(&activity.text).or_default();
            *weight = weight.saturating_add(tally.weight);
            *sum += tally;
            let is_failure = activity.kind == FrameKind::Marker && activity.text.starts_with('[');
            is_telling |= id.index() != Activities::ITSELF && !is_failure;
        }
        let (mut culprits, mut rest) = (Vec::new(), Culprit::default());
        for (name, (tally, doing)) in by_name {
            let mut doing = Vec::from_iter(doing);
            doing.sort_unstable_by_key(|&(text, weight)| (Reverse(weight), text));
            match name {
                Some(name) => culprits.push(Culprit { name: name.into_owned(), tally, doing }),
                None => rest = Culprit { name: NO_OWN_CODE.into(), tally, doing },
            }
        }
        culprits.sort_unstable_by(|a, b| (b.tally.weight, &a.name).cmp(&(a.tally.weight, &b.name)));
        Self { is_telling: is_telling && !culprits.is_empty(), culprits, rest, idle }
    }
}
