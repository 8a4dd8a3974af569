//! What is known of a thread besides its name and its frames.

use stacktick_sampler::Header;
use stacktick_unwind::memory::{follow, read};

use super::HotSpot;
use super::fields::Field;
use super::thread::{THREAD_CLASS, Thread};
use super::walk::frames::VmThread;

static STATUS: Field = Field::new(THREAD_CLASS, "threadStatus");
static HOLDER: Field = Field::new(THREAD_CLASS, "holder");
static HELD_STATUS: Field = Field::new("java/lang/Thread$FieldHolder", "threadStatus");

impl HotSpot {
    /// It changes with each collection, and is `None` during a pause.
    pub fn heap_epoch(&self) -> Option<u32> {
        self.layout.collections().filter(|_| !self.layout.is_collecting())
    }

    /// How many methods are known to start an awaiter chain.
    pub fn boundaries(&self) -> u32 {
        self.layout.boundaries.load(std::sync::atomic::Ordering::SeqCst)
    }

    /// The `pthread_t` of the VM's thread at `address`.
    pub fn native_id(&self, address: usize) -> Option<usize> {
        let layout = &self.layout.thread;
        follow(follow(address + layout.os_thread)? + layout.pthread)
    }

    /// The `tid` and `vm_thread` that a sample of the VM's thread at `address` would have.
    pub fn identify(&'static self, address: usize) -> Option<(u32, u64)> {
        let tid = Thread(&self.layout, address).tid()?;
        Some((tid, VmThread::Platform { address, in_pause: false }.encode()))
    }

    /// The state of a sample's platform thread now, in JVMTI's bits.
    pub fn thread_state(&'static self, sample: &Header) -> Option<u32> {
        let VmThread::Platform { address, .. } = VmThread::decode(sample.vm_thread)? else {
            return None;
        };
        let thread = Some(Thread(&self.layout, address)).filter(|it| it.tid() == Some(sample.tid));
        let (heap, object) = thread?.object()?;
        let status = match self.layout.release {
            ..19 => STATUS.of(object),
            _ => HELD_STATUS.of(heap.field(object, &HOLDER).ok()??),
        };
        read(status?).filter(|_| heap.is_undisturbed())
    }
}
