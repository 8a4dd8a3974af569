//! The collector's thread, which keeps out of the host's way: it takes none of its signals, shares
//! none of its descriptors, and does not keep it alive.

use std::io;
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use stacktick_protocol::messages::THREAD_NAME;
use stacktick_sampler::{self as sampler, doorbell};
use stacktick_sys::{spawn, thread};

use crate::process::report_escape;
use crate::recorder::Next;
use crate::remote::{self, Service};
use crate::shared::{Shared, State};

const STACK_SIZE: usize = 512 << 10;

pub struct CollectorThread {
    thread: spawn::Thread,
    /// Where the thread leaves its service, if another may go on with it.
    heirloom: Receiver<Box<Service>>,
}

impl CollectorThread {
    pub fn spawn(shared: &'static Shared, service: Box<Service>) -> io::Result<Self> {
        let (leave, heirloom) = crossbeam_channel::bounded(1);
        let handed = service.handed.as_ref().map(AsRawFd::as_raw_fd);
        shared.tid.store(0, SeqCst);
        shared.must_stop.store(false, SeqCst);
        shared.enter(if service.is_recording() { State::Recording } else { State::Idle });
        let work = move || _ = run(shared, service).map(|service| leave.send(service));
        let thread = spawn::start(THREAD_NAME, Some(STACK_SIZE), work).inspect_err(|error| {
            shared.enter(State::Ended);
            let cure = "a limit on memory or processes, or a new PID namespace, may forbid it";
            report_absence(shared, &format!("stacktick's thread could not start: {error}; {cure}"));
        })?;
        spawn::count_threads(-1);
        // While the thread changes its id, it would miss a signal that the C library sends to all.
        let must_wait = handed.is_some() || spawn::may_change_id();
        while must_wait && shared.tid.load(SeqCst) == 0 {
            std::thread::sleep(Duration::from_micros(20));
        }
        // SAFETY: its owner is now in a table of its own, or has forgotten it.
        handed.into_iter().for_each(|descriptor| unsafe { spawn::close_original(descriptor) });
        Ok(Self { thread, heirloom })
    }

    /// Returns once the kernel has forgotten the thread.
    pub fn stop(self, shared: &Shared) -> Option<Box<Service>> {
        shared.must_stop.store(true, SeqCst);
        doorbell::ring();
        if shared.state() == State::Idle {
            remote::wake(shared);
        }
        self.thread.join();
        let deadline = Instant::now() + Duration::from_secs(1);
        while thread::exists(shared.tid.load(SeqCst)) && Instant::now() < deadline {
            std::thread::yield_now();
        }
        self.heirloom.try_recv().ok()
    }
}

/// Says in the recording what no collector can.
fn report_absence(shared: &Shared, cause: &str) {
    shared.own_output().inspect(|output| report_escape(output, cause));
}

fn run(shared: &Shared, mut service: Box<Service>) -> Option<Box<Service>> {
    let handed = service.handed.as_ref().map(AsRawFd::as_raw_fd);
    // SAFETY: this thread has opened nothing yet, and a service comes with no other descriptor.
    let left = unsafe { spawn::leave_descriptor_table(handed) };
    shared.tid.store(thread::id(), SeqCst);
    sampler::threads::exclude_current();
    let serve = || match left {
        Ok(()) => service.run(),
        Err(error) => {
            std::mem::forget(service.handed.take());
            let cause = format!(
                "its thread cannot have descriptors of its own ({error}); allow close_range or unshare"
            );
            report_absence(shared, &cause);
            Next::Finish
        }
    };
    let next = panic::catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|cause| {
        let text =
            cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        service.report_bug(text.unwrap_or_default());
        Next::Finish
    });
    service.close_files();
    shared.enter(if next == Next::Round { State::Suspended } else { State::Ended });
    if next == Next::Vanish {
        // SAFETY: this is the process's last thread. The C library would run the host's exit handlers.
        unsafe { thread::vanish() };
    }
    spawn::count_threads(1);
    (next == Next::Round).then_some(service)
}
