//! Has a running thread sample itself, while some word of memory still has a certain value: that
//! which says who holds a lock, for one. The request goes by the thread's CPU clock, so that it
//! never cuts a system call short.

use core::time::Duration;

use stacktick_sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
use stacktick_sys::memory;
use stacktick_sys::time::Timer;

use crate::slot::{Sampled, Tag};
use crate::{Event, signals};

pub(crate) const DESKS: usize = if cfg!(loom) { 1 } else { 64 };
/// The kernel rounds it up to its tick.
const RETRY: Duration = Duration::from_millis(1);
const FREE: u64 = 0;
/// Its errand has been run, but is still held.
const DONE: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Condition {
    pub address: usize,
    pub value: u32,
}

impl Condition {
    /// That the word stays as it is now.
    pub fn of(address: usize) -> Option<Self> {
        Some(Self { address, value: memory::read(address)? })
    }

    pub fn holds(self) -> bool {
        memory::read(self.address) == Some(self.value)
    }
}

struct Desk {
    /// The sample's token, above the event's number.
    order: AtomicU64,
    tid: AtomicU32,
    address: AtomicUsize,
    value: AtomicU32,
}

static ALL: [Desk; DESKS] = [const {
    Desk {
        order: AtomicU64::new(FREE),
        tid: AtomicU32::new(0),
        address: AtomicUsize::new(0),
        value: AtomicU32::new(0),
    }
}; DESKS];

impl Desk {
    fn post(&self, tid: u32, order: u64, condition: Condition) {
        // A handler that reads these also finds that the last order is gone.
        fence(Release);
        self.tid.store(tid, Relaxed);
        self.address.store(condition.address, Relaxed);
        self.value.store(condition.value, Relaxed);
        self.order.store(order, Release);
    }

    fn accept(&self, tid: u32, holds: impl FnOnce(Condition) -> bool) -> Option<u64> {
        let order = Some(self.order.load(Acquire)).filter(|order| ![FREE, DONE].contains(order))?;
        let (address, value) = (self.address.load(Relaxed), self.value.load(Relaxed));
        (self.tid.load(Relaxed) == tid && holds(Condition { address, value })).then_some(())?;
        fence(Acquire);
        self.order.compare_exchange(order, DONE, AcqRel, Relaxed).ok()
    }
}

/// Dropping it takes the request back. Only the collector makes them.
pub struct Errand {
    desk: &'static Desk,
    timer: Option<Timer>,
}

impl Errand {
    /// `blocked` has a bit for each signal that the thread blocks. The token must be a new one.
    pub fn send(
        thread: Sampled,
        blocked: u64,
        (event, token): (Event, u32),
        condition: Condition,
    ) -> Option<Self> {
        let signal = signals::usable_despite(blocked)?;
        let (index, desk) = ALL.iter().enumerate().find(|it| it.1.order.load(Relaxed) == FREE)?;
        desk.post(thread.tid, u64::from(token) << 8 | event.index() as u64, condition);
        let (mut errand, tag) = (Self { desk, timer: None }, Tag::for_errand(thread, index));
        // A first expiry that is due at once would be sent at once, to a thread in any state.
        errand.timer = Some(Timer::periodic(thread.tid, (signal, tag.0), RETRY / 10, RETRY).ok()?);
        Some(errand)
    }

    pub fn is_done(&self) -> bool {
        self.desk.order.load(Relaxed) == DONE
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.timer = None;
        self.desk.order.store(FREE, Release);
    }
}

/// In the handler: the event and the token of the sample to take, if the time has come.
pub(crate) fn accept(tag: Tag) -> Option<(Event, u64)> {
    let order = ALL.get(tag.desk())?.accept(tag.tid(), Condition::holds)?;
    Some((*Event::ALL.get(order as u8 as usize)?, order >> 8))
}

/// For the child of a `fork`, which has none of its parent's timers.
pub(crate) fn clear() {
    ALL.iter().for_each(|desk| desk.order.store(FREE, Relaxed));
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn an_order_is_never_run_on_the_condition_of_the_next() {
        check(3, || {
            let (desk, condition) = (&ALL[0], |value| Condition { address: 0, value });
            desk.post(7, 1, condition(1));
            let replace = move || {
                desk.order.store(FREE, Release);
                desk.post(7, 2, condition(2));
            };
            let (_, accepted) = race(replace, move || desk.accept(7, |it| it.value == 2));
            assert_ne!(accepted, Some(1));
        });
    }
}
