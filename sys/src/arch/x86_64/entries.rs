//! Where user code has entered the kernel.

use super::{Context, Register};

/// Whether a signal's context tells that the code is back from a system call or a fault.
pub const SHOWS_ENTRIES: bool = true;
const RDI: Register = Register(7);
/// A bit for each of rcx, rdi, rsp and rip, as perf numbers them.
pub const ENTRY_REGISTERS: u64 = 1 << 2 | 1 << 5 | 1 << 7 | 1 << 8;

/// Tells one place of entry from another, given the [`ENTRY_REGISTERS`] in that order. A first
/// argument counts if it may be a descriptor, as that decides what the kernel does.
pub fn entry_key([rcx, rdi, sp, pc]: [usize; 4]) -> u64 {
    let descriptor = if rcx == pc && rdi <= u16::MAX.into() { rdi } else { 0 };
    (pc ^ sp.rotate_left(24) ^ descriptor << 48) as u64
}

impl Context {
    /// Whether the code may be back from a system call or a fault, rather than just interrupted.
    /// `syscall` leaves the pc in rcx.
    #[inline(always)]
    pub fn is_at_entry(&self) -> bool {
        self.get(Register::RCX) == self.get(Register::PC)
            || self.cpu_flags() & Self::RESUME_FLAG != 0
    }

    pub fn entry_key(&self) -> u64 {
        entry_key(
            [Register::RCX, RDI, Register::SP, Register::PC].map(|register| self.get(register)),
        )
    }
}
