//! Events other than CPU time, and intervals below the kernel's tick.

#[path = "../common/mod.rs"]
mod common;
mod java_allocations;
mod locks;
mod memory;
mod native_allocations;
mod perf_clock;
mod probed;
mod probed_hosts;
#[path = "../hosts/programs.rs"]
mod programs;
mod retainers;
mod unseen;
mod wall;
