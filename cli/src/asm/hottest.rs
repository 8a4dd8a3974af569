//! Chooses the machine code that goes into a page.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use stacktick_flamegraph::Listing;
use stacktick_profile::{FrameKind, Id, Location, Profile, ThreadRole, ThreadState};

use super::{Body, bodies, list};

const MOST_FUNCTIONS: usize = 30;
const MOST_BYTES: usize = 256 << 10;

/// The code in which the most samples were running. A VM's own threads would crowd the program out.
pub fn hottest(profile: &Profile, debug_dirs: &[PathBuf]) -> Vec<Listing> {
    let mut samples = vec![0u64; profile.locations.len()];
    for sample in &profile.samples {
        let role = profile.threads[sample.thread].role;
        let counts = matches!(role, ThreadRole::Application | ThreadRole::Virtual)
            && sample.state != ThreadState::Sleeping;
        samples[profile.stacks[sample.stack].location.index()] += u64::from(counts);
    }
    let heat =
        |ids: &[Id<Location>]| Reverse(ids.iter().map(|id| samples[id.index()]).sum::<u64>());

    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for (id, location) in profile.locations.iter().filter(|(id, _)| samples[id.index()] > 0) {
        let outermost = location.frames[0];
        let has_address = location.address.is_some() || location.compiled.is_some();
        if has_address && outermost.kind != FrameKind::Kernel {
            functions.entry(outermost.function).or_default().push(id);
        }
    }
    let mut functions = Vec::from_iter(functions.into_values());
    functions.sort_by_cached_key(|locations| heat(locations));
    functions.truncate(MOST_FUNCTIONS);

    let mut bodies = bodies(profile, &functions.concat(), debug_dirs);
    bodies.sort_by_cached_key(|body| heat(&body.locations));
    let mut room = MOST_BYTES;
    bodies.retain(|body: &Body| {
        let size = body.code.as_ref().map_or(0, |code| code.bytes.len());
        room.checked_sub(size).map(|left| room = left).is_some()
    });
    list(profile, bodies, debug_dirs)
}
