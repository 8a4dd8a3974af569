//! The `DW_OP` expressions that PLTs, realigned stacks and handwritten assembly use.

use super::reader::Reader;
use crate::arch::Register;
use stacktick_sys::memory::read;

const MAX_OPERANDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(Rust, packed(4))]
pub struct Expression {
    start: usize,
    length: u32,
}

#[derive(Default)]
struct Operands {
    values: [usize; MAX_OPERANDS],
    count: usize,
}

impl Operands {
    fn push(&mut self, value: usize) -> Option<()> {
        *self.values.get_mut(self.count)? = value;
        self.count += 1;
        Some(())
    }

    fn pop(&mut self) -> Option<usize> {
        self.count = self.count.checked_sub(1)?;
        self.values.get(self.count).copied()
    }
}

impl Expression {
    pub(super) fn parse(code: &mut Reader) -> Option<Self> {
        let block = code.block()?;
        Some(Self { start: block.at, length: block.remaining().try_into().ok()? })
    }

    pub fn evaluate(
        self,
        first_operand: Option<usize>,
        register: impl Fn(Register) -> Option<usize>,
    ) -> Option<usize> {
        let mut code = Reader::new(self.start, &(self.start..self.start + self.length as usize))?;
        let mut operands = Operands::default();
        first_operand.and_then(|value| operands.push(value));
        while code.remaining() > 0 {
            let value = match code.next::<u8>()? {
                0x06 => read(operands.pop()?)?,
                0x08 => code.next::<u8>()?.into(),
                0x09 => code.next::<i8>()? as usize,
                0x0a => code.next::<u16>()?.into(),
                0x0b => code.next::<i16>()? as usize,
                0x0c => code.next::<u32>()? as usize,
                0x0d => code.next::<i32>()? as usize,
                0x10 => code.unsigned()?,
                0x11 => code.signed()? as usize,
                0x13 => {
                    operands.pop()?;
                    continue;
                }
                0x23 => operands.pop()?.wrapping_add(code.unsigned()?),
                literal @ 0x30..0x50 => (literal - 0x30).into(),
                base @ 0x70..0x90 => register(Register::from_dwarf((base - 0x70).into())?)?
                    .wrapping_add_signed(code.signed()?),
                operator => {
                    let right = operands.pop()?;
                    apply(operator, operands.pop()?, right)?
                }
            };
            operands.push(value)?;
        }
        operands.pop()
    }
}

fn apply(operator: u8, left: usize, right: usize) -> Option<usize> {
    Some(match operator {
        0x1a => left & right,
        0x1c => left.wrapping_sub(right),
        0x1e => left.wrapping_mul(right),
        0x21 => left | right,
        0x22 => left.wrapping_add(right),
        0x24 => left.wrapping_shl(right as u32),
        0x25 => left.wrapping_shr(right as u32),
        0x2a => (left as isize >= right as isize).into(),
        _ => return None,
    })
}
