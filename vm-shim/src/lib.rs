//! Walks the stacks of virtual machines, and names their frames.
//!
//! Each VM has a folder, with a `walk` half for the signal handler and a `resolve` half for the
//! collector. A process has at most one active VM.
//!
//! The crate has no `std`. Only a module that never runs in the handler imports `with_std`.
//!
//! Internal to stacktick: any release may change it.

#![no_std]

pub mod awaiters;
pub mod custom;
#[cfg_attr(target_arch = "aarch64", path = "dart/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "dart/mod.rs")]
mod dart;
pub mod extents;
pub mod jvm;
pub mod skid;
mod vm;

use stacktick_events::memory::{HeapBudget, Retainers, VmMemory};
use stacktick_events::onlooker::{Onlooker, StopWatch};
use stacktick_events::{Allocations, BlindSpot, Fate, VmProbes};
use stacktick_profile::recording::StreamWriter;
use stacktick_sys::with_std::*;
pub use vm::{Resolver, ThreadDescription, Vm, active};

/// Looks for a VM that does not announce itself. For start-up, as it takes the loader's lock.
pub fn discover() {
    dart::discover();
}

/// The probes of whichever VM the process has. So far only a JVM has any.
pub struct Probes;

impl VmProbes for Probes {
    fn expect(&self) {
        jvm::probes::expect();
    }

    fn want_allocations(&self, allocations: Option<Allocations>) {
        jvm::probes::want_allocations(allocations);
    }

    fn want_locks(&self, is_wanted: bool) {
        jvm::probes::want_locks(is_wanted);
    }

    fn want_traces(&self, patterns: &[String]) {
        jvm::probes::want_traces(patterns);
    }

    fn take_trace_warnings(&self) -> Vec<String> {
        jvm::probes::traces::take_warnings()
    }

    fn onlooker(&self) -> Option<Box<dyn Onlooker>> {
        jvm::onlooker()
    }

    fn is_present(&self) -> bool {
        !jvm::is_absent()
    }

    fn stop_watch(&self, needs_details: bool, from_birth: bool) -> Option<Box<dyn StopWatch>> {
        jvm::stop_watch(needs_details, from_birth)
    }

    fn take_fates(&self, is_last: bool) -> Vec<(u64, Fate)> {
        jvm::probes::survivors::take_fates(is_last)
    }

    fn has_overflowed(&self) -> bool {
        jvm::probes::survivors::has_overflowed()
    }

    fn memory(&self) -> Option<Box<dyn VmMemory>> {
        jvm::memory()
    }

    fn want_retainers(&self, budget: Option<HeapBudget>) {
        jvm::probes::retainers::want(budget);
    }

    fn take_retainers(&self, must_walk: bool) -> Option<Result<Retainers, &'static str>> {
        jvm::probes::retainers::take(must_walk)
    }

    fn check_earlier_waits(&self) {
        jvm::probes::earlier::check();
    }

    fn known_until(&self, start_us: u64, now_us: u64) -> u64 {
        jvm::probes::earlier::known_until(start_us, now_us)
    }

    fn blind_spot(&self, event: &str) -> Option<BlindSpot> {
        dart::blind_spot(event).or_else(|| jvm::blind_spot(event))
    }

    fn write_warnings(&self, writer: &mut StreamWriter) {
        jvm::write_warnings(writer);
    }
}
