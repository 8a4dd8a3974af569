//! Blanks the wide constants of AArch64 code, each of which is a move and then a `movk` for every
//! further 16 bits.

use stacktick_profile::Compilation;

const OPCODE: u32 = 0x7f80_0000;
const MOVN: u32 = 0x1280_0000;
const MOVZ: u32 = 0x5280_0000;
const MOVK: u32 = 0x7280_0000;
const IMMEDIATE_SHIFT: u32 = 5;

/// Instructions are of one length, so no known starts are needed.
pub fn blank_constants(code: &mut [u8], _starts: &[usize]) {
    let blank = u32::from(u16::from_le_bytes([Compilation::BLANK; 2]));
    let mut is_before_movk = false;
    for bytes in code.as_chunks_mut().0.iter_mut().rev() {
        let word = u32::from_le_bytes(*bytes);
        let opcode = word & OPCODE;
        if opcode == MOVK || is_before_movk && matches!(opcode, MOVN | MOVZ) {
            *bytes = (word & !(0xffff << IMMEDIATE_SHIFT) | blank << IMMEDIATE_SHIFT).to_le_bytes();
        }
        is_before_movk = opcode == MOVK;
    }
}

#[cfg(test)]
mod tests {
    use stacktick_sys::with_std::*;

    use super::*;

    #[test]
    fn wide_constants_go_and_all_else_stays() {
        let words: [(u32, u32); 6] = [
            (0x5280_00e1, 0x5280_00e1), // mov w1, #7
            (0xd282_4680, 0xd287_e7e0), // mov x0, #0x1234
            (0xf2aa_cf00, 0xf2a7_e7e0), // movk x0, #0x5678, lsl #16
            (0x1282_4682, 0x1287_e7e2), // movn w2, #0x1234
            (0x72aa_cf02, 0x72a7_e7e2), // movk w2, #0x5678, lsl #16
            (0xd65f_03c0, 0xd65f_03c0), // ret
        ];
        let mut code = Vec::from_iter(words.iter().flat_map(|word| word.0.to_le_bytes()));
        blank_constants(&mut code, &[]);
        assert_eq!(code, Vec::from_iter(words.iter().flat_map(|word| word.1.to_le_bytes())));
    }
}
