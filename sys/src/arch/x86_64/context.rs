//! The registers that the kernel saves for a signal handler.

use core::mem::offset_of;

use libc::ucontext_t;

use super::guarded;
use crate::arch::WORD;

/// Numbered as instructions encode them, and then the pc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const SP: Self = Self(4);
    pub const FP: Self = Self(5);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
    pub const PC: Self = Self(16);
    pub const RESULT: Self = Self::RAX;
    /// The one other register that a step out of a frame may need: code that realigns its stack
    /// addresses its frame from it, when not from the frame pointer.
    pub const AUXILIARY: Self = Self::RBX;
    /// With the stack pointer.
    pub const COUNT: usize = 16;
    /// A bit for each of rbx, rsp, rbp and r12 to r15.
    pub const KEPT_BY_CALLS: u32 = 0xf038;

    #[inline]
    pub fn from_dwarf(number: usize) -> Option<Self> {
        [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15, 16].get(number).copied().map(Self)
    }

    #[inline(always)]
    fn index_in_context(self) -> usize {
        const INDEXES: [u8; 17] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7, 16];
        INDEXES.get(usize::from(self.0)).map_or(0, |&index| index.into())
    }
}

/// The kernel's `ucontext`, which ends sooner than the C library's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Context {
    flags: usize,
    link: usize,
    pub(in crate::arch) stack: libc::stack_t,
    registers: [usize; 32],
    pub(in crate::arch) blocked: u64,
}

const _: () = assert!(offset_of!(Context, registers) == offset_of!(ucontext_t, uc_mcontext));
const _: () = assert!(offset_of!(Context, blocked) == offset_of!(ucontext_t, uc_sigmask));

impl Context {
    /// A fault sets it, as an unfinished `rep` does.
    pub const RESUME_FLAG: usize = 1 << 16;

    /// One that no signal made, whose other registers are zero.
    pub fn of_frame(pc: usize, sp: usize, fp: usize) -> Self {
        // SAFETY: it holds only numbers and a pointer that may be null.
        let mut context: Self = unsafe { core::mem::zeroed() };
        // A return address of 0, from a register that is not known, would pass for the root.
        context.registers.iter_mut().take(16).for_each(|register| *register = 1);
        for (register, value) in [(Register::PC, pc), (Register::SP, sp), (Register::FP, fp)] {
            context.set(register, value);
        }
        context
    }

    /// Where the context at `address` keeps a register.
    #[inline]
    pub fn slot(address: usize, register: Register) -> usize {
        address.wrapping_add(offset_of!(Self, registers) + register.index_in_context() * WORD)
    }

    pub fn flags_slot(address: usize) -> usize {
        address.wrapping_add(offset_of!(Self, registers) + libc::REG_EFL as usize * WORD)
    }

    /// Where the low word of a vector register is saved, for the 16 that every CPU has.
    pub fn vector_slot(context: usize, number: u8) -> Option<usize> {
        let pointer = offset_of!(ucontext_t, uc_mcontext.fpregs);
        let first = guarded::load_64(context + pointer).filter(|&at| at != 0)? as usize
            + offset_of!(libc::_libc_fpstate, _xmm);
        (number < 16).then_some(first + usize::from(number) * 16)
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> usize {
        self.registers.get(register.index_in_context()).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn cpu_flags(&self) -> usize {
        self.registers.get(libc::REG_EFL as usize).copied().unwrap_or(0)
    }

    pub fn set(&mut self, register: Register, value: usize) {
        if let Some(slot) = self.registers.get_mut(register.index_in_context()) {
            *slot = value;
        }
    }

    /// If the interrupted code is a handler that the kernel has only just set up, the address of
    /// that handler's own context.
    #[inline(always)]
    pub fn beneath(&self) -> Option<usize> {
        const RDX: Register = Register(2);
        const RSI: Register = Register(6);
        let context = self.get(Register::SP).wrapping_add(WORD);
        let arguments = (self.get(RSI), self.get(RDX), self.get(Register::RAX));
        (arguments == (context.wrapping_add(size_of::<Self>()), context, 0)).then_some(context)
    }

    /// Where the context is, given the stack pointer with which a handler returns.
    pub fn of_signal_frame(sp: usize) -> usize {
        sp
    }
}
