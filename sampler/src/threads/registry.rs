//! Which thread has which slot, timer and signal stack. The handler never looks here.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use stacktick_sys::futex::Lock;
use stacktick_sys::thread;
use stacktick_sys::time::{self, Timer};

use super::ledger::{Advance, Ledger};
use super::signal_stack::{SignalStack, Supply};
use crate::choice::{self, CHOICE};
use crate::handler::weight::YOUNG_PERIOD_NS;
use crate::slot::{MAX_THREADS, Slot, Tag};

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
    /// Its timer fires at every tick: see `weight`.
    pub is_young: bool,
    /// Stays with the entry for the next thread.
    pub signal_stack: Option<SignalStack>,
    pub name: thread::Name,
    pub advance: Option<Advance>,
    next_free: Option<u16>,
}

pub struct Registry {
    pub interval: Option<Duration>,
    /// Threads that found no entry, and the last reason why one got no timer.
    pub refused: usize,
    pub error: c_int,
    pub ledger: Ledger,
    pub signal_stacks: Supply,
    /// The sum of all threads' lifetimes, up to `counted_until`.
    pub lifetimes: Duration,
    counted_until: Duration,
    living: u32,
    /// Threads that have been asked for, and have yet to tell us of their start.
    pub starting: u32,
    pub has_main_ended: bool,
    pub at_last_exit: Option<fn()>,
    used: u16,
    found: usize,
    first_free: Option<u16>,
}

/// Apart from the registry, so that they take no room in the library's file.
struct Entries(UnsafeCell<[MaybeUninit<Entry>; MAX_THREADS]>);

// SAFETY: entries are reached only through the registry, under its lock.
unsafe impl Sync for Entries {}

pub static REGISTRY: Lock<Registry> = Lock::new(Registry::EMPTY);
static ENTRIES: Entries = Entries(UnsafeCell::new([const { MaybeUninit::uninit() }; MAX_THREADS]));

/// The lock is not held across a `fork`, since the host's own fork handlers may join threads. So
/// the child trusts nothing but the entry of its one thread, and inherits no timer.
///
/// # Safety
/// No other thread may use the registry.
pub unsafe fn keep_only(own: Option<&'static Slot>, blocks_spare: bool) {
    // SAFETY: the caller's promise. A thread that has a slot has an entry.
    let signal_stack = unsafe {
        REGISTRY.reset(Registry::EMPTY);
        let entry = own.and_then(|own| (*ENTRIES.0.get()).get(usize::from(own.index())));
        entry.and_then(|entry| entry.assume_init_ref().signal_stack)
    };
    let hides_stack = own.is_some_and(|own| own.hides_signal_stack.load(Relaxed));
    REGISTRY.with(|threads| {
        let index = threads.add(thread::id(), State::Entered)?;
        threads.entry(index)?.signal_stack = signal_stack;
        let slot = Slot::at(index)?;
        slot.blocks_spare.store(blocks_spare, Relaxed);
        slot.hides_signal_stack.store(hides_stack, Relaxed);
        Some(slot.make_current())
    });
}

impl Registry {
    /// Whether no thread is left that would tell us of its end.
    pub fn is_deserted(&self) -> bool {
        self.has_main_ended && self.living as usize <= self.found && self.starting == 0
    }

    const EMPTY: Self = Self {
        interval: None,
        refused: 0,
        error: 0,
        ledger: Ledger::EMPTY,
        signal_stacks: Supply::NEW,
        lifetimes: Duration::ZERO,
        counted_until: Duration::ZERO,
        living: 0,
        starting: 0,
        has_main_ended: false,
        at_last_exit: None,
        used: 0,
        found: 0,
        first_free: None,
    };

    /// Brings the lifetimes up to date, and changes the number of threads. Returns the time.
    pub fn count_living(&mut self, change: i32) -> Duration {
        let now = time::now();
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
            is_young: false,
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
        let Some(interval) = interval.filter(|_| choice::contested().is_none()) else {
            return true;
        };
        let delay = entry.advance.filter(|_| is_young).unwrap_or_default().delay;
        let period = if is_young { Duration::from_nanos(YOUNG_PERIOD_NS) } else { interval };
        // A random phase keeps the expected count right however soon the thread ends.
        let first = delay + Duration::from_nanos(1 + time::random_below(period.as_nanos() as u64));
        let signal = (choice::wanted(), Tag::new(index, entry.tid, is_young).0);
        entry.is_young = is_young;
        match Timer::periodic(entry.tid, signal, first, period) {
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
        let signal = choice::wanted();
        for index in self.indexes() {
            let Some(entry) = self.entry(index).filter(|it| it.state.is_living()) else { continue };
            let is_young =
                if entry.timer.is_some() { entry.is_young } else { entry.state == State::Entered };
            self.arm(index, is_young);
        }
        CHOICE.of_timers.store(signal, Relaxed);
    }
}
