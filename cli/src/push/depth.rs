//! Stacks that are deeper than a server keeps.

use std::collections::HashMap;

use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Marker, Profile, StackNode};

/// Pyroscope drops the innermost frames beyond this, and so blames a caller for their work.
const MAX_DEPTH: usize = 1000;

/// The number of locations in each stack.
pub fn depths(profile: &Profile) -> Vec<usize> {
    let mut depths: Vec<usize> = Vec::with_capacity(profile.stacks.len());
    for node in profile.stacks.rows() {
        depths.push(1 + node.caller.map_or(0, |caller| depths[caller.index()]));
    }
    depths
}

/// Puts `[truncated]` in place of the middle of each such stack.
pub fn truncate(profile: &mut Profile) {
    let depths = depths(profile);
    if depths.iter().all(|&depth| depth <= MAX_DEPTH) {
        return;
    }
    let name = Marker::Truncated.name().into();
    let function = profile.functions.push(Function { name, ..Function::default() });
    let frames = vec![Frame::new(function, FrameKind::Marker)];
    let marker = profile.locations.push(Location { frames, ..Location::default() });

    let Profile { samples, stacks, .. } = profile;
    let mut shortened = HashMap::new();
    for sample in samples.iter_mut().filter(|sample| depths[sample.stack.index()] > MAX_DEPTH) {
        sample.stack = *shortened.entry(sample.stack).or_insert_with(|| {
            let path: Vec<Id<StackNode>> =
                std::iter::successors(Some(sample.stack), |&node| stacks[node].caller).collect();
            let outer = path[path.len() - (MAX_DEPTH / 2 - 1)];
            let gap = stacks.push(StackNode { caller: Some(outer), location: marker });
            path[..MAX_DEPTH / 2].iter().rev().fold(gap, |caller, &node| {
                stacks.push(StackNode { caller: Some(caller), ..stacks[node] })
            })
        });
    }
}
