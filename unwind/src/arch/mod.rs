//! What the unwinder knows of each CPU's instructions. The folders are twins.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;

pub(crate) use cpu::calls::{START_SIZE, direct_target, is_signal_return, receiver_of_result};
pub use cpu::calls::{call_target, callee, follows_call};
pub(crate) use cpu::decode::is_padding;
pub use cpu::decode::{decode, decoder_address};
pub(crate) use cpu::lengths::plain_length;
pub use cpu::skid::Skid;
pub(crate) use cpu::{go, moves, shapes};
pub use stacktick_sys::arch::*;
