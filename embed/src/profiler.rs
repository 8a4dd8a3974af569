//! Starting and stopping. The collector writes to a temporary recording, as it would for `record`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use stacktick_collector::{Runtime, StartUp};
use stacktick_profile::recording;
use stacktick_protocol::Options;
use stacktick_symbolizer::Symbolizer;
use stacktick_sys::proc::Tasks;
use stacktick_sys::symbols::Handle;
use tempfile::TempDir;

use crate::Profile;
use crate::labels::AGENT;

const FILE: &str = "profile.tick";

/// The process in which a profiler runs, or 0. The child of a `fork` has none.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// Samples the CPU time of all of the process's threads, until it is stopped or dropped.
#[derive(Debug)]
#[must_use = "sampling stops when the profiler is dropped"]
pub struct Profiler {
    folder: TempDir,
    process: u32,
}

impl Profiler {
    /// Starts to take a sample for every 10 ms of CPU time.
    ///
    /// # Errors
    /// [`ErrorKind::ResourceBusy`] if a profiler is running already, or the program runs under
    /// `stacktick record`. Others if the temporary folder cannot be written.
    pub fn start() -> io::Result<Self> {
        Self::start_with_interval(Options::default().interval)
    }

    /// As [`Self::start`], with an interval from 1 ms to an hour.
    ///
    /// # Errors
    /// Also [`ErrorKind::InvalidInput`] for any other interval.
    pub fn start_with_interval(interval: Duration) -> io::Result<Self> {
        let mut options = Options { has_hooks: false, ..Options::default() };
        let interval = format!("{}ns", interval.as_nanos());
        let invalid = |error| io::Error::new(ErrorKind::InvalidInput, error);
        options.set("interval", interval.as_ref()).map_err(invalid)?;
        let busy = |cause| Err(io::Error::new(ErrorKind::ResourceBusy, cause));
        if AGENT.is_some() || is_agent_mapped() {
            return busy("stacktick's agent is loaded; use its recording, or run without it");
        }
        let folder = TempDir::with_prefix("stacktick-").map_err(|error| {
            io::Error::new(error.kind(), format!("{error}; set TMPDIR to a writable folder"))
        })?;
        let process = std::process::id();
        if RUNNING_IN.swap(process, SeqCst) == process {
            return busy("a profiler is running already; stop it first");
        }
        options.output = folder.path().join(FILE);
        let profiler = Self { folder, process };
        // Our signal handlers outlive the profiler, so a shared library that holds them must too.
        Handle::holding(is_agent_mapped as *const () as usize);
        Runtime::start(options, StartUp::now()).map_err(io::Error::other)?;
        Ok(profiler)
    }

    /// Stops sampling, and names the frames from the program's debug information.
    ///
    /// # Errors
    /// If the samples could not be written or read back, as on a full disk.
    pub fn stop(self) -> io::Result<Profile> {
        if self.process != std::process::id() {
            return Err(io::Error::other("the profiler is the parent process's; start another"));
        }
        self.halt();
        if let Some(failure) = Runtime::current().and_then(Runtime::failure) {
            return Err(io::Error::other(failure));
        }
        let file = File::open(self.folder.path().join(FILE))?;
        drop(self);
        let mut profile = recording::read(file).map_err(io::Error::other)?;
        Symbolizer::new(Vec::new()).symbolize(&mut profile);
        Ok(Profile(profile))
    }

    fn halt(&self) {
        Runtime::current().into_iter().for_each(Runtime::stop);
        // The next collector notices new threads by their number, so the last must not be counted.
        let tids = Tasks::open().map(|tasks| tasks.list()).unwrap_or_default();
        if !tids.is_empty() && stacktick_sampler::is_own_process() {
            stacktick_sampler::threads::reconcile(&tids, &mut vec![false; tids.len()]);
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.halt();
            RUNNING_IN.store(0, SeqCst);
        } else {
            self.folder.disable_cleanup(true);
        }
    }
}

/// Under `-agentpath` the agent's symbols are not in the global scope.
fn is_agent_mapped() -> bool {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).contains("/libstacktick.so")
}
