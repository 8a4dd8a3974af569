//! Finds the threads that did not announce themselves, and names those that were sampled.

use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Thread, ThreadRole};
use stacktick_sampler::Header;
use stacktick_sampler::threads::{self, Census};
use stacktick_sys::proc::{self, Tasks};
use stacktick_vm_shim::{Resolver, ThreadDescription};

/// Names change, and one unannounced thread may take another's place without changing the count.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Finder {
    tasks: Option<Tasks>,
    next_listing: Option<Duration>,
    has_warned: [bool; 2],
}

impl Finder {
    pub fn open(&mut self) {
        self.tasks = Tasks::open();
    }

    pub fn close(&mut self) {
        self.tasks = None;
    }

    fn warn(&mut self, census: Census, writer: &mut StreamWriter) {
        let no_timer = (census.unsampled > 0 || census.error != 0).then(|| {
            let cause = io::Error::from_raw_os_error(census.error);
            format!("some threads were not sampled, as they could get no timer: {cause}; raise `ulimit -i`")
        });
        let no_signal = census.contested_signal.map(|signal| {
            format!("sampling stopped early, as the program waits for signal {signal} too; try --signal {signal}")
        });
        for (warning, has_warned) in [no_timer, no_signal].iter().zip(&mut self.has_warned) {
            if let Some(warning) = warning.as_ref().filter(|_| !*has_warned) {
                writer.warning(warning);
                *has_warned = true;
            }
        }
    }

    /// Returns false if no thread of the host is left.
    pub fn tend(&mut self, now: Duration, writer: &mut StreamWriter) -> bool {
        let census @ Census { living, found, .. } = stacktick_sampler::tend();
        self.warn(census, writer);
        let Some(tasks) = &self.tasks else { return true };
        let is_due = now >= *self.next_listing.get_or_insert(now + RECHECK);
        if tasks.count() != living as u64 || found > 0 && is_due {
            let tids = tasks.list();
            if !tids.is_empty() {
                threads::reconcile(&tids, &mut vec![false; tids.len()]);
            }
        }
        if is_due {
            self.next_listing = Some(now + RECHECK);
        }
        !(is_due && tasks.is_caller_alone())
    }
}

/// A thread is mostly named soon after its start, so a young name is trusted only briefly.
struct Known {
    thread: Id<Thread>,
    since: Duration,
    until: Duration,
}

#[derive(Default)]
pub struct Names {
    known: FxHashMap<(u32, u64), Known>,
    /// For a thread that ends unannounced.
    last_seen: FxHashMap<u32, String>,
    now: Duration,
    next_sweep: Duration,
}

impl Names {
    pub fn begin_drain(&mut self, now: Duration) {
        self.now = now;
        if now >= self.next_sweep {
            self.next_sweep = now + RECHECK;
            self.known.retain(|_, known| now < known.until + RECHECK);
            if self.last_seen.len() > threads::MAX_THREADS / 8 {
                self.last_seen.clear();
            }
        }
    }

    pub fn forget(&mut self) {
        self.known.clear();
    }

    pub fn of(
        &mut self,
        sample: &Header,
        mut vm: Option<&mut Box<dyn Resolver>>,
        writer: &mut StreamWriter,
    ) -> Id<Thread> {
        let (key, now) = ((sample.tid, sample.vm_thread), self.now);
        let since = match self.known.get(&key) {
            Some(known) if now <= known.until => return known.thread,
            known => known.map_or(now, |known| known.since),
        };
        let mut describe = |name| {
            let role = ThreadRole::Application;
            let mut thread = ThreadDescription { id: sample.tid.into(), name, role };
            vm.iter_mut().for_each(|vm| vm.describe_thread(sample, &mut thread));
            thread
        };
        // The kernel's name costs a file, and the VM mostly has a better one.
        let mut thread = describe(String::new());
        if thread.name.is_empty() {
            let name = self.last_seen.entry(sample.tid).or_default();
            if let Some(current) = (sample.tid != 0).then(|| kernel_name(sample)).flatten() {
                *name = current;
            }
            thread = describe(name.clone());
        }
        let thread = writer.thread(thread.id, &thread.name, thread.role);
        self.known.insert(key, Known { thread, since, until: now + (now - since).min(RECHECK) });
        thread
    }
}

fn kernel_name(sample: &Header) -> Option<String> {
    let text = |name: [u8; 16]| String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned();
    let last = || threads::last_name(sample.slot, sample.tid).map(text);
    last().or_else(|| proc::thread_name(sample.tid)).or_else(last)
}
