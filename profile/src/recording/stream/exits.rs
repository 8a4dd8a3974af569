//! Whether what a process held when it exited still counts as live.
//!
//! The heaps of a build's thousand compilers were never there at once. But a program that a script
//! starts and waits for is what the recording is about.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::{Profile, Sample};

/// A child has lasted to the end if the recording went on for less than one such part of its life.
const PARTS_OF_LIFE: u64 = 10;
/// A shorter one is a step of a script or a build, wherever it stands.
const SHORTEST_LIFE_NS: u64 = 1_000_000_000;
/// Less than one such part of what counts needs no warning.
const PARTS_OF_LIVE: u64 = 20;

const LEFT_OUT: &str = "memory that was never freed is left out, where a child was brief or exited \
    before the recording's end; to see it, record that process directly, or with --pid";

pub(super) struct Exit {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The positions of its samples that were never withdrawn.
    pub left: Vec<usize>,
}

/// Adds the positions of the samples that do not count. The command must be the first process.
pub(super) fn withdraw(
    profile: &mut Profile,
    exits: Vec<Exit>,
    whole: Range<u64>,
    withdrawn: &mut FxHashSet<usize>,
) {
    let command = profile.processes.rows().first().map(|process| process.pid);
    let mut gone = 0u64;
    for exit in exits {
        let life = exit.end_ns.saturating_sub(exit.start_ns);
        // All that ran for most of the recording were there at once.
        let has_lasted = life >= SHORTEST_LIFE_NS
            && (life > whole.end.saturating_sub(whole.start) / 2
                || whole.end.saturating_sub(exit.end_ns) < life / PARTS_OF_LIFE);
        for at in exit.left {
            if !has_lasted && Some(profile.process_of(&profile.samples[at]).pid) != command {
                withdrawn.insert(at);
                gone = gone.saturating_add(profile.samples[at].weight);
            }
        }
    }
    let stands = |(at, sample): &(usize, &Sample)| {
        profile.events[sample.event].is_snapshot() && !withdrawn.contains(at)
    };
    let standing = profile.samples.iter().enumerate().filter(stands).map(|it| it.1.weight);
    if gone > 0 && gone > standing.fold(0, u64::saturating_add) / PARTS_OF_LIVE {
        let events = profile.events.rows().iter().filter(|event| event.is_snapshot());
        profile.warned_events.insert(LEFT_OUT.into(), events.map(|it| it.name.clone()).collect());
        // `record` may have stored it.
        profile.warnings.retain(|warning| warning != LEFT_OUT);
        profile.warnings.push(LEFT_OUT.into());
    }
}
