//! What HotSpot's AArch64 instructions do.

use super::operation::Operation::{self, *};

pub const LONGEST_INSTRUCTION: usize = 4;
const THREAD: u32 = 28;
/// The zero register has the same number.
const STACK_POINTER: u32 = 31;

pub fn operation(code: [u8; LONGEST_INSTRUCTION]) -> Option<Operation> {
    let word = u32::from_le_bytes(code);
    let is = |mask: u32, value: u32| word & mask == value;
    let (result, source) = (word & 31, word >> 5 & 31);
    let only_sets_flags = word >> 29 & 1 == 1 && result == STACK_POINTER;
    Some(match word >> 24 & 0x1f {
        _ if is(0x0a00_0000, 0x0800_0000) => access(word),
        0x0b | 0x11 => [Add, Test][usize::from(only_sets_flags)],
        0x10 => Move,
        0x12 if is(0x0080_0000, 0x0080_0000) => Move,
        0x0a | 0x12 => match word >> 29 & 3 {
            1 if source == STACK_POINTER => Move,
            2 => Xor,
            3 if only_sets_flags => Test,
            _ => Mask,
        },
        // Extensions, and the shifts by 3 of compressed pointers.
        0x13 if is(0x0080_0000, 0) && matches!(word >> 16 & 63, 0 | 3 | 61) => Move,
        0x13 if is(0x0080_0000, 0) && word >> 10 & 63 < word >> 16 & 63 => ShiftLeft,
        0x13 if is(0x0080_0000, 0) => ShiftRight,
        0x1b => Multiply,
        _ if is(0x7fe0_f800, 0x1ac0_0800) => [DivideInts, DivideLongs][word as usize >> 31],
        _ if is(0x7fe0_fc00, 0x1ac0_2000) => ShiftLeft,
        _ if is(0x7fe0_fc00, 0x1ac0_2400) || is(0x7fe0_fc00, 0x1ac0_2800) => ShiftRight,
        // Conditional selections and branches.
        _ if is(0x1fe0_0000, 0x1a80_0000) || is(0xff00_0000, 0x5400_0000) => Test,
        _ if is(0x7c00_0000, 0x3400_0000) => Test,
        _ if is(0xff20_cc00, 0x1e20_0800) => Float,
        _ if is(u32::MAX, 0xd503_201f) => Move,
        _ => return None,
    })
}

fn access(word: u32) -> Operation {
    let is = |mask: u32, value: u32| word & mask == value;
    let is_single_integer = is(0x3c00_0000, 0x3800_0000);
    let is_load = word >> 22 & if is_single_integer { 3 } else { 1 } != 0;
    let is_literal = is(0x3b00_0000, 0x1800_0000);
    let is_prefetch = is(0xfcc0_0000, 0xf880_0000);
    let is_exclusive = is(0x3f00_0000, 0x0800_0000) && !is(0x00a0_0000, 0x0080_0000);
    match word >> 5 & 31 {
        base if is_literal || base == STACK_POINTER => Move,
        THREAD => Other,
        _ if is_exclusive || is(0x3f20_0c00, 0x3820_0000) => Atomic,
        // A safepoint poll loads the zero register.
        _ if is_prefetch || is_single_integer && is_load && word & 31 == 31 => Other,
        _ if is_load => Load,
        _ => Store,
    }
}

#[cfg(test)]
super::operation::test_examples! {
    "mov x1, x2" => Move,
    "mov x1, #77" => Move,
    "ldr x10, [sp, #8]" => Move,
    "lsl x10, x11, #3" => Move,
    "sxtw x1, w2" => Move,
    "ldr w10, [x11, #12]" => Load,
    "ldrsw x10, [x11, x12, lsl #2]" => Load,
    "ldar w1, [x2]" => Load,
    "stp xzr, xzr, [x10]" => Store,
    "str q0, [x10]" => Store,
    "cmp w1, w2" => Test,
    "csel w1, w2, w3, lt" => Test,
    "cbz x1, ." => Test,
    "add x1, x2, #16" => Add,
    "lsl x1, x2, #9" => ShiftLeft,
    "lsr x1, x2, #30" => ShiftRight,
    "asr w1, w2, w3" => ShiftRight,
    "and w1, w2, #511" => Mask,
    "eor x1, x2, x2, lsr #30" => Xor,
    "mul x1, x2, x3" => Multiply,
    "sdiv w1, w2, w3" => DivideInts,
    "sdiv x1, x2, x3" => DivideLongs,
    "fdiv d0, d0, d1" => Float,
    "ldaxr x1, [x2]" => Atomic,
    ".arch_extension lse; ldaddal x1, x2, [x3]" => Atomic,
    "ldr x10, [x28, #472]" => Other,
    "ldr wzr, [x10]" => Other,
    "fsqrt d0, d0" => Other,
}
