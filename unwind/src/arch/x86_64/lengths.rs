//! The lengths of the commonest instructions, by tables.
//!
//! Whole functions are decoded to find their branches, and in the full decoder that is mostly the
//! cost of its own mispredicted jumps.

use stacktick_sys::memory::read;

const IS_PLAIN: u8 = 0x80;
const HAS_MODRM: u8 = 0x40;
const IMMEDIATE_SIZE: u8 = 7;

const fn shape(opcode: u8) -> u8 {
    match opcode {
        ..0x40 if opcode & 4 == 0 => IS_PLAIN | HAS_MODRM,
        0x63 | 0x84..=0x8b | 0x8d | 0xd0..=0xd3 => IS_PLAIN | HAS_MODRM,
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => IS_PLAIN | HAS_MODRM | 1,
        0x69 | 0x81 | 0xc7 => IS_PLAIN | HAS_MODRM | 4,
        0x50..0x60 | 0x98 | 0x99 | 0xc9 => IS_PLAIN,
        _ => 0,
    }
}

#[allow(clippy::indexing_slicing, reason = "it runs at compile time")]
static SHAPES: [u8; 256] = {
    let (mut shapes, mut opcode) = ([0; 256], 0);
    while opcode < 256 {
        shapes[opcode] = shape(opcode as u8);
        opcode += 1;
    }
    shapes
};

/// Only for an instruction that is no padding, and always goes on to the next. `None` leaves it to
/// the decoder.
#[inline(always)]
pub fn plain_length(pc: usize) -> Option<usize> {
    let word: u32 = read(pc)?;
    let rex = usize::from(word & 0xf0 == 0x40);
    let [opcode, modrm, sib, _] = (word >> (8 * rex)).to_le_bytes();
    let shape = SHAPES.get(usize::from(opcode)).copied().filter(|shape| shape & IS_PLAIN != 0)?;
    // `&` in place of `&&` keeps it free of jumps.
    let mode = modrm >> 6;
    let has_sib = (mode != 3) & (modrm & 7 == 4);
    let base = if has_sib { sib } else { modrm } & 7;
    let is_far = (mode == 2) | (mode == 0) & (base == 5);
    let operands = 1 + usize::from(has_sib) + usize::from(mode == 1) + 4 * usize::from(is_far);
    let operands = operands * usize::from(shape & HAS_MODRM != 0);
    Some(rex + 1 + operands + usize::from(shape & IMMEDIATE_SIZE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::Control;

    #[test]
    fn the_tables_agree_with_the_decoder() {
        let mut agreed = 0;
        for prefix in [&[][..], &[0x41], &[0x48], &[0x4f]] {
            for start in 0..=u16::MAX {
                for sib in [0x24, 0x25] {
                    let code = [prefix, &start.to_le_bytes(), &[sib; 16]].concat();
                    let pc = code.as_ptr() as usize;
                    if let Some(length) = plain_length(pc) {
                        let expected = Some((Control::Next, pc + length));
                        assert_eq!(Control::decoded(pc), expected, "{code:02x?}");
                        agreed += 1;
                    }
                }
            }
        }
        assert!(agreed > 100_000, "only {agreed}");
    }
}
