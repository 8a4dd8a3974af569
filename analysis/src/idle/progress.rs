//! Whether a thread's time at one stack is one long wait, or many.
//!
//! The recorder looks at a thread ever less often while its clock stands still, down to once in a
//! sixteenth of the wait so far. So heavy samples are of a long wait, even if the thread's work
//! between its waits is too short ever to be sampled. A virtual thread has no such clock, and mostly
//! lives for one request: only one that stays for nearly the whole profile is taken not to wake.

use rustc_hash::FxHashMap;
use stacktick_profile::{Event, Id, Profile, Sample, StackNode, Thread, ThreadRole, ThreadState};

use super::NEARLY_ALL;

const PART_OF_WAIT: f64 = 16.0;
const LONGEST_SPAN_NS: f64 = 500e6;

type Key = (Id<Event>, Id<Thread>, Id<StackNode>);

/// What one thread did at one stack.
#[derive(Clone, Copy, Default)]
pub struct Stay {
    /// Of all the thread's time.
    pub share: f64,
    /// It seldom or never woke.
    pub is_unbroken: bool,
}

pub struct Stays(FxHashMap<Key, Stay>);

impl Stays {
    /// `is_wait` chooses the samples of sleeping threads that have a stay.
    pub fn new(profile: &Profile, is_wait: impl Fn(&Sample) -> bool) -> Self {
        let waits = || profile.samples.iter().filter(|sample| is_wait(sample));
        let mut lives = FxHashMap::<_, f64>::default();
        for sample in &profile.samples {
            *lives.entry((sample.event, sample.thread)).or_default() += sample.weight as f64;
        }
        // The weight of each stay, and that of its heavy samples.
        let mut weights = FxHashMap::<Key, [f64; 2]>::default();
        waits()
            .for_each(|sample| weights.entry(key(sample)).or_default()[0] += sample.weight as f64);

        // Many threads that keep waking are all looked at less often, which says nothing of one.
        let is_platform =
            |sample: &&Sample| profile.threads[sample.thread].role != ThreadRole::Virtual;
        let mut spans = Vec::from_iter(waits().filter(is_platform).map(span));
        let tenth = spans.len() / 10;
        let usual = if spans.is_empty() {
            1.0
        } else {
            *spans.select_nth_unstable_by(tenth, f64::total_cmp).1
        };
        for sample in waits() {
            let [all, heavy] = weights.get_mut(&key(sample)).expect("it was added above");
            let longest = (LONGEST_SPAN_NS / profile.events[sample.event].period as f64).floor();
            // Three quarters of an unbroken wait lie in spans of a quarter of the last one.
            let expected = (*all / PART_OF_WAIT).min(longest) / 4.0;
            let is_heavy = match profile.threads[sample.thread].role {
                // A single look says nothing of the time between looks.
                ThreadRole::Virtual => sample.weight as f64 <= *all / 4.0,
                _ => span(sample) >= expected.max(2.0 * usual).min(longest).max(2.0),
            };
            if is_heavy {
                *heavy += sample.weight as f64;
            }
        }
        let stay = |(key, [all, heavy]): (Key, [f64; 2])| {
            let is_unbroken = match profile.threads[key.1].role {
                ThreadRole::Virtual => {
                    heavy * profile.events[key.0].period as f64
                        >= NEARLY_ALL * profile.duration_ns as f64
                }
                _ => heavy >= all / 2.0,
            };
            (key, Stay { share: all / lives[&(key.0, key.1)], is_unbroken })
        };
        Self(weights.into_iter().map(stay).collect())
    }

    pub fn of(&self, sample: &Sample) -> Stay {
        debug_assert_eq!(sample.state, ThreadState::Sleeping);
        self.0[&key(sample)]
    }
}

fn key(sample: &Sample) -> Key {
    (sample.event, sample.thread, sample.stack)
}

/// The intervals that one look stood for.
fn span(sample: &Sample) -> f64 {
    sample.weight as f64 / f64::from(sample.observations.max(1))
}
