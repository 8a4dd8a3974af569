//! How a host's thread asks the collector for a round at once, and waits for it. It is safe in a
//! signal handler, and no wait is without a limit.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use crate::sys;

static RUNG: AtomicU32 = AtomicU32::new(0);
static ANSWERED: AtomicU32 = AtomicU32::new(0);
static IS_OPEN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Ticket(pub u32);

pub fn ring() -> Ticket {
    let ticket = Ticket(RUNG.fetch_add(1, SeqCst).wrapping_add(1));
    sys::wake_all(&RUNG);
    ticket
}

impl Ticket {
    /// Whether a round that began after the ring has ended, or there is no collector.
    pub fn wait(self, limit: Duration) -> bool {
        let deadline = sys::now() + limit;
        loop {
            let answered = ANSWERED.load(SeqCst);
            if answered.wrapping_sub(self.0) as i32 >= 0 || !is_open() {
                return true;
            }
            let Some(left) = deadline.checked_sub(sys::now()) else { return false };
            sys::wait(&ANSWERED, answered, left);
        }
    }

    pub fn is_answered(self) -> bool {
        ANSWERED.load(SeqCst) == self.0
    }

    /// For the collector, when the round is over.
    pub fn answer(self) {
        if ANSWERED.swap(self.0, SeqCst) != self.0 {
            sys::wake_all(&ANSWERED);
        }
    }
}

/// For the collector: sleeps until a ring or the limit, and returns all rings so far.
pub fn listen(limit: Duration) -> Ticket {
    sys::wait(&RUNG, ANSWERED.load(SeqCst), limit);
    Ticket(RUNG.load(SeqCst))
}

/// Whether a collector listens.
pub fn is_open() -> bool {
    IS_OPEN.load(SeqCst)
}

pub fn open() {
    IS_OPEN.store(true, SeqCst);
}

pub fn close() {
    IS_OPEN.store(false, SeqCst);
    Ticket(RUNG.load(SeqCst)).answer();
}
