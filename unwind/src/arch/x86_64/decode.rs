//! Decodes an instruction's length, and its effect on control and on the general registers.

use crate::arch::Register;
use crate::code::{Effect, Place};
use stacktick_sys::memory::read;

#[derive(Clone, Copy)]
enum Operand {
    Register(Register),
    Memory(Place),
    PcRelative,
}

#[derive(Default)]
struct Decoder {
    at: usize,
    rex: u8,
    has_short_operand: bool,
}

/// The effect of the instruction at `pc`, and the address of the next.
#[inline(never)]
pub fn decode(pc: usize) -> Option<(Effect, usize)> {
    let mut decoder = Decoder { at: pc, ..Decoder::default() };
    let effect = decoder.instruction()?;
    Some((effect, decoder.at))
}

/// Where the decoder's code starts, for a prefetch.
pub fn decoder_address() -> usize {
    decode as *const () as usize
}

/// The opcode at `pc` and the byte after it, past the prefixes that only pad or hint.
pub(super) fn opcode(mut pc: usize) -> Option<[u8; 2]> {
    while matches!(read::<u8>(pc)?, 0x2e | 0x3e | 0x66 | 0x67 | 0xf2) {
        pc += 1;
    }
    read(pc).map(u16::to_le_bytes)
}

pub fn is_padding(pc: usize) -> bool {
    matches!(opcode(pc), Some([0x90, _] | [0x0f, 0x1f]))
}

impl Decoder {
    fn byte(&mut self) -> Option<u8> {
        self.immediate(1).map(|value| value as u8)
    }

    /// Only values of 1 and 4 bytes are ever used.
    fn immediate(&mut self, size: usize) -> Option<i32> {
        let at = self.at;
        self.at = at.wrapping_add(size);
        match size {
            1 => read::<i8>(at).map(i32::from),
            4 => read(at),
            _ => Some(0),
        }
    }

    fn then(&mut self, immediate_size: usize, effect: Effect) -> Option<Effect> {
        self.at = self.at.wrapping_add(immediate_size);
        Some(effect)
    }

    fn target(&mut self, size: usize) -> Option<usize> {
        self.immediate(size).map(|distance| self.at.wrapping_add(distance as usize))
    }

    fn extend(&self, low_bits: u8, rex_bit: u8) -> Register {
        Register(low_bits & 7 | if self.rex & rex_bit == 0 { 0 } else { 8 })
    }

    /// Reads the ModRM byte and what belongs to it.
    fn operands(&mut self) -> Option<(Register, Operand)> {
        let modrm = self.byte()?;
        let (mode, register) = (modrm >> 6, self.extend(modrm >> 3, 4));
        if mode == 3 {
            return Some((register, Operand::Register(self.extend(modrm, 1))));
        }
        let has_sib = modrm & 7 == 4;
        let base = if has_sib { self.byte()? } else { modrm };
        let has_index = has_sib && self.extend(base >> 3, 2) != Register::SP;
        let has_base = mode != 0 || base & 7 != 5;
        let displacement = self.immediate(if mode == 2 || !has_base { 4 } else { mode.into() })?;
        let place = (has_base && !has_index).then_some((self.extend(base, 1), displacement));
        Some((
            register,
            if has_base || has_sib { Operand::Memory(place) } else { Operand::PcRelative },
        ))
    }

    fn instruction(&mut self) -> Option<Effect> {
        const LONGEST_INSTRUCTION: usize = 15;
        for _ in 0..LONGEST_INSTRUCTION {
            match self.byte()? {
                0x66 => self.has_short_operand = true,
                0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 | 0xf3 => {}
                rex @ 0x40..0x50 => self.rex = rex,
                0x0f => return self.byte().and_then(|opcode| self.escaped(opcode)),
                prefix @ (0x62 | 0xc4 | 0xc5) => return self.vector(prefix),
                opcode => return self.plain(opcode),
            }
        }
        None
    }

