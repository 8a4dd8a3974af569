//! What is known of a thread besides its name and its frames.

use stacktick_sampler::Header;
use stacktick_unwind::memory::read;

use super::HotSpot;
use super::fields::Field;
use super::heap::Heap;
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

    fn platform_thread(&'static self, sample: &Header) -> Option<Thread> {
        let VmThread::Platform { address, .. } = VmThread::decode(sample.vm_thread)? else {
            return None;
        };
        Some(Thread(&self.layout, address)).filter(|it| it.tid() == Some(sample.tid))
    }

    /// ZGC mends a pointer only when it is used, and nobody uses those of a thread that waits.
    pub fn may_have_stale_pointers(&'static self, sample: &Header) -> bool {
        self.layout.uses_z() && self.platform_thread(sample).and_then(Thread::object).is_some()
    }

    /// The `tid` and `vm_thread` that a sample of the VM's thread at `address` would have.
    pub fn identify(&'static self, address: usize) -> Option<(u32, u64)> {
        let tid = Thread(&self.layout, address).tid()?;
        Some((tid, VmThread::Platform { address, in_pause: false }.encode()))
    }

    /// The state of a sample's platform thread now, in JVMTI's bits.
    pub fn thread_state(&'static self, sample: &Header) -> Option<u32> {
        // An old copy would hold an old state.
        let heap = Heap::open(&self.layout)?;
        let object = self.platform_thread(sample)?.object_in(&heap).ok()??;
        object.class()?.ancestor(THREAD_CLASS)?;
        let status = match self.layout.release {
            ..19 => STATUS.of(object),
            _ => HELD_STATUS.of(heap.field(object, &HOLDER).ok()??),
        };
        read(status?).filter(|_| heap.is_undisturbed())
    }
}
