//! The waits for locks that are in progress. No thread ever waits for another here.
//!
//! A thread walks its stack as it starts to wait, when it has nothing better to do, and leaves it
//! in a slot. If the wait ends unseen, the thread itself decides whether it becomes a sample. Once
//! the collector has seen it, the collector writes its time round by round.

use stacktick_sampler::{self as sampler, Event, Header, LabelList, Loss, RawFrame, Record, Stack};
use stacktick_sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicBool, AtomicU32, AtomicU64, UnsafeCell};
use stacktick_sys::{arch, time};

use crate::chance::uniform;
use crate::onlooker::LockId;

/// A longer wait is always kept. A shorter one is kept with a chance in proportion to its length,
/// and then counts as this long.
const ALWAYS_KEPT_US: u64 = 250;
const INDEX_BITS: u32 = if cfg!(loom) { 2 } else { 15 };
const SLOT_COUNT: usize = 1 << (INDEX_BITS - 1);
const ATTEMPTS: u64 = 32;

/// A slot's state is a phase, below a time.
const PHASE_BITS: u32 = 3;
const FREE: u64 = 0;
/// Whoever put it in this phase may change its stack.
const OWNED: u64 = 1;
/// With the start.
const UNSEEN: u64 = 2;
/// With the start. From here on the stack is the collector's.
const SEEN: u64 = 3;
/// With the end.
const ENDED: u64 = 4;

struct Slot {
    state: AtomicU64,
    stack: UnsafeCell<Option<Box<Captured>>>,
}

// SAFETY: the state says which one thread may use the stack.
unsafe impl Sync for Slot {}

struct Captured {
    header: Header,
    lock: LockId,
    frames: Vec<RawFrame>,
    labels: Vec<u8>,
}

struct Waits {
    is_open: AtomicBool,
    /// Spares the collector a search of the slots. It is set after a wait has begun.
    may_have_some: AtomicBool,
    /// The process whose heap the stacks are in.
    opened_by: AtomicU32,
    slots: [Slot; SLOT_COUNT],
}

static WAITS: Waits = Waits {
    is_open: AtomicBool::new(false),
    may_have_some: AtomicBool::new(false),
    opened_by: AtomicU32::new(0),
    slots: [const { Slot { state: AtomicU64::new(FREE), stack: UnsafeCell::new(None) } };
        SLOT_COUNT],
};

fn state(phase: u64, time_us: u64) -> u64 {
    time_us << PHASE_BITS | phase
}

fn phase_and_time(state: u64) -> (u64, u64) {
    (state % (1 << PHASE_BITS), state >> PHASE_BITS)
}

/// Microseconds of the monotonic clock.
pub fn now_us() -> u64 {
    time::now().as_micros() as u64
}

impl Slot {
    fn change(&self, from: u64, to: u64) -> bool {
        self.state.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    /// A thread that still waits keeps its methods loaded, so its stack is as good as a new one.
    ///
    /// # Safety
    /// The state must give the stack to the calling thread.
    unsafe fn submit(&self, weight: u64, token: u64) -> bool {
        let now = arch::ticks();
        let has_ended = phase_and_time(self.state.load(Acquire)).0 == ENDED;
        // SAFETY: the caller's promise.
        unsafe { &*self.stack.get() }.as_ref().is_some_and(|stack| {
            let ticks = if has_ended { stack.header.ticks } else { now };
            let header = &Header { weight, token, ticks, ..stack.header };
            sampler::submit(Record {
                header,
                frames: &stack.frames,
                labels: LabelList(&stack.labels),
            })
        })
    }
}

/// A start and a slot, in one word that is never 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wait(pub u64);

pub fn is_open() -> bool {
    WAITS.is_open.load(Relaxed)
}

impl Wait {
    /// `walk` pushes the calling thread's frames.
    #[inline(always)]
    pub fn begin(lock: LockId, walk: impl FnOnce(&mut Stack)) -> Self {
        let (start, mut wait) = (now_us(), None);
        sampler::capture_here(Event::LOCK, walk, |record| {
            wait = Self::with_stack(start, lock, record)
        });
        wait.unwrap_or(Self(start << INDEX_BITS | SLOT_COUNT as u64))
    }

