//! Where user code has entered the kernel.

use super::Context;

/// Whether a signal's context tells that the code is back from a system call or a fault. Nothing
/// marks a fault here, so the rest of this file is never asked.
pub const SHOWS_ENTRIES: bool = false;
pub const ENTRY_REGISTERS: u64 = 0;

pub fn entry_key(_registers: [usize; 4]) -> u64 {
    0
}

impl Context {
    #[inline(always)]
    pub fn is_at_entry(&self) -> bool {
        false
    }

    pub fn entry_key(&self) -> u64 {
        0
    }
}
