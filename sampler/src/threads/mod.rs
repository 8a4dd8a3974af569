//! The threads that are sampled. Nothing here runs in the handler but [`Slot::at`] and [`Tag`].

mod ledger;
mod other;
mod registry;
mod signal_stack;
mod slot;
mod timer;

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

pub use other::OtherThread;
use registry::State;
pub use signal_stack::swap_signal_stack_for_host;
pub use slot::MAX_THREADS;
pub(crate) use slot::{Slot, Tag};
pub(crate) use timer::Timer;

use crate::handler::{fine, weight};
use crate::{signals, sys};

/// After this many ticks a thread has outlived the bias that young timers are there to avoid.
const TICKS_OF_YOUTH: u32 = 8;

/// A thread's name in the kernel, padded with zeros.
pub type KernelName = [u8; 16];

pub(crate) fn initialize() -> Option<()> {
    other::learn_layout();
    slot::create_key(on_thread_exit)
}

/// What a new thread inherits from the calling one, for [`enter`].
pub fn inheritance() -> Option<bool> {
    Slot::current().map(|slot| slot.blocks_spare.load(Relaxed))
}

/// Takes in the calling thread until it ends.
pub fn enter(inheritance: bool) {
    take_in(inheritance, None);
}

/// As [`enter`], for a thread whose mask was not inherited from one of ours.
pub fn enter_with_own_mask() {
    if crate::is_installed() {
        enter(signals::open_inherited_mask());
    }
}

/// As [`enter`], for a thread that is about to run `routine`. Without an inheritance, its mask did
/// not come from a thread of ours.
pub fn enter_new(inheritance: Option<bool>, routine: usize) {
    if crate::is_installed() {
        take_in(inheritance.unwrap_or_else(signals::open_inherited_mask), Some(routine));
    }
}

fn take_in(inheritance: bool, routine: Option<usize>) {
    if !crate::is_installed() || Slot::current().is_some() {
        return;
    }
    let tid = sys::thread_id();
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
        let entry = threads.entry(index)?;
        entry.advance = advance;
        signal_stack::set_up(&mut entry.signal_stack);
        threads.arm(index, !advance.unwrap_or_default().will_last);
        Some(())
    });
}

/// A host's handler may park its thread or never return, and must not take the lock with it.
fn undisturbed<T>(work: impl FnOnce(&mut registry::Registry) -> T) -> T {
    signals::with_all_blocked(|| registry::with(work))
}

/// Gives every timer the signal that it should have, before the host can block the old one and
/// find it pending. It is safe in a signal handler.
pub(crate) fn move_timers_now() {
    const PATIENCE: Duration = Duration::from_millis(100);
    let has_moved = signals::with_all_blocked(|| registry::try_with(registry::Registry::rearm_all));
    if !has_moved || fine::is_any_open() {
        crate::doorbell::ring().wait(PATIENCE);
    }
}

/// Keeps the calling thread, which is one of our own, from being sampled, and lets it make guarded
/// reads.
pub fn exclude_current() {
    let tid = sys::thread_id();
    sys::change_mask(libc::SIG_UNBLOCK, signals::FAULTS);
    registry::with(|threads| {
        threads.adopt(tid).inspect(|&index| threads.free(index));
        threads.add(tid, State::Excluded)
    });
}

unsafe extern "C" fn on_thread_exit(slot: *mut c_void) {
    // A child that copied us without `fork` has neither our timers nor a usable lock.
    let Some((index, slot)) = Slot::from_key_value(slot).filter(|_| crate::is_own_process()) else {
        return;
    };
    // Apart, so that a signal which is on its way arrives while the slot is still this thread's.
    undisturbed(|threads| threads.disarm(index));
    undisturbed(|threads| {
        if let Some((advance, interval)) = threads.entry(index)?.advance.zip(threads.interval) {
            let (ticks, unspent) = (slot.young_ticks.load(Relaxed), slot.carried.load(Relaxed));
            threads.ledger.close(advance, ticks, unspent, interval);
        }
        let entry = threads.entry(index)?;
        signal_stack::tear_down(&mut entry.signal_stack);
        if slot.has_samples.load(Relaxed) {
            // SAFETY: the kernel writes at most 16 bytes.
            unsafe { libc::prctl(libc::PR_GET_NAME, entry.name.as_mut_ptr()) };
            entry.state = State::Ended { rounds: 0 };
            threads.count_living(-1);
        } else {
            threads.free(index);
        }
        Some(())
    });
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
    registry::with(|threads| {
        threads.interval = interval;
        threads.rearm_all();
    });
}

/// A living thread of the host.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sampled {
    pub slot: u16,
    pub tid: u32,
}

/// Copies out as many as fit, in the order of their slots, each with the time of its arrival.
/// Returns how many there are.
pub fn list_sampled(into: &mut [(Sampled, Duration)]) -> usize {
    registry::with(|threads| {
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

/// The lifetimes so far of all threads that have been taken in, added up, and the time now. Times
/// are of the monotonic clock.
pub fn lifetimes() -> (Duration, Duration) {
    registry::with(|threads| {
        let now = threads.count_living(0);
        (threads.lifetimes, now)
    })
}

/// `None` if the thread has ended.
pub fn cpu_time(tid: u32) -> Option<Duration> {
    Some(sys::read_clock(timer::cpu_clock(tid))).filter(|time| !time.is_zero())
}

/// The name of a sample's thread, if it has ended.
pub fn last_name(slot: u16, tid: u32) -> Option<KernelName> {
    registry::with(|threads| {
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

/// The collector's part, after each drain.
pub fn tend() -> Census {
    let contested_signal = signals::contested();
    let must_move = signals::wanted() != signals::sampling() || contested_signal.is_some();
    registry::with(|threads| {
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
                    if entry.timer.as_ref().is_none_or(|timer| timer.is_young && is_grown) {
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
    registry::with(|threads| {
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

pub(crate) fn restart_after_fork() {
    registry::restart_after_fork(Slot::current().map(Slot::index), sys::thread_id());
}
