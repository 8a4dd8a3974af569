//! Whether the heap grew, or the memory beside it.

use stacktick_profile::Profile;
use stacktick_profile::query::Selection;

use super::{Site, sites};
use crate::frames::fold_stacks;
use crate::own::Ownership;

const NATIVE: &str = "nativemem-live";
/// Less is what any JVM takes to load a program's classes.
const LEAST_BYTES: f64 = (8 << 20) as f64;
/// What is still growing counts so many times more.
const WORTH_OF_GROWTH: f64 = 3.0;

/// The event that a report or a page opens on, in place of `first`.
pub fn leading_event<'a>(profile: &Profile, first: &'a str) -> &'a str {
    if first != "live" || !profile.events.rows().iter().any(|event| event.name == NATIVE) {
        return first;
    }
    let has_java = fold_stacks(profile, |above: bool, location| {
        above || profile.locations[location].frames.iter().any(|frame| frame.kind.is_java())
    });
    let (mut heap, mut native) = (0.0, 0.0);
    let mut has_jvm = false;
    for sample in &profile.samples {
        let is_jvm = profile.process_of(sample).is_jvm();
        has_jvm |= is_jvm;
        let weight = sample.weight as f64;
        match &*profile.events[sample.event].name {
            // Without a VM, both events have `malloc`.
            "live" => (heap, native) = (heap + weight, native - if is_jvm { 0.0 } else { weight }),
            // What a JVM takes as it starts, compiles and collects is not the program's.
            NATIVE if !is_jvm || has_java[sample.stack.index()] => native += weight,
            _ => {}
        }
    }
    if native < LEAST_BYTES {
        let has_retained = profile.samples.iter().any(|it| profile.events[it.event].is_exact());
        return if heap == 0.0 && has_retained { "retained" } else { first };
    }
    let sites = has_jvm.then(|| sites(profile, &Selection::default(), &Ownership::guess(profile)));
    let is_of_vm = |site: &Site| ["JIT", "GC", "VM"].contains(&&*site.doing);
    for site in sites.into_iter().flatten().filter(|site| !is_of_vm(site)) {
        let total = if site.event == NATIVE { &mut native } else { &mut heap };
        *total += WORTH_OF_GROWTH * site.gain;
    }
    if native > heap { NATIVE } else { first }
}
