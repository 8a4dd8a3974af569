//! async-profiler's readers find a leak as the calls of `malloc` that no `free` matches.

use rustc_hash::FxHashMap;
use stacktick_profile::{Profile, Sample};

/// Takes what is live out of the samples of `nativemem`, so that the two events add up to it. Returns
/// whether the rest is then known to have been freed.
pub fn leave_only_freed(profile: &Profile, samples: &mut Vec<Sample>) -> bool {
    let name = |sample: &Sample| &*profile.events[sample.event].name;
    let mut live = FxHashMap::<_, u64>::default();
    for sample in samples.iter().filter(|it| name(it) == "nativemem-live") {
        let bytes = live.entry((sample.thread, sample.stack)).or_default();
        *bytes = bytes.saturating_add(sample.weight);
    }
    for sample in samples.iter_mut().rev().filter(|it| name(it) == "nativemem") {
        if let Some(bytes) = live.get_mut(&(sample.thread, sample.stack)) {
            let part = sample.weight.min(*bytes);
            (sample.weight, *bytes) = (sample.weight - part, *bytes - part);
        }
    }
    samples.retain(|sample| sample.weight > 0);
    profile.events.rows().iter().any(|event| event.name == "nativemem-live")
}
