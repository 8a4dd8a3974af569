//! The threads that are sampled, and their timers. The handler never comes here.

mod ledger;
mod registry;
pub(crate) mod signal_stack;

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use stacktick_sys::spawn;
use stacktick_sys::{signal, thread};

use self::registry::{REGISTRY, Registry, State};
use self::signal_stack::SignalStack;
use crate::choice::{self, CHOICE};
use crate::handler::{perf_clock, weight};
use crate::slot::{self, Slot};
pub use crate::slot::{MAX_THREADS, Sampled};
use crate::{doorbell, process};

/// After this many ticks a thread has outlived the bias that young timers are there to avoid.
const TICKS_OF_YOUTH: u32 = 8;

pub(crate) fn initialize() -> Option<()> {
    slot::create_key(on_thread_exit)
}

/// What a new thread inherits from the calling one, for [`enter_new`].
pub fn inheritance() -> Option<bool> {
    Slot::current().map(|slot| slot.blocks_spare.load(Relaxed))
}

/// Takes in the calling thread until it ends.
pub fn enter_with_own_mask() {
    if process::is_installed() {
        take_in(choice::open_inherited_mask(), None);
    }
}

/// Takes in a thread that is about to run `routine`. Without an inheritance, its mask did not come
/// from a thread of ours.
pub fn enter_new(inheritance: Option<bool>, routine: usize) {
    take_in(inheritance.unwrap_or_else(choice::open_inherited_mask), Some(routine));
}

fn take_in(inheritance: bool, routine: Option<usize>) {
    if Slot::current().is_some() {
        return;
    }
    let tid = thread::id();
    undisturbed(|threads| {
        let index = threads.adopt(tid).or_else(|| threads.add(tid, State::Entered))?;
        let slot = Slot::at(index)?;
        slot.blocks_spare.store(inheritance, Relaxed);
        if !slot.make_current() {
            threads.free(index);
            return None;
        }
        let advance = routine.zip(threads.interval);
        let advance =
            advance.and_then(|(routine, interval)| threads.ledger.open(routine, interval));
        slot.carried.store(advance.unwrap_or_default().intervals, Relaxed);
        // Without memory the thread goes without, and its signals arrive on its own stack.
        let stack = threads.entry(index)?.signal_stack.or_else(|| threads.signal_stacks.make());
        let entry = threads.entry(index)?;
        (entry.advance, entry.signal_stack) = (advance, stack);
        stack.into_iter().for_each(SignalStack::set_up);
        threads.arm(index, !advance.unwrap_or_default().will_last);
        Some(())
    });
}

/// A host's handler may park its thread or never return, and must not take the lock with it.
fn undisturbed<T>(work: impl FnOnce(&mut Registry) -> T) -> T {
    signal::with_all_blocked(|| REGISTRY.with(work))
}

/// Gives every timer the signal that it should have, before the host can block the old one and
/// find it pending. It is safe in a signal handler.
pub(crate) fn move_timers() {
    const PATIENCE: Duration = Duration::from_millis(100);
    let has_moved = signal::with_all_blocked(|| REGISTRY.try_with(Registry::rearm_all));
    if has_moved.is_none() || perf_clock::is_any_open() {
        doorbell::ring().wait(PATIENCE);
    }
}

/// Keeps the calling thread, which is one of our own, from being sampled, and lets it make guarded
/// reads.
pub fn exclude_current() {
    let tid = thread::id();
    signal::change_mask(libc::SIG_UNBLOCK, signal::FAULTS);
    REGISTRY.with(|threads| {
        threads.adopt(tid).inspect(|&index| threads.free(index));
        threads.add(tid, State::Excluded)
    });
}

extern "C" fn on_thread_exit(slot: *mut c_void) {
    // A child that copied us without `fork` has neither our timers nor a usable lock.
    let Some(slot) = Slot::from_key_value(slot as usize).filter(|_| process::is_own_process())
    else {
        return;
    };
    let index = slot.index();
    // Apart, so that a signal which is on its way arrives while the slot is still this thread's.
    undisturbed(|threads| threads.disarm(index));
    undisturbed(|threads| {
        if let Some((advance, interval)) = threads.entry(index)?.advance.zip(threads.interval) {
            let (ticks, unspent) = (slot.young_ticks.load(Relaxed), slot.carried.load(Relaxed));
            threads.ledger.close(advance, ticks, unspent, interval);
        }
        let entry = threads.entry(index)?;
        if !signal_stack::tear_down() {
            entry.signal_stack = None;
        }
        if slot.has_samples.load(Relaxed) {
            entry.name = thread::name();
            entry.state = State::Ended { rounds: 0 };
            threads.count_living(-1);
        } else {
            threads.free(index);
        }
        Some(())
    });
    if !spawn::can_count_threads() {
        let last = undisturbed(|threads| {
            threads.has_main_ended |= thread::id() == thread::process_id();
            threads.at_last_exit.filter(|_| threads.is_deserted())
        });
        last.into_iter().for_each(|work| work());
    }
}

/// Where the C library counts our thread as one of the host's, the host's last thread runs `work`
/// as it ends. That must end ours, so that the library goes on to call `exit`.
pub fn at_last_exit(work: fn()) {
    undisturbed(|threads| threads.at_last_exit = Some(work));
}

