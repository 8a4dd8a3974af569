//! What each CPU does in its own way: registers, system calls, and loads that survive a fault.

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_os = "linux")))]
compile_error!("stacktick runs on Linux, on x86-64 and AArch64");

mod context;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
mod landings;
mod sleep;

pub use cpu::*;
pub use sleep::Sleep;

pub const WORD: usize = 8;
pub const CACHE_LINE: usize = 64;
/// See also [`crate::mapping::page_size`].
pub const SMALLEST_PAGE: usize = 4096;
/// What a call takes of the stack.
pub const PUSHED_BY_CALL: usize = if LINK.is_some() { 0 } else { WORD };

#[inline(always)]
pub fn prefetch_lines(start: usize, count: usize) {
    (0..count).for_each(|line| prefetch(start.wrapping_add(line * CACHE_LINE)));
}
