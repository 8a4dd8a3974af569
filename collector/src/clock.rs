//! Time of day and CPU time.

use std::time::{Duration, SystemTime};

use stacktick_profile::recording::Clocks;
use stacktick_protocol::Run;
use stacktick_sys::arch;
use stacktick_sys::time::{children_cpu, own_cpu, process_cpu, since_boot};

#[derive(Clone, Copy)]
struct Moment {
    ticks: u64,
    unix: Duration,
}

/// Turns the handler's ticks into Unix time. All processes of a run count from its start, so setting
/// the system's clock changes nothing.
pub struct Clock {
    unix_at_boot: Duration,
    first: Moment,
    latest: Moment,
}

impl Clock {
    pub fn new(run: Option<Run>) -> Self {
        let now = since_boot();
        // Another time namespace has another boot.
        let known = run.filter(|run| (1..=now.as_nanos() as u64).contains(&run.boot_ns));
        let unix_at_boot = match known {
            Some(run) => Duration::from_nanos(run.id.saturating_sub(run.boot_ns)),
            None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(now),
        };
        let first = Moment { ticks: arch::ticks(), unix: unix_at_boot + now };
        Self { unix_at_boot, first, latest: first }
    }

    /// The time since 1970.
    pub fn now(&self) -> Duration {
        self.unix_at_boot + since_boot()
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

    fn micros_per_tick(&self) -> f64 {
        let Self { first, latest, .. } = self;
        let span_us = latest.unix.saturating_sub(first.unix).as_micros() as f64;
        span_us / latest.ticks.wrapping_sub(first.ticks).max(1) as f64
    }

    pub fn ns_per_tick(&self) -> f64 {
        self.micros_per_tick() * 1e3
    }

    pub fn length_of(&self, ticks: u64) -> Duration {
        Duration::from_nanos((ticks as f64 * self.ns_per_tick()) as u64)
    }

    pub fn unix_us(&self, ticks: u64) -> u64 {
        /// No sample is this far from its drain, unless the CPUs' counters disagree.
        const FURTHEST_US: f64 = 5e6;
        let after = ticks.wrapping_sub(self.latest.ticks) as i64 as f64 * self.micros_per_tick();
        let after = after.clamp(-FURTHEST_US, FURTHEST_US);
        (self.latest.unix.as_micros() as u64).saturating_add_signed(after as i64)
    }
}

/// The CPU clocks as the agent begins its work in a process.
#[derive(Clone, Copy, Default)]
pub struct StartUp {
    pub(crate) process: Duration,
    thread: Duration,
}

impl StartUp {
    pub fn now() -> Self {
        let thread = own_cpu();
        Self { process: process_cpu(), thread }
    }

    /// On the same thread.
    pub(crate) fn cost(self) -> Duration {
        own_cpu().saturating_sub(self.thread)
    }
}

/// The CPU time of the host while it is sampled, and that of the collector.
#[derive(Default)]
pub struct CpuTime {
    process_at_start: Option<Duration>,
    /// What the collector's thread had used when that was last read.
    thread_clock: Duration,
    agent: Duration,
    host: Duration,
    /// On the host's threads.
    pub agent_inline: Duration,
    /// The three totals as they were last written, and as they were when this file began.
    written: [Duration; 3],
    in_earlier_files: [Duration; 3],
}

impl CpuTime {
    /// `process_clock` is that of the moment from which the time counts.
    pub fn start(&mut self, process_clock: Duration) {
        self.process_at_start = Some(process_clock);
        self.thread_clock = own_cpu();
    }

    /// On the collector's thread.
    pub fn clocks(&mut self, now: Duration, start_up: Duration) -> Clocks {
        let thread = own_cpu();
        let own = process_cpu();
        if let Some(start) = self.process_at_start {
            self.agent += thread.saturating_sub(std::mem::replace(&mut self.thread_clock, thread));
            self.host = self.host.max(own.saturating_sub(start + self.agent));
        }
        self.written = [self.host, self.agent, self.agent_inline + start_up];
        let [cpu, agent_cpu, agent_inline_cpu] =
            [0, 1, 2].map(|part| self.written[part] - self.in_earlier_files[part]);
        Clocks { now, cpu, agent_cpu, agent_inline_cpu, own, children: children_cpu() }
    }

    pub fn begin_file(&mut self) {
        self.in_earlier_files = self.written;
    }

    /// A new thread's clock starts at zero. One that has served other recordings goes on.
    pub fn change_thread(&mut self, is_new: bool) {
        if is_new {
            self.thread_clock = Duration::ZERO;
        }
    }
}