    fn plain(&mut self, opcode: u8) -> Option<Effect> {
        let is_wide = self.rex & 8 != 0;
        let full = if self.has_short_operand && !is_wide { 2 } else { 4 };
        let by_width = if opcode & 1 == 0 { 1 } else { full };
        let embedded = self.extend(opcode, 1);
        match opcode {
            0x3c | 0x3d | 0xa8 | 0xa9 => self.then(by_width, Effect::None),
            ..0x40 if opcode & 6 == 4 => self.then(by_width, Effect::Clobber(Register::RAX)),
            ..0x40 if opcode & 6 == 6 => None,
            0x50..0x58 => Some(Effect::Push(Some(embedded))),
            0x58..0x60 => Some(Effect::Pop(Some(embedded))),
            0x68 => self.then(full, Effect::Push(None)),
            0x6a => self.then(1, Effect::Push(None)),
            0x9c => Some(Effect::Push(None)),
            0x9d => Some(Effect::Pop(None)),
            0x70..0x80 | 0xe0..0xe4 => self.target(1).map(Effect::Branch),
            0x90 | 0x99 | 0x9b | 0x9e | 0xa4..0xa8 | 0xaa..0xb0 | 0xf5 | 0xf8..0xfe => {
                Some(Effect::None)
            }
            0x91..0x99 | 0x9f => Some(Effect::Clobber(Register::RAX)),
            0xa0..0xa4 => self.then(8, Effect::Clobber(Register::RAX)),
            0xb0..0xb8 => self.then(1, Effect::None),
            0xb8..0xc0 => self.then(if is_wide { 8 } else { full }, Effect::Clobber(embedded)),
            0xc2 => self.then(2, Effect::Return),
            0xc3 => Some(Effect::Return),
            0xc9 => Some(Effect::Leave),
            0xcc | 0xf4 => Some(Effect::Trap),
            0xe8 => self.then(4, Effect::Call),
            0xe9 => self.target(4).map(Effect::Jump),
            0xeb => self.target(1).map(Effect::Jump),
            _ => self.with_operands(opcode, is_wide, full),
        }
    }

    fn with_operands(&mut self, opcode: u8, is_wide: bool, full: usize) -> Option<Effect> {
        use Operand::{Memory, PcRelative};
        let (register, operand) = self.operands()?;
        let group = register.0 & 7;
        let direct = if let Operand::Register(direct) = operand { Some(direct) } else { None };
        // Byte registers are numbered differently, and never hold what we follow.
        let is_byte = opcode & 1 == 0;
        let written = direct.filter(|_| !is_byte).map_or(Effect::None, Effect::Clobber);
        let by_width = if is_byte { 1 } else { full };
        Some(match (opcode, operand) {
            (0x38..0x3c | 0x84 | 0x85, _) => Effect::None,
            (0xd8..0xe0, _) => Effect::OldFloat,
            (0x89, Operand::Register(to)) if is_wide => Effect::Address(to, Some((register, 0))),
            (0x89, Memory(place)) if is_wide => Effect::Store(place, register),
            (0x8b, Operand::Register(from)) if is_wide => {
                Effect::Address(register, Some((from, 0)))
            }
            (0x8b, Memory(place)) if is_wide => Effect::Load(register, place),
            (0x8d, Memory(place)) if is_wide => Effect::Address(register, place),
            (..0x40 | 0x88..=0x8b, _) if opcode & 2 == 0 || is_byte => written,
            (..0x40 | 0x63 | 0x87 | 0x8b | 0x8d, _) => Effect::Clobber(register),
            (0x69, _) => self.then(full, Effect::Clobber(register))?,
            (0x6b, _) => self.then(1, Effect::Clobber(register))?,
            (0x80 | 0x81 | 0x83, _) => {
                let value = self.immediate(if opcode == 0x81 { full } else { 1 })?;
                match (group, direct.filter(|_| is_wide)) {
                    (0, Some(to)) => Effect::Address(to, Some((to, value))),
                    (5, Some(to)) => Effect::Address(to, Some((to, value.wrapping_neg()))),
                    (4, Some(to)) => Effect::Mask(to, to, value),
                    (7, _) => Effect::None,
                    _ => written,
                }
            }
            (0x8f, _) => Effect::Pop(direct),
            (0xc0 | 0xc1, _) => self.then(1, written)?,
            (0xc6 | 0xc7, _) => self.then(by_width, written)?,
            (0xf6 | 0xf7, _) if group < 2 => self.then(by_width, Effect::None)?,
            (0xf6 | 0xf7, _) if group > 3 => Effect::Clobber(Register::RAX),
            (0xff, _) if group == 2 => Effect::Call,
            (0xff, Operand::Register(target)) if group == 4 => Effect::JumpToRegister(target),
            (0xff, PcRelative) if group == 4 => Effect::JumpToImport,
            (0xff, _) if group == 4 => Effect::JumpThroughMemory,
            (0xff, _) if group == 6 => Effect::Push(direct),
            (0x86 | 0xd0..0xd4 | 0xf6 | 0xf7 | 0xfe | 0xff, _) => written,
            _ => return None,
        })
    }

