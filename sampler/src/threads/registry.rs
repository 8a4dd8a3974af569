//! Which thread has which slot, timer and signal stack. The handler never looks here.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::ledger::{Advance, Ledger};
use super::timer::Timer;
use super::{KernelName, MAX_THREADS, Slot, Tag};
use crate::signals;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Free,
    /// It told us of its start, and will tell of its end.
    Entered,
    Found,
    Excluded,
    /// Kept for its name until its samples are drained.
    Ended {
        rounds: u8,
    },
}

impl State {
    /// Whether it is a thread of the host's that has not ended.
    pub fn is_living(self) -> bool {
        matches!(self, Self::Entered | Self::Found)
    }
}

pub struct Entry {
    pub arrival: Duration,
    pub state: State,
    pub tid: u32,
    pub timer: Option<Timer>,
    /// Stays with the entry for the next thread.
    pub signal_stack: Option<usize>,
    pub name: KernelName,
    pub advance: Option<Advance>,
    next_free: Option<u16>,
}

pub struct Registry {
    pub interval: Option<Duration>,
    /// Threads that found no entry, and the last reason why one got no timer.
    pub refused: usize,
    pub error: c_int,
    pub ledger: Ledger,
    /// The sum of all threads' lifetimes, up to `counted_until`.
    pub lifetimes: Duration,
    counted_until: Duration,
    living: u32,
    used: u16,
    found: usize,
    first_free: Option<u16>,
}

struct Shared {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    registry: UnsafeCell<Registry>,
}

struct Entries(UnsafeCell<[MaybeUninit<Entry>; MAX_THREADS]>);

// SAFETY: the mutex guards the registry.
unsafe impl Sync for Shared {}
// SAFETY: entries are reached only through the registry, under its mutex.
unsafe impl Sync for Entries {}

static SHARED: Shared = Shared {
    mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    registry: UnsafeCell::new(Registry::EMPTY),
};
static ENTRIES: Entries = Entries(UnsafeCell::new([const { MaybeUninit::uninit() }; MAX_THREADS]));

pub fn with<T>(work: impl FnOnce(&mut Registry) -> T) -> T {
    // SAFETY: the mutex is static and not recursive, and is held while the registry is borrowed.
    unsafe {
        libc::pthread_mutex_lock(SHARED.mutex.get());
        let result = work(&mut *SHARED.registry.get());
        libc::pthread_mutex_unlock(SHARED.mutex.get());
        result
    }
}

/// For where the calling thread may hold the lock already.
pub fn try_with(work: impl FnOnce(&mut Registry)) -> bool {
    // SAFETY: as in `with`.
    unsafe {
        let is_locked = libc::pthread_mutex_trylock(SHARED.mutex.get()) == 0;
        if is_locked {
            work(&mut *SHARED.registry.get());
            libc::pthread_mutex_unlock(SHARED.mutex.get());
        }
        is_locked
    }
}

/// The lock is not held across a `fork`, since the host's own fork handlers may join threads. So
/// the child trusts nothing but the entry of its one thread.
pub fn restart_after_fork(own: Option<u16>, tid: u32) {
    // SAFETY: no other thread exists.
    unsafe { SHARED.mutex.get().write(libc::PTHREAD_MUTEX_INITIALIZER) };
    with(|threads| {
        let signal_stack = own.and_then(|own| threads.entry(own)?.signal_stack);
        let blocks_spare = super::inheritance().unwrap_or_else(signals::open_inherited_mask);
        // Timers are not inherited, so they are overwritten and not dropped.
        *threads = Registry::EMPTY;
        let index = threads.add(tid, State::Entered)?;
        threads.entry(index)?.signal_stack = signal_stack;
        let slot = Slot::at(index)?;
        slot.blocks_spare.store(blocks_spare, Relaxed);
        Some(slot.make_current())
    });
}

impl Registry {
    const EMPTY: Self = Self {
        interval: None,
        refused: 0,
        error: 0,
        ledger: Ledger::EMPTY,
        lifetimes: Duration::ZERO,
        counted_until: Duration::ZERO,
        living: 0,
        used: 0,
        found: 0,
        first_free: None,
    };

