//! Notices that a program has virtual threads, most of whose waits go unseen.

use std::time::Duration;

use stacktick_sampler::threads::OtherThread;
use stacktick_vm_shim::java;

use super::ending::{self, Ending};
use crate::tasks;

const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct VirtualThreads {
    are_seen: bool,
    next_check: Duration,
}

impl VirtualThreads {
    /// True at most once.
    pub fn are_newly_seen(&mut self, now: Duration) -> bool {
        let is_due = now >= self.next_check || ending::expected() != Ending::None;
        if self.are_seen || !is_due || java::is_absent() {
            return false;
        }
        self.next_check = now + RECHECK;
        self.are_seen = tasks::list().into_iter().map(OtherThread::new).any(java::is_carrier);
        self.are_seen
    }
}
