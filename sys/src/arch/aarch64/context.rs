//! The registers that the kernel saves for a signal handler.

use core::mem::offset_of;

use libc::{siginfo_t, ucontext_t};

use super::guarded;
use crate::arch::WORD;

/// x0 to x30, and then the stack pointer and the pc. DWARF numbers them in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const FP: Self = Self(29);
    pub const LR: Self = Self(30);
    pub const SP: Self = Self(31);
    pub const PC: Self = Self(32);
    pub const RESULT: Self = Self(0);
    /// The one other register that a step out of a frame may need: a leaf's return address.
    pub const AUXILIARY: Self = Self::LR;
    /// With the stack pointer.
    pub const COUNT: usize = 32;
    /// A bit for each of x19 to x29, and the stack pointer.
    pub const KEPT_BY_CALLS: u32 = 0xbff8_0000;

    #[inline]
    pub fn from_dwarf(number: usize) -> Option<Self> {
        (number <= Self::PC.0.into()).then_some(Self(number as u8))
    }
}

/// The kernel's `ucontext`, up to the end of the first of its optional records.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Context {
    flags: usize,
    link: usize,
    pub(in crate::arch) stack: libc::stack_t,
    pub(in crate::arch) blocked: u64,
    unused: [u64; 16],
    fault_address: usize,
    /// The last is the processor's state.
    registers: [usize; 34],
    vectors: Vectors,
}

/// `struct fpsimd_context`
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Vectors {
    magic: u32,
    size_and_status: [u32; 3],
    registers: [u128; 32],
}

const _: () = assert!(offset_of!(Context, registers) == offset_of!(ucontext_t, uc_mcontext.regs));
const _: () = assert!(offset_of!(Context, blocked) == offset_of!(ucontext_t, uc_sigmask));

impl Context {
    /// One that no signal made, whose other registers are not known.
    pub fn of_frame(pc: usize, sp: usize, fp: usize) -> Self {
        // SAFETY: it holds only numbers and a pointer that may be null.
        let mut context: Self = unsafe { core::mem::zeroed() };
        // A return address of 0, from a register that is not known, would pass for the root.
        context.registers.iter_mut().take(Register::COUNT).for_each(|register| *register = 1);
        for (register, value) in [(Register::PC, pc), (Register::SP, sp), (Register::FP, fp)] {
            context.set(register, value);
        }
        context
    }

    /// Where the context at `address` keeps a register.
    #[inline]
    pub fn slot(address: usize, register: Register) -> usize {
        address.wrapping_add(offset_of!(Self, registers) + usize::from(register.0) * WORD)
    }

    /// Where the low word of a vector register is saved.
    pub fn vector_slot(context: usize, number: u8) -> Option<usize> {
        const MAGIC: u64 = 0x4650_8001;
        let is_saved = guarded::load_32(context + offset_of!(Self, vectors.magic)) == Some(MAGIC);
        let first = context + offset_of!(Self, vectors.registers);
        (is_saved && number < 32).then_some(first + usize::from(number) * 16)
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> usize {
        self.registers.get(usize::from(register.0)).copied().unwrap_or(0)
    }

    pub fn set(&mut self, register: Register, value: usize) {
        if let Some(slot) = self.registers.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    /// If the interrupted code is a handler that the kernel has only just set up, the address of
    /// that handler's own context.
    #[inline(always)]
    pub fn beneath(&self) -> Option<usize> {
        let sp = self.get(Register::SP);
        let (context, arguments) = (Self::of_signal_frame(sp), [1, 2].map(Register));
        // Any function may pass on two such addresses, but only the kernel puts a frame record so
        // far beyond them.
        let has_kernels_record = self.get(Register::FP).wrapping_sub(context)
            >= size_of::<ucontext_t>()
            && (1..=64).contains(&self.get(Register(0)));
        (arguments.map(|it| self.get(it)) == [sp, context] && has_kernels_record).then_some(context)
    }

    /// Where the context is, given the stack pointer with which a handler returns.
    pub fn of_signal_frame(sp: usize) -> usize {
        sp.wrapping_add(size_of::<siginfo_t>())
    }
}