    fn escaped(&mut self, opcode: u8) -> Option<Effect> {
        match opcode {
            0x05 | 0x31 | 0xa2 => Some(Effect::Clobber(Register::RAX)),
            0x0b => Some(Effect::Trap),
            0x38 => self.byte().and_then(|_| self.operands()).map(|_| Effect::None),
            0x3a => {
                self.byte().and_then(|_| self.operands()).and_then(|_| self.then(1, Effect::None))
            }
            0x77 => Some(Effect::None),
            0x80..0x90 => self.target(4).map(Effect::Branch),
            0xc8..0xd0 => Some(Effect::Clobber(self.extend(opcode, 1))),
            0x40..0x50 | 0xaf | 0xb6..=0xb8 | 0xbc..0xc0 => {
                Some(Effect::Clobber(self.operands()?.0))
            }
            0x70..0x74 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6 => {
                self.operands().and_then(|_| self.then(1, Effect::None))
            }
            _ => self.operands().map(|_| Effect::None),
        }
    }

    /// VEX and EVEX instructions never move the stack.
    fn vector(&mut self, prefix: u8) -> Option<Effect> {
        let first = self.byte()?;
        let (map, rest) = match prefix {
            0xc5 => (1, 0),
            0xc4 => (first & 0x1f, 1),
            _ => (first & 7, 2),
        };
        self.at = self.at.wrapping_add(rest);
        let opcode = self.byte()?;
        if (map, opcode) != (1, 0x77) {
            self.operands()?;
        }
        let has_immediate =
            map == 3 || map == 1 && matches!(opcode, 0x70..0x74 | 0xc2 | 0xc4..=0xc6);
        self.then(has_immediate.into(), Effect::None)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The C library has every kind of instruction up to AVX-512.
    #[test]
    fn lengths_agree_with_objdump_over_the_c_library() {
        let path = Command::new("gcc").arg("-print-file-name=libc.so.6").output().unwrap().stdout;
        let path = String::from_utf8(path).unwrap();
        let listing = Command::new("objdump").args(["-dw", path.trim()]).output().unwrap().stdout;
        let (mut agreed, mut unknown) = (0, 0);
        for line in String::from_utf8(listing).unwrap().lines() {
            let [_, hex, text] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
            let mut code: Vec<u8> = bytes.collect();
            let length = code.len();
            code.extend([0; 16]);
            // objdump joins `fwait` to the instruction after it.
            match decode(code.as_ptr() as usize).filter(|_| code[0] != 0x9b) {
                Some((effect, next)) => {
                    assert_eq!(next - code.as_ptr() as usize, length, "{line}");
                    assert_eq!(effect == Effect::Call, text.contains("call "), "{line}");
                    agreed += 1;
                }
                None => unknown += 1,
            }
        }
        assert!(agreed > 100_000 && unknown < agreed / 1000, "{agreed} agreed, {unknown} unknown");
    }
}
