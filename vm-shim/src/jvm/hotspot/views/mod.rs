//! Typed views of the VM's memory, for both halves. They make only guarded reads.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod code;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub mod cpu;
pub mod fields;
pub mod forwarding;
pub mod frames;
pub mod gc;
pub mod heap;
pub mod layout;
pub mod method;
pub mod release;
pub mod scopes;
mod stream;
pub mod thread;
