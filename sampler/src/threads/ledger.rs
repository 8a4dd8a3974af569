//! Makes the weight of short threads add up to the CPU time that they really used.
//!
//! Ticks alone would do on an idle machine. On a busy one the scheduler switches at ticks, so short
//! threads run between two, and most are missed. So each is measured as it ends, and the difference
//! goes to later threads with the same start routine.

use core::time::Duration;

use stacktick_sys::time;

const ACCOUNTS: usize = 256;
/// Up to here a thread's timer is young, and each of its expiries is worth one tick.
const MOST_TICKS: i64 = 5;

pub struct Ledger([Account; ACCOUNTS]);

#[derive(Clone, Copy)]
struct Account {
    /// Nanoseconds that were used and not sampled, or the reverse.
    owed: i64,
    /// How many threads in a row were not short.
    long_lives: u8,
}

/// What a new thread takes over from its account.
#[derive(Clone, Copy, Default)]
pub struct Advance {
    account: u8,
    /// To add to its first sample.
    pub intervals: u64,
    /// To leave unsampled at its start.
    pub delay: Duration,
    /// It is better off with an ordinary timer, which is exact but for the thread's last moments.
    pub will_last: bool,
}

fn nanoseconds(time: Duration) -> i64 {
    time.as_nanos() as i64
}

impl Ledger {
    pub const EMPTY: Self = Self([Account { owed: 0, long_lives: 0 }; ACCOUNTS]);

    pub fn open(&mut self, routine: usize, interval: Duration) -> Option<Advance> {
        let account = ((routine as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        let Account { owed, long_lives } = self.0.get_mut(usize::from(account))?;
        if *long_lives >= 2 {
            return Some(Advance { account, will_last: true, ..Advance::default() });
        }
        let interval = nanoseconds(interval);
        let intervals = (*owed).max(0).checked_div(interval)?;
        let delay = (-*owed).clamp(0, nanoseconds(time::tick()));
        *owed += delay - intervals * interval;
        let (intervals, delay) = (intervals as u64, Duration::from_nanos(delay as u64));
        Some(Advance { account, intervals, delay, will_last: false })
    }

    /// For the calling thread, which `ticks` found running, and which has `unspent` intervals left.
    pub fn close(&mut self, advance: Advance, ticks: u32, unspent: u64, interval: Duration) {
        let Some(Account { owed, long_lives }) = self.0.get_mut(usize::from(advance.account))
        else {
            return;
        };
        let [used, tick] = [time::own_cpu(), time::tick()].map(nanoseconds);
        let was_short = used <= MOST_TICKS * tick;
        *long_lives = if was_short { 0 } else { long_lives.saturating_add(1) };
        if was_short && !advance.will_last {
            *owed += used - i64::from(ticks) * tick - nanoseconds(advance.delay);
        }
        *owed += unspent as i64 * nanoseconds(interval);
    }
}
