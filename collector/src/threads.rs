//! Finds the threads that did not announce themselves, and names those that were sampled.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::fs::RawDir;
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Thread, ThreadRole};
use stacktick_sampler::Header;
use stacktick_sampler::threads::{self, Census};
use stacktick_vm_shim::{Resolver, ThreadDescription};

use crate::process;

/// Names change, and one unannounced thread may take another's place without changing the count.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Finder {
    tasks: Option<File>,
    next_listing: Duration,
    has_warned: [bool; 2],
}

impl Finder {
    pub fn open(&mut self) {
        self.tasks = File::open("/proc/self/task").ok();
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
        let census @ Census { living, found, .. } = threads::tend();
        self.warn(census, writer);
        let Some(tasks) = &mut self.tasks else { return true };
        // The folder has a link for each thread, and two more.
        let count = tasks.metadata().map_or(0, |folder| folder.nlink().saturating_sub(2));
        let is_due = now >= self.next_listing;
        if count != living as u64 || found > 0 && is_due {
            let tids = list(tasks);
            if !tids.is_empty() {
                threads::reconcile(&tids, &mut vec![false; tids.len()]);
            }
        }
        if is_due {
            self.next_listing = now + RECHECK;
        }
        !(is_due && process::is_only_collector_left(count))
    }
}

/// `read_dir` would call the host's `malloc`.
pub fn list(tasks: &mut File) -> Vec<u32> {
    let (mut tids, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 4096]);
    if tasks.rewind().is_ok() {
        let mut entries = RawDir::new(&*tasks, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            tids.extend(entry.file_name().to_str().ok().and_then(|name| name.parse::<u32>().ok()));
        }
    }
    tids.sort_unstable();
    tids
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
        vm: Option<&mut Box<dyn Resolver>>,
        writer: &mut StreamWriter,
    ) -> Id<Thread> {
        let (key, now) = ((sample.tid, sample.vm_thread), self.now);
        let since = match self.known.get(&key) {
            Some(known) if now <= known.until => return known.thread,
            known => known.map_or(now, |known| known.since),
        };
        let name = self.last_seen.entry(sample.tid).or_default();
        if let Some(current) = kernel_name(sample) {
            *name = current;
        }
        let (id, name, role) = (sample.tid.into(), name.clone(), ThreadRole::Application);
        let mut thread = ThreadDescription { id, name, role };
        if let Some(vm) = vm {
            vm.describe_thread(sample, &mut thread);
        }
        let thread = writer.thread(thread.id, &thread.name, thread.role);
        self.known.insert(key, Known { thread, since, until: now + (now - since).min(RECHECK) });
        thread
    }
}

fn kernel_name(sample: &Header) -> Option<String> {
    let last = || threads::last_name(sample.slot, sample.tid).map(Vec::from);
    let living = || fs::read(format!("/proc/self/task/{}/comm", sample.tid)).ok();
    let name = last().or_else(living).or_else(last)?;
    Some(String::from_utf8_lossy(&name).trim_end_matches(['\0', '\n']).to_owned())
}
