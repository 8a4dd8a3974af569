//! All that depends on the C library, on the kernel's version, or on the CPU's conventions.
//!
//! The crate has no `std`. A module that allocates says so by importing [`with_std`], and any other
//! may run in a signal handler, or between `vfork` and `exec`, unless a function says otherwise.
//!
//! Internal to stacktick: any release may change it.

#![no_std]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::panic, clippy::unreachable))]

pub mod arch;
pub mod atomic;
pub mod elf;
pub mod errno;
pub mod futex;
pub mod got;
pub mod library;
pub mod limits;
pub mod loader;
pub mod mapping;
pub mod memory;
pub mod mutex;
pub mod proc;
pub mod program;
#[cfg(feature = "replay")]
pub mod replay;
pub mod signal;
pub mod spawn;
pub mod symbols;
pub mod thread;
pub mod time;
pub mod tls;

/// What a module of a `no_std` crate imports if it never runs in the handler.
pub mod with_std {
    pub extern crate std;
    pub use std::prelude::v1::{Box, String, ToOwned, ToString, Vec};
    pub use std::{format, thread_local, vec};
}
