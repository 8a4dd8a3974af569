//! All that depends on the C library or on the kernel's version.
//!
//! Nothing here allocates, so any of it may run between `vfork` and `exec`.
//!
//! Internal to stacktick: any release may change it.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::panic, clippy::unreachable))]

pub mod limits;
pub mod program;
pub mod symbols;