    /// Brings the lifetimes up to date, and changes the number of threads. Returns the time.
    pub fn count_living(&mut self, change: i32) -> Duration {
        let now = crate::sys::now();
        let passed = now.saturating_sub(core::mem::replace(&mut self.counted_until, now));
        self.lifetimes = self.lifetimes.saturating_add(passed.saturating_mul(self.living));
        self.living = self.living.saturating_add_signed(change);
        now
    }

    pub fn indexes(&self) -> Range<u16> {
        0..self.used
    }

    fn place(&mut self, index: u16) -> Option<&mut MaybeUninit<Entry>> {
        // SAFETY: there is one registry, and it is borrowed for as long as the entry is.
        unsafe { &mut *ENTRIES.0.get() }.get_mut(usize::from(index))
    }

    pub fn entry(&mut self, index: u16) -> Option<&mut Entry> {
        (index < self.used).then_some(())?;
        // SAFETY: `add` initializes an entry before it counts it as used.
        Some(unsafe { self.place(index)?.assume_init_mut() })
    }

    pub fn add(&mut self, tid: u32, state: State) -> Option<u16> {
        let index = self.first_free.unwrap_or(self.used);
        let old = self.entry(index).map(|old| (old.signal_stack, old.next_free));
        let (signal_stack, next_free) = old.unwrap_or_default();
        let arrival =
            self.count_living((state.is_living() && usize::from(index) < MAX_THREADS).into());
        let Some(place) = self.place(index) else {
            (self.refused, self.error) = (self.refused + 1, libc::EAGAIN);
            return None;
        };
        place.write(Entry {
            arrival,
            state,
            tid,
            timer: None,
            signal_stack,
            name: [0; 16],
            advance: None,
            next_free: None,
        });
        (self.first_free, self.used) = (next_free, self.used.max(index + 1));
        self.found += usize::from(state == State::Found);
        Slot::at(index)?.reset();
        Some(index)
    }

    /// The entry of a thread that was found before it could tell us of its start.
    pub fn adopt(&mut self, tid: u32) -> Option<u16> {
        (self.found > 0).then_some(())?;
        let index = self.indexes().find(|&index| {
            self.entry(index).is_some_and(|entry| (entry.tid, entry.state) == (tid, State::Found))
        })?;
        self.entry(index)?.state = State::Entered;
        self.found -= 1;
        Some(index)
    }

    pub fn free(&mut self, index: u16) {
        let next_free = self.first_free.replace(index);
        let Some(entry) = self.entry(index) else { return };
        let (was_found, was_living) = (entry.state == State::Found, entry.state.is_living());
        (entry.state, entry.timer, entry.next_free) = (State::Free, None, next_free);
        self.found -= usize::from(was_found);
        self.count_living(-i32::from(was_living));
    }

    /// Gives the thread the timer that it should have now. Returns false if it cannot.
    pub fn arm(&mut self, index: u16, is_young: bool) -> bool {
        let interval = self.interval;
        let Some(entry) = self.entry(index) else { return false };
        entry.timer = None;
        let Some(interval) = interval.filter(|_| signals::contested().is_none()) else {
            return true;
        };
        let delay = entry.advance.filter(|_| is_young).unwrap_or_default().delay;
        match Timer::start(Tag::new(index, entry.tid, is_young), signals::wanted(), interval, delay)
        {
            Ok(timer) => entry.timer = Some(timer),
            // The thread has ended.
            Err(libc::EINVAL | libc::ESRCH) => {}
            Err(error) => {
                self.error = error;
                return false;
            }
        }
        true
    }

    pub fn disarm(&mut self, index: u16) {
        if let Some(entry) = self.entry(index) {
            entry.timer = None;
        }
    }

    pub fn rearm_all(&mut self) {
        let signal = signals::wanted();
        for index in self.indexes() {
            let Some(entry) = self.entry(index) else { continue };
            if matches!(entry.state, State::Entered | State::Found) {
                let is_young = entry
                    .timer
                    .as_ref()
                    .map_or(entry.state == State::Entered, |timer| timer.is_young);
                self.arm(index, is_young);
            }
        }
        if signal != signals::sampling() {
            signals::finish_move(signal);
        }
    }
}
