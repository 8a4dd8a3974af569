//! The JVM's instructions: how long each is, and where it jumps.

use std::ops::Range;

use stacktick_sys::with_std::*;

use super::class_file::Reader;

pub const NOP: u8 = 0x00;
pub const BIPUSH: u8 = 0x10;
pub const LDC: u8 = 0x12;
pub const LDC_W: u8 = 0x13;
pub const LDC2_W: u8 = 0x14;
pub const LLOAD: u8 = 0x16;
pub const ALOAD: u8 = 0x19;
pub const LSTORE: u8 = 0x37;
pub const LSUB: u8 = 0x65;
pub const LMUL: u8 = 0x69;
pub const LUSHR: u8 = 0x7d;
const IINC: u8 = 0x84;
pub const LCMP: u8 = 0x94;
pub const IFGE: u8 = 0x9c;
const TABLESWITCH: u8 = 0xaa;
pub const LOOKUPSWITCH: u8 = 0xab;
pub const RETURN: u8 = 0xb1;
pub const GETSTATIC: u8 = 0xb2;
pub const PUTSTATIC: u8 = 0xb3;
pub const INVOKESTATIC: u8 = 0xb8;
pub const ATHROW: u8 = 0xbf;
pub const WIDE: u8 = 0xc4;

pub struct Instruction {
    pub length: usize,
    /// Where in it are its distances to other instructions.
    pub jumps: Vec<Range<usize>>,
}

pub fn is_return(opcode: u8) -> bool {
    (0xac..=RETURN).contains(&opcode)
}

pub fn decode(code: &[u8], offset: usize) -> Option<Instruction> {
    let jump = |length| Some(Instruction { length, jumps: Vec::from_iter(Some(1..length)) });
    let length = match *code.get(offset)? {
        0x99..=0xa8 | 0xc6 | 0xc7 => return jump(3),
        0xc8 | 0xc9 => return jump(5),
        opcode @ (TABLESWITCH | LOOKUPSWITCH) => {
            return switch(code, offset, opcode == TABLESWITCH);
        }
        WIDE if *code.get(offset + 1)? == IINC => 6,
        0xb9 | 0xba => 5,
        WIDE | 0xc5 => 4,
        0x11 | LDC_W | LDC2_W | IINC | GETSTATIC..=INVOKESTATIC | 0xbb | 0xbd | 0xc0 | 0xc1 => 3,
        BIPUSH | LDC | 0x15..=ALOAD | 0x36..=0x3a | 0xa9 | 0xbc => 2,
        0xca.. => return None,
        _ => 1,
    };
    Some(Instruction { length, jumps: Vec::new() })
}

/// Words follow the padding: the default, and then a range with a jump for each of its numbers, or
/// a count of pairs.
fn switch(code: &[u8], offset: usize, is_table: bool) -> Option<Instruction> {
    let default = (offset + 1).next_multiple_of(4) - offset;
    let reader = &mut Reader::new(code.get(offset + default + 4..)?);
    let first = reader.i32()?;
    let (count, step) =
        if is_table { (reader.i32()?.checked_sub(first)?.checked_add(1)?, 4) } else { (first, 8) };
    let count = usize::try_from(count).ok().filter(|&count| count <= code.len())?;
    let cases = (default + 12..).step_by(step).take(count);
    let jumps = std::iter::once(default).chain(cases).map(|at| at..at + 4).collect();
    Some(Instruction { length: default + 4 + reader.position + count * step, jumps })
}
