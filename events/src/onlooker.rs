//! What the collector reads of a VM from outside, while the VM runs on.

use std::time::Duration;

use stacktick_profile::PauseCoverage;
use stacktick_sampler::RawFrame;
use stacktick_sampler::errand::Condition;

/// Names a lock for as long as a thread waits for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockId {
    Unknown,
    /// The word that holds its owner's thread id.
    Mutex(usize),
    /// Likewise for its writer. Readers leave no trace.
    ReadWrite(usize),
    /// Only the VM's [`Onlooker`] knows what it means.
    Vm(u64),
}

/// A lock that a thread waits for.
pub struct WantedLock {
    pub id: LockId,
    /// Its class, in the VM's own spelling.
    pub class: Vec<u8>,
    /// Where it is until the next collection.
    pub address: usize,
}

/// A virtual thread that has no carrier.
pub struct Parked {
    pub vm_thread: u64,
    pub name: String,
    /// Innermost first. One that has yet to start has none.
    pub frames: Vec<RawFrame>,
    /// In the form of a [`stacktick_sampler::LabelList`].
    pub labels: Vec<u8>,
    /// In JVMTI's bits.
    pub state: u32,
    /// It waits only for a carrier.
    pub is_runnable: bool,
    /// It waits to enter a monitor, which its frames do not show.
    pub is_blocked: bool,
    /// Only one whose waits no probe sees.
    pub lock: Option<WantedLock>,
    /// How many threads it stands for.
    pub crowd: u64,
}

/// One of `count` equal parts of the virtual threads. The parts from 0 on cover them all.
#[derive(Clone, Copy)]
pub struct Share {
    /// As a fraction of 2 to the power of 32.
    pub start: u32,
    pub count: u64,
}

impl Share {
    pub const ALL: Self = Self { start: 0, count: 1 };

    /// The same fraction as `start`.
    pub fn length(self) -> u64 {
        (1 << u32::BITS) / self.count
    }

    pub fn next(self) -> Self {
        Self { start: self.start.wrapping_add(self.length() as u32), ..self }
    }
}

pub struct Survey {
    pub share: Share,
    /// Leaves out the threads that wait for no lock.
    pub is_for_locks: bool,
    /// Takes no share of a share, however much work that is.
    pub is_exhaustive: bool,
    /// It gives up after this much. To look at a thread counts 1, and to walk its stack 16 more.
    pub most_work: u64,
}

pub enum Unsurveyed {
    /// A collection moved the threads meanwhile.
    Moved,
    TooMany,
}

pub enum Holder {
    /// It has a thread of the kernel's, and holds the lock while the condition does. `vm_thread` is
    /// 0 but for a virtual thread.
    Mounted {
        tid: u32,
        vm_thread: u64,
        condition: Condition,
    },
    Parked(Parked),
    /// The lock is free, and its next holder has yet to take it.
    Nobody,
}

/// Times are of the monotonic clock.
pub struct Stop {
    pub start: Duration,
    pub length: Duration,
    /// Its first part, until the last thread stood still.
    pub reaching: Duration,
    pub cause: String,
    /// Stops are numbered in their order.
    pub number: u64,
}

/// The threads that a VM is waiting for, in order to make a stop.
pub struct Late {
    pub stop: u64,
    pub tids: Vec<u32>,
    /// It holds until they have all stopped.
    pub condition: Condition,
}

pub trait Onlooker: Send {
    /// Some of the parked threads, and the work that depended on the size of the share.
    fn parked(&mut self, survey: &Survey) -> Result<(Vec<Parked>, u64), Unsurveyed>;

    /// What the thread with this id, or the virtual one that it carries, waits for.
    fn wanted_by(&mut self, tid: u32) -> Option<WantedLock>;

    fn holder(&mut self, lock: LockId) -> Option<Holder>;
}

pub trait StopWatch: Send {
    fn coverage(&self) -> PauseCoverage;

    /// The stops that have ended since the last call. `is_last` adds one that has not.
    fn stops(&mut self, is_last: bool) -> Vec<Stop>;

    /// As of the last call of [`Self::stops`].
    fn late(&self) -> Option<Late>;
}
