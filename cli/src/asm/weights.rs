//! Adds samples up by their locations.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;

use stacktick_profile::query::Tally;
use stacktick_profile::{FrameKind, Function, Id, Location, Profile};

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub own: Tally,
    /// With what was called from there. Recursion counts once.
    pub total: Tally,
}

/// The weight of each group of locations. No location may be in two.
pub fn weigh<'a>(
    profile: &Profile,
    groups: impl Iterator<Item = &'a Vec<Id<Location>>>,
) -> Vec<Weight> {
    let (mut group_of, mut weights) = (vec![None; profile.locations.len()], Vec::new());
    for locations in groups {
        locations.iter().for_each(|id| group_of[id.index()] = Some(weights.len()));
        weights.push(Weight::default());
    }
    let mut stacks = BTreeMap::<_, Tally>::new();
    for sample in &profile.samples {
        *stacks.entry(sample.stack).or_default() += Tally::of(sample);
    }
    let mut counted_for = vec![None; weights.len()];
    for (stack, tally) in stacks {
        for node in successors(Some(stack), |&node| profile.stacks[node].caller) {
            let Some(group) = group_of[profile.stacks[node].location.index()] else { continue };
            if node == stack {
                weights[group].own += tally;
            }
            if counted_for[group].replace(stack) != Some(stack) {
                weights[group].total += tally;
            }
        }
    }
    weights
}

/// For each of `locations` that calls, the function that most of its samples went on into.
pub(super) fn usual_callees<'a>(
    profile: &Profile,
    locations: impl Iterator<Item = &'a Id<Location>>,
) -> HashMap<Id<Location>, Id<Function>> {
    let mut is_asked = vec![false; profile.locations.len()];
    locations.for_each(|id| is_asked[id.index()] = true);
    let mut samples = vec![0u64; profile.stacks.len()];
    profile.samples.iter().for_each(|sample| samples[sample.stack.index()] += 1);
    let mut calls = HashMap::<_, u64>::new();
    for (id, node) in profile.stacks.iter().rev() {
        let Some(caller) = node.caller else { continue };
        samples[caller.index()] += samples[id.index()];
        let call = profile.stacks[caller].location;
        if !is_asked[call.index()] {
            continue;
        }
        let callee = profile.locations[node.location].frames[0];
        if !matches!(callee.kind, FrameKind::Marker | FrameKind::Class) {
            *calls.entry((call, callee.function)).or_default() += samples[id.index()];
        }
    }
    let mut calls = Vec::from_iter(calls);
    // The last for each location stays.
    calls.sort_unstable_by_key(|&(call, samples)| (samples, call));
    calls.into_iter().map(|(call, _)| call).collect()
}