    pub fn with_stack(start: u64, lock: LockId, record: Record) -> Option<Self> {
        // A thread mostly gets the same slot, whose memory is then there and warm.
        let others = (1..ATTEMPTS).map(|step| uniform(arch::ticks() + step) * SLOT_COUNT as f64);
        let mut indexes =
            [record.header.tid as usize % SLOT_COUNT].into_iter().chain(others.map(|i| i as usize));
        let index = indexes.find(|&index| WAITS.slots[index].change(FREE, OWNED))?;
        let header = *record.header;
        // SAFETY: the slot is owned.
        let stack = unsafe { &mut *WAITS.slots[index].stack.get() }.get_or_insert_with(|| {
            Box::new(Captured { header, lock, frames: Vec::new(), labels: Vec::new() })
        });
        (stack.header, stack.lock) = (header, lock);
        record.frames.clone_into(&mut stack.frames);
        record.labels.0.clone_into(&mut stack.labels);
        WAITS.slots[index].state.store(state(UNSEEN, start), Release);
        WAITS.may_have_some.store(true, Release);
        Some(Self(start << INDEX_BITS | index as u64))
    }

    /// For a wait whose end was missed. What has been written of it stands, and no more is.
    pub fn cut_short(self) {
        let start = self.0 >> INDEX_BITS;
        if let Some(slot) = self.slot().filter(|slot| !slot.change(state(UNSEEN, start), FREE)) {
            slot.change(state(SEEN, start), state(ENDED, start));
        }
    }

    fn slot(self) -> Option<&'static Slot> {
        WAITS.slots.get(self.0 as usize % (1 << INDEX_BITS))
    }

    /// The thread mostly holds the lock by now, so this is brief. A second call does nothing.
    pub fn end(self) {
        let (start, end) = (self.0 >> INDEX_BITS, now_us());
        let length = end.saturating_sub(start);
        let is_kept = uniform(arch::ticks()) * (ALWAYS_KEPT_US as f64) < length as f64;
        let weight = length.max(ALWAYS_KEPT_US) * 1000;
        let is_lost = match self.slot() {
            Some(slot) if slot.change(state(UNSEEN, start), OWNED) => {
                // SAFETY: the slot is owned.
                let is_lost = is_kept && !unsafe { slot.submit(weight, 0) };
                slot.state.store(FREE, Release);
                is_lost
            }
            Some(slot) => {
                slot.change(state(SEEN, start), state(ENDED, end));
                false
            }
            None => is_kept,
        };
        if is_lost && is_open() {
            Loss::FullRing.count(Event::LOCK, weight);
        }
    }
}

/// The collector's view of the slots. There must be at most one.
pub struct Watcher(());

/// A wait that the collector has seen.
pub struct LongWait {
    index: usize,
    pub start_us: u64,
}

impl Watcher {
    pub fn open() -> Self {
        let pid = std::process::id();
        if ![0, pid].contains(&WAITS.opened_by.swap(pid, Relaxed)) {
            for slot in &WAITS.slots {
                // SAFETY: the child of a `fork` has not used the slots. What they hold is of its
                // parent's heap, and must not be freed.
                std::mem::forget(unsafe { &mut *slot.stack.get() }.take());
                slot.state.store(FREE, Release);
            }
        }
        let watcher = Self(());
        watcher.abandon_all();
        WAITS.is_open.store(true, Relaxed);
        watcher
    }

    /// No more waits begin.
    pub fn close(&self) {
        WAITS.is_open.store(false, Relaxed);
    }

