//! Tells waiting for work from waiting that holds work up. In doubt a wait is not idle, since
//! leaving out the cause of a delay is the worse mistake.

mod place;
mod progress;
mod waits;

use stacktick_profile::{Profile, Sample, ThreadRole, ThreadState};

use self::place::Place;
pub(crate) use self::place::places;
use self::progress::{Stay, Stays};
pub(crate) use self::waits::Spending;
use self::waits::Wait;

/// A thread that spends this share of its time in one wait does nothing else to speak of.
const NEARLY_ALL: f64 = 0.9;
/// An event loop lies within so many of the program's frames. A deeper wait is a request's.
const DEEPEST_LOOP: u8 = 8;

/// For each sample, whether its thread was waiting for work. Give it the whole profile.
pub fn idle_samples(profile: &Profile) -> Vec<bool> {
    // A wait for a lock is an event of its own, and never idle.
    let is_clock =
        Vec::from_iter(profile.events.rows().iter().map(|it| !it.lasts(ThreadState::Running)));
    let is_wait =
        |sample: &Sample| sample.state == ThreadState::Sleeping && is_clock[sample.event.index()];
    if !profile.samples.iter().any(is_wait) {
        return vec![false; profile.samples.len()];
    }
    let (places, stays) = (places(profile), Stays::new(profile, is_wait));
    let judge = |sample: &Sample| match profile.threads[sample.thread].role {
        _ if !is_wait(sample) => false,
        ThreadRole::Jit | ThreadRole::Gc | ThreadRole::Vm => true,
        ThreadRole::Application | ThreadRole::Virtual => {
            is_idle(places[sample.stack.index()], stays.of(sample))
        }
    };
    profile.samples.iter().map(judge).collect()
}

fn is_idle(place: Place, stay: Stay) -> bool {
    let does_nothing_else = stay.is_unbroken && stay.share >= NEARLY_ALL;
    let is_threads_own_loop = place.depth <= 1;
    // A framework's timers and reapers wake now and then, and mostly wait again at once.
    let is_housekeeping = !place.has_own_code && stay.share >= 0.5;
    match place.wait {
        Some(Wait::Work | Wait::Connection | Wait::Signal) => true,
        Some(Wait::Events) => place.depth <= DEEPEST_LOOP || does_nothing_else,
        // One that never returns is a hang if the program made the call, and else a quiet connection.
        Some(Wait::SocketRead) => !place.has_own_code && does_nothing_else,
        Some(Wait::Read) => does_nothing_else,
        Some(Wait::Poll | Wait::Join) => is_housekeeping || does_nothing_else,
        Some(Wait::Sleep) => is_housekeeping || is_threads_own_loop && does_nothing_else,
        Some(Wait::Condition) => {
            let is_for_work = place.asks_for_work || place.has_own_code && is_threads_own_loop;
            is_housekeeping || is_for_work || does_nothing_else
        }
        None => place.asks_for_work || does_nothing_else,
        Some(
            Wait::Lock
            | Wait::Pause
            | Wait::Result
            | Wait::SocketWrite
            | Wait::Connect
            | Wait::NameLookup
            | Wait::Write
            | Wait::Disk,
        ) => false,
    }
}
