//! Where control goes from an instruction, and how it came to the one that a signal interrupted.

use super::decode::{Effect, call_target, decode};
use super::{Context, Register};
use stacktick_sys::memory::read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// A no-op, as compilers put before an aligned target.
    Padding,
    /// With its target, if it is a direct call.
    Call(Option<usize>),
    Jump(usize),
    Branch(usize),
    IndirectJump,
    Return,
    Trap,
}

impl Control {
    /// What the instruction at `pc` does, and the address of the next.
    pub fn at(pc: usize) -> Option<(Self, usize)> {
        let (effect, next) = decode(pc)?;
        let control = match effect {
            Effect::None if is_padding(pc) => Self::Padding,
            Effect::Call => Self::Call(direct_target(pc, next)),
            Effect::Jump(target) => Self::Jump(target),
            Effect::Branch(target) => Self::Branch(target),
            Effect::JumpToRegister(_) | Effect::JumpToImport | Effect::JumpThroughMemory => {
                Self::IndirectJump
            }
            Effect::Return => Self::Return,
            Effect::Trap => Self::Trap,
            _ => Self::Next,
        };
        Some((control, next))
    }

    pub fn may_fall_through(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::IndirectJump | Self::Return | Self::Trap)
    }
}

/// The opcode at `pc` and the byte after it, past the prefixes that only pad or hint.
fn opcode(mut pc: usize) -> Option<[u8; 2]> {
    while matches!(read::<u8>(pc)?, 0x2e | 0x3e | 0x66 | 0x67 | 0xf2) {
        pc += 1;
    }
    read(pc).map(u16::to_le_bytes)
}

fn is_padding(pc: usize) -> bool {
    matches!(opcode(pc), Some([0x90, _] | [0x0f, 0x1f]))
}

pub(super) fn direct_target(call: usize, next: usize) -> Option<usize> {
    matches!(opcode(call), Some([0xe8, _])).then(|| call_target(next))?
}

/// The function that a direct call before `return_address` led to, through a stub for an import.
pub fn callee(return_address: usize) -> Option<usize> {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    let target = call_target(return_address)?;
    let first = if read(target) == Some(ENDBR64) { target + 4 } else { target };
    match decode(first)? {
        (Effect::JumpToImport, next) => read(next.wrapping_add(read::<i32>(next - 4)? as usize)),
        _ => Some(target),
    }
}

/// `mov rax, 15; syscall`, which in musl has no `.eh_frame` to say what it is.
pub fn is_signal_return(address: usize) -> bool {
    const START: u64 = u64::from_le_bytes([0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f]);
    read(address) == Some(START) && read(address + 8) == Some(5u8)
}

/// The function that is called one instruction after a call through a pointer has returned.
pub fn receiver_of_result(return_address: usize) -> Option<usize> {
    const THROUGH_POINTER: (u8, u8) = (0xff, 2);
    // Without a displacement or with one of a byte.
    let has_operand_at = |back| {
        let [opcode, operand] = read::<u16>(return_address.wrapping_sub(back))?.to_le_bytes();
        Some((opcode, operand >> 3 & 7) == THROUGH_POINTER)
    };
    (has_operand_at(2)? || has_operand_at(3)?).then_some(())?;
    let (effect, end) = decode(decode(return_address)?.1)?;
    (effect == Effect::Call).then(|| call_target(end))?
}

/// What a signal's registers say of the instruction that was running.
///
/// The CPU takes an interrupt only once that instruction has finished, so the pc is one past it.
/// The bits are the condition flags, where the CPU has them but for overflow, and two of our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Skid(u8);

const CARRY: u8 = 1;
const HAS_FINISHED: u8 = 1 << 1;
const PARITY: u8 = 1 << 2;
const OVERFLOW: u8 = 1 << 3;
const SYSTEM_CALL: u8 = 1 << 4;
const ZERO: u8 = 1 << 6;
const SIGN: u8 = 1 << 7;
const SYSCALL_SIZE: usize = 2;

impl Skid {
    /// The instruction at the pc is the one that was running.
    pub const NONE: Self = Self(0);

