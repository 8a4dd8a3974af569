//! Whole waits, from the pieces in which a recording holds them.
//!
//! The recorder writes a wait in progress once a round, so that a deadlock shows even if the
//! process is killed. Each piece starts where the one before it ended.

use rustc_hash::FxHashMap;

use crate::{Event, Profile, Sample, Sighting, Unit};

/// A shorter wait is kept by chance and counts as this long, so its start and end mean nothing.
const ROUNDED_UP_NS: u64 = 250_000;
/// Each round turns its times into Unix times anew, which moves them a little.
const SLACK_NS: u64 = 3_000;

/// Whether each sample of the event starts at its time, and lasts as long as it measures.
fn is_wait(event: &Event) -> bool {
    event.name == "lock" && event.unit == Unit::Nanoseconds
}

/// The profile's samples in order of time, with the pieces of each wait as one sample. Totals
/// stay the same, and so do the samples of other events.
pub fn whole_waits(profile: &Profile) -> Vec<Sample> {
    let are_waits: Vec<_> = profile.events.rows().iter().map(is_wait).collect();
    let mut pieces = profile.samples.clone();
    pieces.sort_by_key(|sample| sample.time_ns);
    let mut samples: Vec<Sample> = Vec::with_capacity(pieces.len());
    // The position and the end of each thread's latest wait.
    let mut latest: FxHashMap<_, (usize, u64)> = FxHashMap::default();
    for piece in pieces {
        let length = piece.weight.saturating_mul(profile.events[piece.event].period);
        let is_piece = piece.observations == 1 && piece.sighting != Sighting::InCrowd;
        if !are_waits[piece.event.index()] || !is_piece || length == ROUNDED_UP_NS {
            samples.push(piece);
            continue;
        }
        // Each file of a rotating recording has its own row for a thread.
        let thread = &profile.threads[piece.thread];
        let key = (profile.processes[thread.process].pid, thread.tid, &thread.name);
        let goes_on = |&&(position, end): &&(usize, u64)| {
            let wait = &samples[position];
            (wait.event, wait.stack, wait.labels) == (piece.event, piece.stack, piece.labels)
                && piece.time_ns > wait.time_ns
                && piece.time_ns.abs_diff(end) <= SLACK_NS
        };
        let position = match latest.get(&key).filter(goes_on) {
            Some(&(position, _)) => {
                samples[position].weight = samples[position].weight.saturating_add(piece.weight);
                position
            }
            None => {
                samples.push(piece);
                samples.len() - 1
            }
        };
        latest.insert(key, (position, piece.time_ns.saturating_add(length)));
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::ProfileBuilder;
    use crate::{FrameKind, Process, Thread, ThreadRole, merge};

    /// Each piece is a thread's id, a lock's class, a start and a length, in microseconds.
    fn recorded(event: &str, pieces: &[(u64, &str, u64, u64)]) -> Profile {
        let mut builder = ProfileBuilder::default();
        let event = builder.event(Event { name: event.into(), unit: Unit::Nanoseconds, period: 1 });
        let process = builder.process(Process { pid: 7, cpu_ns: 1, ..Process::default() });
        for &(tid, class, start, length) in pieces {
            let role = ThreadRole::Application;
            let thread = builder.thread(Thread { process, tid, name: String::new(), role });
            let frame = builder.frame(class, "", FrameKind::Class);
            let stack = builder.stack([frame]).unwrap();
            builder.sample(event, thread, stack, length * 1000).time_ns = start * 1000;
        }
        builder.profile
    }

    fn waits(profile: &Profile) -> Vec<(u64, u64)> {
        whole_waits(profile).iter().map(|wait| (wait.time_ns / 1000, wait.weight / 1000)).collect()
    }

    #[test]
    fn the_pieces_of_each_thread_join_though_their_times_are_a_little_off() {
        let pieces = [
            (1, "A", 10_000, 70_000),
            (2, "A", 20_000, 60_000),
            (1, "A", 160_000, 40),
            (1, "A", 80_001, 80_000),
            (2, "A", 79_999, 5_000),
        ];
        assert_eq!(waits(&recorded("lock", &pieces)), [(10_000, 150_040), (20_000, 65_000)]);
        assert_eq!(waits(&recorded("wall", &pieces)).len(), 5);
    }

    #[test]
    fn waits_that_merely_follow_one_another_stay_apart() {
        for next in [(1, "A", 2_020, 900), (1, "B", 2_000, 900), (1, "A", 2_000, 250)] {
            assert_eq!(waits(&recorded("lock", &[(1, "A", 1_000, 1_000), next])).len(), 2);
        }
    }

    #[test]
    fn a_wait_joins_across_the_files_of_a_rotating_recording() {
        let files = [1_000, 81_000].map(|start| recorded("lock", &[(1, "A", start, 80_000)]));
        assert_eq!(waits(&merge(files)), [(1_000, 160_000)]);
    }
}
