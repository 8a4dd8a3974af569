//! What interrupts running threads, for CPU and wall-clock time alike. Every thread has a POSIX
//! timer. Where that is too coarse, a thread that proves busy gets perf's cpu-clock as well.

use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::Module;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_protocol::Options;
use stacktick_sampler::threads::{self, Sampled};
use stacktick_sampler::{Header, PerfClock};
use stacktick_sys::arch;
use stacktick_sys::thread::is_filtered;
use stacktick_sys::time::tick;

use super::kernel::KernelStacks;
use super::perf::{KernelClock, UserClock};

const MOST_PERF_THREADS: usize = 256;
/// A thread without a sample for so long gives its place to another.
const IDLE: Duration = Duration::from_secs(2);

struct PerfThread {
    tid: u32,
    _user: UserClock,
    kernel: Option<KernelStacks>,
    last_sample: Duration,
}

pub struct Timers {
    interval: Duration,
    wants_perf: bool,
    /// By slot.
    fine: FxHashMap<u16, PerfThread>,
    /// Threads that were sampled in this round, and have no perf clock.
    coarse: FxHashMap<u16, u32>,
    kernel: Option<Module>,
}

impl Timers {
    pub fn new(options: &Options) -> Self {
        let (fine, coarse) = Default::default();
        Self { interval: options.timer_interval(), wants_perf: false, fine, coarse, kernel: None }
    }

    pub fn start(&mut self) {
        // That clock leaves the time in the kernel to the timer, which must be able to tell it.
        self.wants_perf = self.interval < tick() && arch::SHOWS_ENTRIES;
        threads::set_interval(Some(self.interval));
    }

    pub fn stop(&mut self) {
        self.wants_perf = false;
        self.close_files();
        threads::set_interval(None);
    }

    pub fn close_files(&mut self) {
        self.fine.clear();
    }

    pub fn begin_round(&mut self) {
        if PerfClock::signal().is_none() {
            self.wants_perf = false;
            self.close_files();
        }
        self.fine.values_mut().flat_map(|thread| &mut thread.kernel).for_each(KernelStacks::fetch);
    }

    /// Gives the samples with kernel frames that are to take this one's place, if any.
    pub fn take(
        &mut self,
        header: &Header,
        sample: WrittenSample,
        writer: &mut StreamWriter,
    ) -> Vec<WrittenSample> {
        let Some(thread) = self.fine.get_mut(&header.slot).filter(|t| t.tid == header.tid) else {
            self.coarse.extend(self.wants_perf.then_some((header.slot, header.tid)));
            return Vec::new();
        };
        thread.last_sample = Duration::from_micros(sample.unix_us);
        match thread.kernel.as_mut().filter(|_| header.token != 0) {
            Some(stacks) => {
                let kernel = self.kernel.get_or_insert_with(Module::of_running_kernel);
                stacks.split(header.token, sample, kernel, writer)
            }
            None => Vec::new(),
        }
    }

    pub fn end_round(&mut self, now: Duration) {
        self.fine.retain(|_, thread| now < thread.last_sample + IDLE);
        for (slot, tid) in std::mem::take(&mut self.coarse) {
            self.fine.remove(&slot);
            self.wants_perf = self.wants_perf && !is_filtered();
            if self.wants_perf && self.fine.len() < MOST_PERF_THREADS {
                let refusal =
                    self.refine(Sampled { slot, tid }, now).err().and_then(|e| e.raw_os_error());
                self.wants_perf = matches!(refusal, None | Some(libc::ESRCH | libc::EMFILE));
            }
        }
    }

    fn refine(&mut self, thread: Sampled, now: Duration) -> io::Result<()> {
        let user = UserClock::open(thread, self.interval)?;
        let kernel = KernelClock::open(thread.tid, self.interval).ok().map(KernelStacks::new);
        let fine = PerfThread { tid: thread.tid, _user: user, kernel, last_sample: now };
        self.fine.insert(thread.slot, fine);
        Ok(())
    }
}
