//! Time of day and CPU time.

use std::time::{Duration, SystemTime};

use stacktick_unwind::arch;

pub fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[derive(Clone, Copy)]
struct Moment {
    ticks: u64,
    unix: Duration,
}

/// Turns the handler's ticks into Unix time, which never jumps once the clock is made.
pub struct Clock {
    unix_at_boot: Duration,
    first: Moment,
    latest: Moment,
}

impl Clock {
    pub fn new() -> Self {
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let first = Moment { ticks: arch::ticks(), unix };
        Self { unix_at_boot: unix.saturating_sub(read(libc::CLOCK_BOOTTIME)), first, latest: first }
    }

    /// The time since 1970.
    pub fn now(&self) -> Duration {
        self.unix_at_boot + read(libc::CLOCK_BOOTTIME)
    }

    pub fn calibrate(&mut self) -> Duration {
        /// The rate is measured afresh this often, as a suspended machine may stop the counter.
        const SPAN: Duration = Duration::from_secs(10);
        if self.latest.unix.saturating_sub(self.first.unix) > SPAN {
            self.first = self.latest;
        }
        self.latest = Moment { ticks: arch::ticks(), unix: self.now() };
        self.latest.unix
    }

    pub fn unix_us(&self, ticks: u64) -> u64 {
        /// No sample is this far from its drain, unless the CPUs' counters disagree.
        const FURTHEST_US: f64 = 5e6;
        let Self { first, latest, .. } = self;
        let span_us = latest.unix.saturating_sub(first.unix).as_micros() as f64;
        let rate = span_us / latest.ticks.wrapping_sub(first.ticks).max(1) as f64;
        let after = (ticks.wrapping_sub(latest.ticks) as i64 as f64 * rate)
            .clamp(-FURTHEST_US, FURTHEST_US);
        (latest.unix.as_micros() as u64).saturating_add_signed(after as i64)
    }
}

/// The CPU time of the host while it is sampled, and that of the collector.
#[derive(Default)]
pub struct CpuTime {
    process_at_start: Option<Duration>,
    agent_at_start: Duration,
    earlier_threads: Duration,
    /// What the thread had used before, as on earlier recordings.
    thread_at_start: Duration,
    pub agent: Duration,
    pub host: Duration,
}

impl CpuTime {
    pub fn start(&mut self) {
        self.process_at_start = Some(read(libc::CLOCK_PROCESS_CPUTIME_ID));
        self.agent_at_start = self.agent;
    }

    /// On the collector's thread.
    pub fn update(&mut self) {
        self.agent =
            self.earlier_threads + read(libc::CLOCK_THREAD_CPUTIME_ID) - self.thread_at_start;
        if let Some(start) = self.process_at_start {
            let ours = self.agent - self.agent_at_start;
            self.host =
                self.host.max(read(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(start + ours));
        }
    }

    pub fn change_thread(&mut self) {
        self.earlier_threads = self.agent;
        self.thread_at_start = read(libc::CLOCK_THREAD_CPUTIME_ID);
    }
}
