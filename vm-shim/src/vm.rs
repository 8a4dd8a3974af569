//! What a VM does for the profiler, and which one the process has.

use std::sync::OnceLock;

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Location, ThreadRole};
use stacktick_sampler::{Header, RawFrame, Walker};
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;
use stacktick_unwind::modules::Module;

pub trait Vm: Walker {
    fn resolver(&'static self) -> Box<dyn Resolver>;
}

pub struct ThreadDescription {
    pub id: u64,
    pub name: String,
    pub role: ThreadRole,
}

/// A VM's half of the collector.
pub trait Resolver: Send {
    /// The VM and how its stacks are walked, for people to read.
    fn runtime(&self) -> String;

    /// Whether a native module is the VM itself.
    fn owns(&self, module: &Module) -> bool;

    /// Comes before each batch of samples. The VM may have freed code since the last.
    fn begin_drain(&mut self, writer: &mut StreamWriter);

    /// Raw frames keep their meaning among samples of one epoch, and otherwise only within a batch.
    fn epoch(&self, _sample: &Header) -> Option<u64> {
        None
    }

    /// The writer's ids have become meaningless.
    fn forget(&mut self);

    /// Names a frame of one of the VM's own kinds. `None` leaves it out.
    fn frame(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>>;

    /// The name of a probe's class, and the frames of the program's that led to the probe.
    fn class<'a>(&self, spelling: &[u8], callers: &'a [RawFrame]) -> (String, &'a [RawFrame]) {
        (String::from_utf8_lossy(spelling).into_owned(), callers)
    }

    /// Whether a stack that has no marker is known to end before its root.
    fn lacks_root(&mut self, _frames: &[RawFrame], _tid: u32, _: &mut StreamWriter) -> bool {
        false
    }

    /// Moves the innermost frame of a timer's sample to the instruction that was running.
    fn blame(&mut self, top: RawFrame, _skid: Skid) -> RawFrame {
        top
    }

    /// Takes each sample's innermost frame, so that hot JIT code can be copied to the recording.
    fn keep_code(&mut self, _top: RawFrame, _sample: &Header, _: &mut StreamWriter) {}

    /// Improves on what the kernel knows of a sample's thread. It is first tried without a name.
    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription);
}

static ACTIVE: OnceLock<(&dyn Vm, &dyn Walker)> = OnceLock::new();

pub fn active() -> Option<&'static dyn Vm> {
    ACTIVE.get().map(|active| active.0)
}

/// Only the first VM counts. Returns whether this is the one.
pub fn activate(vm: &'static dyn Vm) -> bool {
    let (first, walker) = ACTIVE.get_or_init(|| (vm, vm));
    stacktick_sampler::set_walker(walker);
    std::ptr::addr_eq(*first, vm)
}