/// For [`at_last_exit`]: 1 before a thread is created, and -1 once it has entered or has failed.
pub fn count_starting(change: i32) {
    if !spawn::can_count_threads() {
        undisturbed(|threads| threads.starting = threads.starting.saturating_add_signed(change));
    }
}

/// Whether a sample of the calling thread has been or may have been taken.
pub fn current_may_have_samples() -> bool {
    Slot::current().is_none_or(|slot| slot.has_samples.load(Relaxed))
}

/// Starts every thread's timer, or with `None` deletes them all.
pub fn set_interval(interval: Option<Duration>) {
    if let Some(interval) = interval {
        weight::start(interval.as_nanos() as u64);
    }
    REGISTRY.with(|threads| {
        threads.interval = interval;
        threads.rearm_all();
    });
}

/// Copies out as many as fit, in the order of their slots, each with the time of its arrival.
/// Returns how many there are.
pub fn list_sampled(into: &mut [(Sampled, Duration)]) -> usize {
    REGISTRY.with(|threads| {
        let mut count = 0;
        for slot in threads.indexes() {
            if let Some(entry) = threads.entry(slot).filter(|entry| entry.state.is_living()) {
                if let Some(place) = into.get_mut(count) {
                    *place = (Sampled { slot, tid: entry.tid }, entry.arrival);
                }
                count += 1;
            }
        }
        count
    })
}

/// The living thread of the host that has this id.
pub fn find(tid: u32) -> Option<Sampled> {
    REGISTRY.with(|threads| {
        let mut slots = threads.indexes();
        let is_it = |&slot: &u16| {
            threads.entry(slot).is_some_and(|entry| entry.tid == tid && entry.state.is_living())
        };
        slots.find(is_it).map(|slot| Sampled { slot, tid })
    })
}

/// The lifetimes so far of all threads that have been taken in, added up, and the time now. Times
/// are of the monotonic clock.
pub fn lifetimes() -> (Duration, Duration) {
    REGISTRY.with(|threads| {
        let now = threads.count_living(0);
        (threads.lifetimes, now)
    })
}

/// The name of a sample's thread, if it has ended.
pub fn last_name(slot: u16, tid: u32) -> Option<thread::Name> {
    REGISTRY.with(|threads| {
        let entry = threads.entry(slot).filter(|entry| entry.tid == tid)?;
        matches!(entry.state, State::Ended { .. }).then_some(entry.name)
    })
}

/// What the collector must know of the threads.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub living: usize,
    /// Those that were found running, and that end without telling us.
    pub found: usize,
    /// How many have no timer, and the last `errno` that was the reason.
    pub unsampled: usize,
    pub error: c_int,
    /// The last signal that we could use, if the host waits for that too.
    pub contested_signal: Option<c_int>,
}

/// Gives each thread the timer that it should have by now, and lets go of those that have ended.
pub(crate) fn tend() -> Census {
    let contested_signal = choice::contested();
    let must_move =
        choice::wanted() != CHOICE.of_timers.load(Relaxed) || contested_signal.is_some();
    REGISTRY.with(|threads| {
        if must_move {
            threads.rearm_all();
        }
        let mut census = Census { unsampled: threads.refused, ..Census::default() };
        for index in threads.indexes() {
            let is_grown = Slot::at(index)
                .is_some_and(|slot| slot.young_ticks.load(Relaxed) >= TICKS_OF_YOUTH);
            let Some(entry) = threads.entry(index) else { continue };
            match entry.state {
                State::Free => continue,
                // It may have ended after the drain, with samples that the next one will find.
                State::Ended { rounds: 0 } => entry.state = State::Ended { rounds: 1 },
                State::Ended { .. } => threads.free(index),
                State::Excluded => census.living += 1,
                State::Entered | State::Found => {
                    census.living += 1;
                    census.found += usize::from(entry.state == State::Found);
                    if entry.timer.is_none() || entry.is_young && is_grown {
                        census.unsampled += usize::from(!threads.arm(index, false));
                    }
                }
            }
        }
        Census { error: threads.error, contested_signal, ..census }
    })
}

/// Takes in threads that were started behind our back, and lets go of those that have ended.
/// `tids` are all of the process's threads, sorted, and `is_known` is as long and all false.
pub fn reconcile(tids: &[u32], is_known: &mut [bool]) {
    REGISTRY.with(|threads| {
        for index in threads.indexes() {
            let Some(entry) = threads.entry(index).filter(|entry| entry.state != State::Free)
            else {
                continue;
            };
            match tids.binary_search(&entry.tid).ok().and_then(|at| is_known.get_mut(at)) {
                Some(is_known) => *is_known = true,
                None if matches!(entry.state, State::Found | State::Excluded) => {
                    threads.free(index)
                }
                None => {}
            }
        }
        for (&tid, _) in tids.iter().zip(is_known).filter(|(_, is_known)| !**is_known) {
            if let Some(index) = threads.add(tid, State::Found) {
                threads.arm(index, false);
            }
        }
    });
}

pub(crate) fn current_signal_stack() -> Option<SignalStack> {
    let index = Slot::current()?.index();
    undisturbed(|threads| threads.entry(index)?.signal_stack)
}

/// # Safety
/// No other thread may use the registry.
pub(crate) unsafe fn keep_only_current() {
    let blocks_spare = inheritance().unwrap_or_else(choice::open_inherited_mask);
    // SAFETY: the caller's promise.
    unsafe { registry::keep_only(Slot::current(), blocks_spare) };
}
