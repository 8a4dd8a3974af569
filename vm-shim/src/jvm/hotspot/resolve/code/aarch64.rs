//! Blanks the constants of AArch64 code: immediates, and offsets from a register.

use stacktick_profile::{Compilation, ConstantField};

const MOVK: u32 = 0x7280_0000;
const STACK: u32 = 31;
const THREAD: u32 = 28;

/// Instructions are of one length, so no known starts are needed.
pub fn blank_constants(code: &mut [u8], _starts: &[usize]) {
    let mut is_before_movk = false;
    for bytes in code.as_chunks_mut().0.iter_mut().rev() {
        let word = u32::from_le_bytes(*bytes);
        // A wide constant is a move, and then a `movk` for every further 16 bits.
        let is_movk = word & 0x7f80_0000 == MOVK;
        if let Some(field) = ConstantField::of(word)
            && (is_movk
                || is_before_movk && field == ConstantField::Move
                || !is_harmless(field, word))
        {
            *bytes = field.blank(word).to_le_bytes();
        }
        is_before_movk = is_movk;
    }
}

fn is_harmless(field: ConstantField, word: u32) -> bool {
    let bits = |first: u32, count: u32| word >> first & ((1 << count) - 1);
    let is_small = |value: u32| value <= Compilation::LARGEST_KEPT;
    let is_vms_own = [STACK, THREAD].contains(&bits(5, 5));
    match field {
        // The bits above each of these two shift it.
        ConstantField::Move => is_small(bits(5, 18)),
        ConstantField::Arithmetic => is_vms_own || is_small(bits(10, 13)),
        // Up to five ones, which are neither rotated nor repeated.
        ConstantField::Bitmask => bits(10, 12) < 5 && bits(22, 1) == bits(31, 1),
        ConstantField::ScaledOffset => {
            let is_quad = bits(26, 1) & bits(23, 1) == 1;
            is_vms_own || is_small(bits(10, 12) << if is_quad { 4 } else { bits(30, 2) })
        }
        ConstantField::SignedOffset => is_vms_own || is_small(bits(12, 9).min(512 - bits(12, 9))),
        ConstantField::VectorMove => bits(16, 3) == 0,
    }
}

#[cfg(test)]
mod tests {
    use stacktick_sys::with_std::*;

    use super::*;

    #[test]
    fn all_constants_go_but_the_smallest_and_the_vms_own() {
        let words: [(u32, u32); _] = [
            (0x5280_00e1, 0x5280_00e1), // mov w1, #7
            (0xd282_4680, 0xd287_e7e0), // mov x0, #0x1234
            (0xf2aa_cf00, 0xf2a7_e7e0), // movk x0, #0x5678, lsl #16
            (0x1282_4682, 0x1287_e7e2), // movn w2, #0x1234
            (0x72aa_cf02, 0x72a7_e7e2), // movk w2, #0x5678, lsl #16
            (0x5280_0d01, 0x5287_e7e1), // mov w1, #0x68
            (0x7101_a03f, 0x713c_fc3f), // cmp w1, #0x68
            (0x521c_0841, 0x5203_6441), // eor w1, w2, #0x70
            (0xb940_6820, 0xb97c_fc20), // ldr w0, [x1, #0x68]
            (0xb859_8020, 0xb853_f020), // ldur w0, [x1, #-0x68]
            (0x4f03_e500, 0x4f01_e7e0), // movi v0.16b, #0x68
            (0x1200_0c41, 0x1200_0c41), // and w1, w2, #0xf
            (0x1100_7c41, 0x1100_7c41), // add w1, w2, #31
            (0xf940_0c20, 0xf940_0c20), // ldr x0, [x1, #0x18]
            (0xf940_df80, 0xf940_df80), // ldr x0, [x28, #0x1b8]
            (0xd101_03ff, 0xd101_03ff), // sub sp, sp, #0x40
            (0xd65f_03c0, 0xd65f_03c0), // ret
        ];
        let mut code = Vec::from_iter(words.iter().flat_map(|word| word.0.to_le_bytes()));
        blank_constants(&mut code, &[]);
        assert_eq!(code, Vec::from_iter(words.iter().flat_map(|word| word.1.to_le_bytes())));
    }
}
