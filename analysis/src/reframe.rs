//! A profile with other frames, and the same samples.

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{FrameKind, Location, Profile, StackNode};

/// Stands for a stack of which no frame is left.
const NOTHING_LEFT: &str = "[hidden]";

/// `rewrite` may add functions to the builder, and may leave a location without frames. With
/// `join_repeats`, a location that follows itself counts once.
pub fn reframe(
    mut profile: Profile,
    join_repeats: bool,
    mut rewrite: impl FnMut(&mut ProfileBuilder, &Location) -> Location,
) -> Profile {
    let (locations, stacks) =
        (std::mem::take(&mut profile.locations), std::mem::take(&mut profile.stacks));
    let mut samples = std::mem::take(&mut profile.samples);
    let mut builder = ProfileBuilder::default();
    builder.profile = profile;
    let locations = Vec::from_iter(locations.rows().iter().map(|old| {
        let new = rewrite(&mut builder, old);
        let parts = match join_repeats {
            true => {
                new.frames.iter().map(|&frame| Location { frames: vec![frame], ..new }).collect()
            }
            false => Vec::from_iter((!new.frames.is_empty()).then_some(new)),
        };
        Vec::from_iter(parts.into_iter().map(|part| builder.location(part)))
    }));
    let mut moved = Vec::with_capacity(stacks.len());
    for &StackNode { caller, location } in stacks.rows() {
        let mut path = caller.and_then(|caller| moved[caller.index()]);
        for &location in &locations[location.index()] {
            let is_repeat =
                path.is_some_and(|node| builder.profile.stacks[node].location == location);
            if !(join_repeats && is_repeat) {
                path = Some(builder.call(path, location));
            }
        }
        moved.push(path);
    }
    let mut nothing_left = None;
    for sample in &mut samples {
        sample.stack = moved[sample.stack.index()].unwrap_or_else(|| {
            *nothing_left.get_or_insert_with(|| {
                let frame = builder.frame(NOTHING_LEFT, "", FrameKind::Marker);
                builder.stack([frame]).expect("it has a frame")
            })
        });
    }
    Profile { samples, ..builder.profile }
}
