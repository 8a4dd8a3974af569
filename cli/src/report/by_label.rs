//! `--by-label`: stacks that start with a label, in every format.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Profile, StackNode};

/// The first key is the outermost.
pub fn group(mut profile: Profile, keys: &[String]) -> Result<Profile> {
    for key in keys.iter().rev().map(|key| key.trim()) {
        let pairs = profile.label_sets.rows().iter().flat_map(|labels| &labels.0);
        let known: BTreeSet<_> = pairs.map(|(key, _)| key.as_str()).collect();
        if known.is_empty() {
            bail!("no sample has a label; the program must set them, as docs/labels.md shows");
        }
        if !known.contains(key) {
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            bail!("no sample has the label {key:?}; choose from {known}");
        }
        profile = add_roots(profile, key);
    }
    Ok(profile)
}

fn add_roots(mut profile: Profile, key: &str) -> Profile {
    let old = std::mem::take(&mut profile.stacks);
    let mut samples = std::mem::take(&mut profile.samples);
    let mut builder = ProfileBuilder::default();
    builder.profile = profile;
    let mut moved = std::collections::HashMap::<_, Id<StackNode>>::new();
    let mut outer = Vec::new();
    for sample in &mut samples {
        let labels = sample.labels.iter().flat_map(|&id| &builder.profile.label_sets[id].0);
        let name = match labels.into_iter().find(|label| label.0 == key) {
            Some((_, value)) => format!("[{key}={value}]"),
            None => format!("[no {key}]"),
        };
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
