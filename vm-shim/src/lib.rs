//! Walks the stacks of virtual machines, and names their frames.
//!
//! Each VM has a folder, with a `walk` half for the signal handler and a `resolve` half for the
//! collector. A process has at most one active VM.
//!
//! Internal to stacktick: any release may change it.

pub mod awaiters;
pub mod custom;
mod dart;
pub mod extents;
mod hotspot;
pub mod java;
mod jvmti;
pub mod probes;
pub mod skid;

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

pub use dart::is_dart;
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Location, ThreadRole};
use stacktick_sampler::{Header, RawFrame, Walker};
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

    /// The writer's ids have become meaningless.
    fn forget(&mut self);

    /// Names a frame of one of the VM's own kinds. `None` leaves it out.
    fn frame(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>>;

    /// Moves the innermost frame of a timer's sample to the instruction that was running.
    fn blame(&mut self, top: RawFrame, _skid: Skid) -> RawFrame {
        top
    }

    /// Improves on what the kernel knows of a sample's thread.
    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription);
}

type Active = (&'static dyn Vm, &'static dyn Walker);

static ACTIVE: AtomicPtr<Active> = AtomicPtr::new(ptr::null_mut());

pub fn active() -> Option<&'static dyn Vm> {
    // SAFETY: the pointer is null or was made from a static reference.
    unsafe { ACTIVE.load(SeqCst).as_ref() }.map(|active| active.0)
}

/// Looks for a VM that does not announce itself. Called as the process starts, and then in each
/// of the collector's rounds until there is one.
pub fn discover() {
    dart::discover();
}

/// Only the first call counts.
pub fn activate(vm: &'static dyn Vm) {
    static FIRST: OnceLock<Active> = OnceLock::new();
    activate_in_place_of([], FIRST.get_or_init(|| (vm, vm)));
}

/// For a VM that has several walkers. It does nothing if another VM is active.
fn activate_in_place_of(own: impl IntoIterator<Item = &'static Active>, new: &'static Active) {
    let address = |active: &Active| ptr::from_ref(active).cast_mut();
    let mut replaceable = own.into_iter().map(address).chain([ptr::null_mut()]);
    if replaceable.any(|old| ACTIVE.compare_exchange(old, address(new), SeqCst, SeqCst).is_ok()) {
        stacktick_sampler::set_walker(&new.1);
    }
}
