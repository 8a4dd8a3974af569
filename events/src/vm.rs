//! What the events ask of a VM.

use stacktick_profile::recording::StreamWriter;

use crate::memory::{HeapBudget, Retainers, VmMemory};
use crate::onlooker::{Onlooker, StopWatch};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Allocations {
    /// The mean number of bytes between samples.
    pub interval: u64,
    pub follows_survivors: bool,
}

/// What has become of a sampled allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Survived,
    Freed,
}

/// The events that a warning is about, and its text.
pub type BlindSpot = (&'static [&'static str], &'static str);

/// The process may have no VM, or have it only later.
pub trait VmProbes: Sync {
    /// Says that probes may be wanted later, when only the collector's thread can ask for them.
    fn expect(&self);

    fn want_allocations(&self, allocations: Option<Allocations>);

    fn want_locks(&self, is_wanted: bool);

    /// Makes a span of each call of the methods that match, and of no others.
    fn want_traces(&self, patterns: &[String]);

    /// Which patterns have matched nothing, unless that has been asked before.
    fn take_trace_warnings(&self) -> Vec<String>;

    /// `None` until there is a VM that can be read from outside.
    fn onlooker(&self) -> Option<Box<dyn Onlooker>>;

    fn is_present(&self) -> bool;

    /// `None` until there is a VM that tells of its stops. It costs more to set up if it
    /// `needs_details`, such as each stop's cause. `from_birth` has it give the earlier stops too.
    fn stop_watch(&self, needs_details: bool, from_birth: bool) -> Option<Box<dyn StopWatch>>;

    /// By their tokens, the allocations whose samples are in the rings or drained.
    fn take_fates(&self, is_last: bool) -> Vec<(u64, Fate)>;

    /// Whether more allocations survive than it can follow.
    fn has_overflowed(&self) -> bool;

    /// `None` until there is a VM that is up, and whose areas can be told.
    fn memory(&self) -> Option<Box<dyn VmMemory>>;

    /// With a budget, the VM walks its heap if it ends first.
    fn want_retainers(&self, budget: Option<HeapBudget>);

    /// What it has found as it ended, or else if it `must_walk` what it finds now. An error says why not.
    fn take_retainers(&self, must_walk: bool) -> Option<Result<Retainers, &'static str>>;

    /// Looks again at the waits that began before the recording, whose ends no probe may see.
    fn check_earlier_waits(&self);

    /// Until when a wait with this start is known to have lasted, if it has not been seen to end.
    fn known_until(&self, start_us: u64, now_us: u64) -> u64;

    /// What an event is found to miss in this program. It may take a look at every thread.
    fn blind_spot(&self, event: &str) -> Option<BlindSpot>;

    fn write_warnings(&self, writer: &mut StreamWriter);
}
