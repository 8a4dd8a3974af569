//! How many intervals an expiry stands for.
//!
//! The kernel checks CPU timers only at its tick, so a thread that lives for a millisecond would
//! hardly ever reach its first expiry. A young thread's timer therefore fires at every tick that
//! finds it running. Each such tick stands, without bias, for one tick's length of CPU time. That
//! time goes into a pool which all young threads share, and whoever fills an interval takes the
//! sample.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stacktick_sys::time;

use crate::slot::{Slot, Tag};

/// A young timer's period: far below any tick, so that its overruns measure CPU time.
pub const YOUNG_PERIOD_NS: u64 = 1000;
/// So long a gap between two ticks is a long system call or a blocked signal rather than chance.
const TICKS_BEYOND_CHANCE: u64 = 6;

struct Pool {
    interval_ns: AtomicU64,
    tick_ns: AtomicU64,
    filled_ns: AtomicU64,
}

static POOL: Pool = Pool {
    interval_ns: AtomicU64::new(0),
    tick_ns: AtomicU64::new(0),
    filled_ns: AtomicU64::new(0),
};

pub fn start(interval_ns: u64) {
    POOL.tick_ns.store(time::tick().as_nanos() as u64, Relaxed);
    POOL.interval_ns.store(interval_ns, Relaxed);
    // A random start gives a process that is shorter than the interval its fair chance.
    POOL.filled_ns.store(time::random_below(interval_ns), Relaxed);
}

#[inline(always)]
pub fn of_expiry(tag: Tag, slot: &Slot, overruns: u32) -> u64 {
    let expiries = u64::from(overruns) + 1;
    if !tag.is_young() {
        return expiries;
    }
    slot.young_ticks.fetch_add(1, Relaxed);
    let (tick, measured) = (POOL.tick_ns.load(Relaxed), expiries * YOUNG_PERIOD_NS);
    let time = if measured > TICKS_BEYOND_CHANCE * tick { measured } else { tick };
    let before = POOL.filled_ns.fetch_add(time, Relaxed);
    let intervals = |pool: u64| pool.checked_div(POOL.interval_ns.load(Relaxed)).unwrap_or(0);
    intervals(before.wrapping_add(time)).saturating_sub(intervals(before))
}
