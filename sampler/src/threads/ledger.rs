//! Makes the weight of short threads add up to the CPU time that they really used.
//!
//! Ticks alone would do on an idle machine. On a busy one the scheduler switches at ticks, so short
//! threads run between two, and most are missed. So each is measured as it ends, and the difference
//! goes to later threads with the same start routine.

use core::time::Duration;

use crate::sys;

const ACCOUNTS: usize = 256;
/// Up to here a thread's timer is young, and each of its expiries is worth one tick.
const MOST_TICKS: i64 = 5;

/// For each account, the nanoseconds that were used and not sampled, or the reverse.
pub struct Ledger([i64; ACCOUNTS]);

/// What a new thread takes over from its account.
#[derive(Clone, Copy, Default)]
pub struct Advance {
    account: u8,
    /// To add to its first sample.
    pub intervals: u64,
    /// To leave unsampled at its start.
    pub delay: Duration,
}

fn nanoseconds(time: Duration) -> i64 {
    time.as_nanos() as i64
}

impl Ledger {
    pub const EMPTY: Self = Self([0; ACCOUNTS]);

    pub fn open(&mut self, routine: usize, interval: Duration) -> Option<Advance> {
        let account = ((routine as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        let (owed, interval) = (self.0.get_mut(usize::from(account))?, nanoseconds(interval));
        let intervals = (*owed).max(0).checked_div(interval)?;
        let delay = (-*owed).clamp(0, nanoseconds(sys::tick()));
        *owed += delay - intervals * interval;
        let (intervals, delay) = (intervals as u64, Duration::from_nanos(delay as u64));
        Some(Advance { account, intervals, delay })
    }

    /// For the calling thread, which `ticks` found running, and which has `unspent` intervals left.
    pub fn close(&mut self, advance: Advance, ticks: u32, unspent: u64, interval: Duration) {
        let Some(owed) = self.0.get_mut(usize::from(advance.account)) else { return };
        let [used, tick] =
            [sys::read_clock(libc::CLOCK_THREAD_CPUTIME_ID), sys::tick()].map(nanoseconds);
        if used <= MOST_TICKS * tick {
            *owed += used - i64::from(ticks) * tick - nanoseconds(advance.delay);
        }
        *owed += unspent as i64 * nanoseconds(interval);
    }
}
