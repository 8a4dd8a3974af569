//! Events that a thread reports of itself, from ordinary code: allocations and waits for locks.
//!
//! `java` has the probes of a JVM, and the agent has those of native code. The rest serves both.

pub mod chance;
mod frames;
pub mod java;
pub mod waits;

pub use frames::{ProbeFrames, Subject};
pub(crate) use java::{on_death, on_ready};
