//! `--by-label`, `--by program` and `--by pool`: stacks that start with what their sample is of.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use stacktick_analysis::pool_names;
use stacktick_profile::query::{ProfileBuilder, escape_for_terminal};
use stacktick_profile::{Frame, FrameKind, Function, Id, LabelSet, Location, Profile};
use stacktick_profile::{Sample, StackNode, Thread};

pub enum Root {
    /// With this key.
    Label(String),
    Program,
    Pool,
}

/// The keys that were typed, each of which some sample has.
pub fn labels(profile: &Profile, typed: &[String]) -> Result<Vec<Root>> {
    let pairs = profile.label_sets.rows().iter().flat_map(|labels| &labels.0);
    let known: BTreeSet<_> = pairs.map(|(key, _)| key.as_str()).collect();
    let keys = typed.iter().map(|key| key.trim());
    match keys.clone().find(|key| !known.contains(key)) {
        None => Ok(keys.map(|key| Root::Label(key.into())).collect()),
        Some(_) if known.is_empty() => bail!(
            "no sample has a label; the program must set them, and for --pid must have started with the idle agent or the jar"
        ),
        Some(key) => {
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            bail!("no sample has the label {key:?}; choose from {}", escape_for_terminal(&known))
        }
    }
}

/// Gives each sample's name. A label's is spelled as in the viewer.
pub fn namer(profile: &Profile, root: &Root) -> impl Fn(&Sample) -> String + use<> {
    let (names, is_label) = match root {
        Root::Label(key) => {
            let name = |labels: &LabelSet| match labels.0.iter().find(|label| label.0 == *key) {
                Some((_, value)) => format!("[{key}={value}]"),
                None => format!("[no {key}]"),
            };
            (
                [&LabelSet::default()]
                    .into_iter()
                    .chain(profile.label_sets.rows())
                    .map(name)
                    .collect(),
                true,
            )
        }
        Root::Program => {
            let title = |thread: &Thread| {
                Some(profile.processes[thread.process].title()).filter(|it| !it.is_empty())
            };
            (
                profile
                    .threads
                    .rows()
                    .iter()
                    .map(|it| title(it).unwrap_or("unknown".into()))
                    .collect(),
                false,
            )
        }
        Root::Pool => (pool_names(profile), false),
    };
    move |sample| match is_label {
        true => names[sample.labels.map_or(0, |labels| labels.index() + 1)].clone(),
        false => names[sample.thread.index()].clone(),
    }
}

/// The first root is the outermost.
pub fn add_roots(profile: Profile, roots: &[Root]) -> Profile {
    roots.iter().rev().fold(profile, add_root)
}

fn add_root(mut profile: Profile, root: &Root) -> Profile {
    let name_of = namer(&profile, root);
    let old = std::mem::take(&mut profile.stacks);
    let mut samples = std::mem::take(&mut profile.samples);
    let mut builder = ProfileBuilder::default();
    builder.profile = profile;
    let mut moved = HashMap::<_, Id<StackNode>>::new();
    let mut outer = Vec::new();
    for sample in &mut samples {
        let name = name_of(sample);
        let name = if matches!(root, Root::Label(_)) { name } else { format!("[{name}]") };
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
