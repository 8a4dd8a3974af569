//! How control came to the instruction that a signal interrupted.

use super::decode::opcode;
use crate::arch::{Context, Register};
use stacktick_sys::memory::read;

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
        if is_division_guard(pc) {
            return Some(false);
        }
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

/// HotSpot's `je` round a division of the least integer by -1, which is hardly ever taken. The
/// division leaves the flags undefined, so they may say otherwise.
fn is_division_guard(pc: usize) -> bool {
    let bytes = read::<u64>(pc.wrapping_sub(1)).map(u64::to_le_bytes);
    // The end of `cmp r, -1`, the branch, and `cdq` or `cqo`.
    matches!(bytes, Some([0xff, 0x74, _, 0x99, ..] | [0xff, 0x74, _, 0x48, 0x99, ..]))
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
    fn the_flags_that_a_division_leaves_do_not_make_its_guard_taken() {
        let takes = |divisor: u8| {
            // cmp rdi, divisor; je over; cqo; idiv rdi
            let code = [0x48, 0x83, 0xff, divisor, 0x74, 0x05, 0x48, 0x99, 0x48, 0xf7, 0xff];
            Skid::with_flags(ZERO.into()).takes_branch(black_box(&code).as_ptr() as usize + 4)
        };
        assert_eq!([0xff, 0].map(takes), [Some(false), Some(true)]);
    }

    #[test]
    fn a_fault_and_a_restarted_call_have_not_left_their_instruction() {
        assert_eq!(skid(Context::RESUME_FLAG, 0), Skid::NONE);
        assert_eq!(skid(0, PC + 2), Skid::NONE);
        assert_ne!(skid(0, 0), Skid::NONE);
    }
}
