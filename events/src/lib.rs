//! What is sampled. Each event is a folder, with its collection and its probes of native code. A VM
//! brings probes of its own through [`VmProbes`].
//!
//! Internal to stacktick: any release may change it.

#[macro_use]
mod probe;

mod alloc;
mod cpu;
mod lock;
pub mod memory;
pub mod onlooker;
mod parked;
pub mod patching;
mod pause;
mod schedule;
mod set;
mod source;
mod spans;
mod subject;
mod vm;
mod wall;

pub use alloc::chance;
pub use lock::native::FUTEX;
pub use lock::waits;
pub use onlooker::Onlooker;
pub use set::Events;
pub use source::{Round, marker_path};
pub use subject::Subject;
pub use vm::{Allocations, BlindSpot, Fate, VmProbes};
