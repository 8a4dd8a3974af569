//! For each sample, the own function that it is charged to, and what that was doing.

use stacktick_profile::{Marker, Profile, ThreadState};

use crate::activity::Activities;
use crate::blame::{NO_OWN_CODE, innermost_own, owners};
use crate::idle::{Spending, places};
use crate::own::Ownership;

const NO_HOLDER: [Marker; 2] = [Marker::UnknownHolder, Marker::BetweenHolders];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Explanation<'a> {
    /// Neither is escaped.
    pub function: &'a str,
    pub doing: &'a str,
    pub spending: Spending,
}

/// Lends `read` one for each of the profile's samples.
pub fn explain<T>(
    profile: &Profile,
    ownership: &Ownership,
    read: impl FnOnce(Vec<Explanation>) -> T,
) -> T {
    let roles = ownership.roles(profile);
    let activities = Activities::new(profile, &roles, &vec![false; profile.samples.len()]);
    let (owners, places) = (owners(profile, &roles), places(profile));
    let samples = profile.samples.iter().zip(&activities.of_samples);
    read(Vec::from_iter(samples.map(|(sample, &activity)| {
        let activity = &activities.table[activity];
        let owner = owners[sample.stack.index()].filter(|_| activity.has_owner);
        let frame =
            owner.and_then(|at| profile.locations[at].frames.get(innermost_own(&roles, at)?));
        let (function, doing) = match frame {
            Some(frame) => (&*profile.functions[frame.function].name, &*activity.text),
            None if NO_HOLDER.iter().any(|it| activity.text == it.name()) => (&*activity.text, ""),
            None => (NO_OWN_CODE, &*activity.text),
        };
        let spending = match (sample.state, places[sample.stack.index()].wait) {
            _ if profile.events[sample.event].name == "lock" => Spending::Lock,
            (ThreadState::Running, _) => Spending::Cpu,
            (ThreadState::Sleeping, wait) => {
                wait.map_or(Spending::OtherWait, |wait| wait.spending())
            }
        };
        Explanation { function, doing, spending }
    })))
}
