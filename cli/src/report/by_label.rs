//! `--by-label`: stacks that start with a label, in every format.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use stacktick_profile::query::{ProfileBuilder, escape_for_terminal};
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Profile, Sample, StackNode};

/// The keys that were typed, each of which some sample has.
pub fn keys(profile: &Profile, typed: &[String]) -> Result<Vec<String>> {
    let pairs = profile.label_sets.rows().iter().flat_map(|labels| &labels.0);
    let known: BTreeSet<_> = pairs.map(|(key, _)| key.as_str()).collect();
    let keys = typed.iter().map(|key| key.trim());
    match keys.clone().find(|key| !known.contains(key)) {
        None => Ok(keys.map(str::to_owned).collect()),
        Some(_) if known.is_empty() => bail!("no sample has a label; the program must set them"),
        Some(key) => {
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            bail!("no sample has the label {key:?}; choose from {}", escape_for_terminal(&known))
        }
    }
}

/// As in the viewer.
pub fn name(profile: &Profile, sample: &Sample, key: &str) -> String {
    let mut labels = sample.labels.iter().flat_map(|&id| &profile.label_sets[id].0);
    match labels.find(|label| label.0 == key) {
        Some((_, value)) => format!("[{key}={value}]"),
        None => format!("[no {key}]"),
    }
}

pub fn add_roots(mut profile: Profile, key: &str) -> Profile {
    let old = std::mem::take(&mut profile.stacks);
    let mut samples = std::mem::take(&mut profile.samples);
    let mut builder = ProfileBuilder::default();
    builder.profile = profile;
    let mut moved = HashMap::<_, Id<StackNode>>::new();
    let mut outer = Vec::new();
    for sample in &mut samples {
        let name = name(&builder.profile, sample, key);
        let function = builder.function(Function { name, ..Function::default() });
        let frames = vec![Frame::new(function, FrameKind::Marker)];
        let location = builder.location(Location { frames, ..Location::default() });
        let root = builder.call(None, location);
        let mut path = root;
        for node in std::iter::successors(Some(sample.stack), |&node| old[node].caller) {
            if let Some(&known) = moved.get(&(root, node)) {
                path = known;
                break;
            }
            outer.push(node);
        }
        for node in outer.drain(..).rev() {
            path = builder.call(Some(path), old[node].location);
            moved.insert((root, node), path);
        }
        sample.stack = path;
    }
    Profile { samples, ..builder.profile }
}