    /// Takes over the waits that have become long since the last call.
    pub fn take_long_waits(&mut self, now_us: u64) -> impl Iterator<Item = LongWait> {
        WAITS.slots.iter().enumerate().filter_map(move |(index, slot)| {
            let (phase, start_us) = phase_and_time(slot.state.load(Relaxed));
            let is_long = phase == UNSEEN && start_us + ALWAYS_KEPT_US <= now_us;
            (is_long && slot.change(state(UNSEEN, start_us), state(SEEN, start_us)))
                .then_some(LongWait { index, start_us })
        })
    }

    /// The waits that go on now, each with its state.
    pub fn in_progress(&self) -> Vec<(usize, u64)> {
        if !WAITS.may_have_some.swap(false, AcqRel) {
            return Vec::new();
        }
        let states = WAITS.slots.iter().map(|slot| slot.state.load(Relaxed)).enumerate();
        let found =
            Vec::from_iter(states.filter(|it| matches!(phase_and_time(it.1).0, UNSEEN | SEEN)));
        if !found.is_empty() {
            WAITS.may_have_some.swap(true, AcqRel);
        }
        found
    }

    /// Takes over one of those, unless it has ended or has been taken over before.
    pub fn take(&mut self, (index, seen): (usize, u64)) -> Option<LongWait> {
        let start_us = phase_and_time(seen).1;
        let is_taken = WAITS.slots[index].change(state(UNSEEN, start_us), state(SEEN, start_us));
        is_taken.then_some(LongWait { index, start_us })
    }

    pub fn lock(&self, wait: &LongWait) -> LockId {
        // SAFETY: the wait has been seen.
        let stack = unsafe { &*WAITS.slots[wait.index].stack.get() };
        stack.as_ref().map_or(LockId::Unknown, |stack| stack.lock)
    }

    /// Puts the wait's stack into the rings, with [`LongWait::token`], unless they are full.
    pub fn submit(&self, wait: &LongWait) -> bool {
        // SAFETY: the wait has been seen.
        unsafe { WAITS.slots[wait.index].submit(0, wait.token()) }
    }

    pub fn end_us(&self, wait: &LongWait) -> Option<u64> {
        let (phase, time) = phase_and_time(WAITS.slots[wait.index].state.load(Acquire));
        (phase == ENDED).then_some(time)
    }

    /// For a wait that has ended.
    pub fn release(&self, wait: LongWait) {
        WAITS.slots[wait.index].state.store(FREE, Release);
    }

    /// A thread that is still waiting finds that its slot is no longer its own.
    fn abandon_all(&self) {
        for slot in &WAITS.slots {
            let old = slot.state.load(Relaxed);
            if old != OWNED && slot.change(old, OWNED) {
                // SAFETY: the slot is owned.
                unsafe { *slot.stack.get() = None };
                slot.state.store(FREE, Release);
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.close();
        self.abandon_all();
    }
}

impl LongWait {
    /// Never 0, which is that of a whole wait.
    pub fn token(&self) -> u64 {
        token_of(self.index)
    }
}

pub fn token_of(index: usize) -> u64 {
    index as u64 + 1
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_wait_is_ended_by_its_thread_or_seen_to_end_by_the_collector() {
        check(3, || {
            let begin = |start| {
                let header = &Header::outside_rings(0, 0, 0);
                Wait::with_stack(
                    start,
                    LockId::Unknown,
                    Record { header, frames: &[], labels: LabelList(&[]) },
                )
                .unwrap()
            };
            let look = || {
                let mut watcher = std::mem::ManuallyDrop::new(Watcher(()));
                let seen = watcher.take_long_waits(u64::MAX).next();
                seen.inspect(|seen| _ = watcher.submit(seen)).map(|seen| (watcher, seen))
            };
            if let ((), Some((watcher, seen))) = race(move || begin(1).end(), look) {
                assert!(watcher.end_us(&seen).is_some());
                watcher.release(seen);
            }
            assert_eq!(WAITS.slots[0].state.load(Acquire), FREE);
        });
    }
}
