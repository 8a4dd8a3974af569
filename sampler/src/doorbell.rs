//! How a host's thread asks the collector for a round at once, and waits for it. It is safe in a
//! signal handler, and no wait is without a limit.

use core::time::Duration;

use stacktick_sys::atomic::Ordering::{Relaxed, SeqCst};
use stacktick_sys::atomic::{AtomicBool, AtomicU32};
use stacktick_sys::{futex, time};

struct Doorbell {
    rung: AtomicU32,
    answered: AtomicU32,
    is_open: AtomicBool,
    is_dozing: AtomicBool,
}

static BELL: Doorbell = Doorbell {
    rung: AtomicU32::new(0),
    answered: AtomicU32::new(0),
    is_open: AtomicBool::new(false),
    is_dozing: AtomicBool::new(false),
};

#[derive(Clone, Copy)]
pub struct Ticket(pub u32);

pub fn ring() -> Ticket {
    let ticket = Ticket(BELL.rung.fetch_add(1, SeqCst).wrapping_add(1));
    futex::wake_all(&BELL.rung);
    ticket
}

/// Comes after a record or a note is left. It rings only if the collector may be asleep for long.
#[inline(always)]
pub fn rouse() {
    if BELL.is_dozing.load(Relaxed) && BELL.is_dozing.swap(false, SeqCst) {
        ring();
    }
}

/// For the collector. A thread may miss the change at first, so one more usual round must follow.
pub fn set_dozing(is_dozing: bool) {
    BELL.is_dozing.store(is_dozing, SeqCst);
}

impl Ticket {
    /// Whether a round that began after the ring has ended, or there is no collector.
    pub fn wait(self, limit: Duration) -> bool {
        let deadline = time::now() + limit;
        loop {
            let answered = BELL.answered.load(SeqCst);
            if answered.wrapping_sub(self.0) as i32 >= 0 || !is_open() {
                return true;
            }
            let Some(left) = deadline.checked_sub(time::now()) else { return false };
            futex::wait(&BELL.answered, answered, left);
        }
    }

    pub fn is_answered(self) -> bool {
        BELL.answered.load(SeqCst) == self.0
    }

    /// For the collector, when the round is over.
    pub fn answer(self) {
        if BELL.answered.swap(self.0, SeqCst) != self.0 {
            futex::wake_all(&BELL.answered);
        }
    }
}

/// For the collector: sleeps until a ring or the limit, and returns all rings so far.
pub fn listen(limit: Duration) -> Ticket {
    futex::wait(&BELL.rung, BELL.answered.load(SeqCst), limit);
    Ticket(BELL.rung.load(SeqCst))
}

/// Whether a collector listens.
fn is_open() -> bool {
    BELL.is_open.load(SeqCst)
}

pub fn open() {
    BELL.is_open.store(true, SeqCst);
}

pub fn close() {
    BELL.is_open.store(false, SeqCst);
    set_dozing(false);
    Ticket(BELL.rung.load(SeqCst)).answer();
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn the_round_that_answers_a_ring_has_seen_what_came_before_it() {
        static SAMPLES: AtomicU32 = AtomicU32::new(0);
        static DRAINED: AtomicU32 = AtomicU32::new(0);
        check(3, || {
            open();
            let host = || {
                SAMPLES.store(1, Relaxed);
                assert!(!ring().wait(Duration::ZERO) || DRAINED.load(Relaxed) == 1);
            };
            let round = || {
                let ticket = listen(Duration::ZERO);
                DRAINED.store(SAMPLES.load(Relaxed), Relaxed);
                ticket.answer();
            };
            race(host, move || [round(), round()]);
        });
    }
}
