//! The atomics of the lock-free structures. Under `--cfg loom` a test can run those very structures
//! in every order that a weakly ordered CPU allows.

#[cfg(loom)]
mod model;

#[cfg(not(loom))]
pub use core::{cell::UnsafeCell, sync::atomic::*};

#[cfg(loom)]
pub use model::*;