    /// For the kernel's context at `context`, whose pc is `pc`.
    #[inline(always)]
    pub(crate) fn of(context: usize, pc: usize) -> Option<Self> {
        let flags: usize = read(Context::flags_slot(context))?;
        // `syscall` leaves its end in rcx. The kernel moves the pc back to restart a call.
        let past_pc = read::<usize>(Context::slot(context, Register::RCX))?.wrapping_sub(pc);
        if flags & Context::RESUME_FLAG != 0 || past_pc == SYSCALL_SIZE {
            return Some(Self::NONE);
        }
        Some(Self(Self::with_flags(flags).0 | if past_pc == 0 { SYSTEM_CALL } else { 0 }))
    }

    /// After an instruction that left the CPU with these flags.
    #[inline(always)]
    pub const fn with_flags(flags: usize) -> Self {
        let kept = flags as u8 & (CARRY | PARITY | ZERO | SIGN) | (flags >> 8) as u8 & OVERFLOW;
        Self(kept | HAS_FINISHED)
    }

    /// The system call that has just returned to `pc`, if one has.
    pub fn system_call_before(self, pc: usize) -> Option<usize> {
        let call = pc.wrapping_sub(SYSCALL_SIZE);
        // An indirect jump through rcx leaves the same registers.
        (self.0 & SYSTEM_CALL != 0 && opcode(call) == Some([0x0f, 0x05])).then_some(call)
    }

    /// Whether the conditional branch at `pc` was taken, supposing that it has just run.
    pub fn takes_branch(self, pc: usize) -> Option<bool> {
        let ([0x0f, code @ 0x80..0x90] | [code @ 0x70..0x80, _]) = opcode(pc)? else { return None };
        let has = |flags: u8| self.0 & flags != 0;
        let holds = match code >> 1 & 7 {
            0 => has(OVERFLOW),
            1 => has(CARRY),
            2 => has(ZERO),
            3 => has(CARRY | ZERO),
            4 => has(SIGN),
            5 => has(PARITY),
            6 => has(SIGN) != has(OVERFLOW),
            _ => has(SIGN) != has(OVERFLOW) || has(ZERO),
        };
        Some(holds != (code & 1 == 1))
    }
}

#[cfg(test)]
mod tests {
    use core::arch::asm;
    use std::hint::black_box;

    use super::*;

    const PC: usize = 0x1000;

    fn skid(flags: usize, rcx: usize) -> Skid {
        let mut context = Context::of_frame(PC, 0, 0);
        context.set(Register::RCX, rcx);
        // SAFETY: the slot lies in `context`.
        unsafe { *(Context::flags_slot(&raw mut context as usize) as *mut usize) = flags };
        Skid::of(black_box(&context).address(), PC).unwrap()
    }

    #[test]
    fn each_condition_is_read_as_the_cpu_reads_it() {
        let numbers = [0, 1, 2, 3, -1, i64::MIN, i64::MAX];
        for (left, right) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            let mut taken = [0_u8; 16];
            let flags: usize;
            // SAFETY: it writes only the 16 bytes of `taken`.
            unsafe {
                asm!("cmp {left}, {right}",
                    ".irp code, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                    // setCC [rdi + code]
                    ".byte 0x0f, 0x90 + \\code, 0x47, \\code",
                    ".endr",
                    "pushfq", "pop {flags}",
                    left = in(reg) left, right = in(reg) right, flags = out(reg) flags,
                    in("rdi") taken.as_mut_ptr());
            }
            for (code, taken) in (0_u8..).zip(taken) {
                for branch in black_box([[0x70 + code, 0], [0x0f, 0x80 + code]]) {
                    let found =
                        Skid::with_flags(flags).takes_branch(black_box(&branch).as_ptr() as usize);
                    assert_eq!(found, Some(taken == 1), "{branch:x?} after {left} - {right}");
                }
            }
        }
    }

    #[test]
    fn a_fault_and_a_restarted_call_have_not_left_their_instruction() {
        assert_eq!(skid(Context::RESUME_FLAG, 0), Skid::NONE);
        assert_eq!(skid(0, PC + 2), Skid::NONE);
        assert_ne!(skid(0, 0), Skid::NONE);
    }
}
