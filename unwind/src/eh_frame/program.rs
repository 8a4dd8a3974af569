//! Runs `DW_CFA` instructions up to an address.

use super::entries::{Common, Function};
use super::reader::Reader;
use super::{Cfa, Expression, Row, Saved};
use crate::arch::{LINK, Register};

/// Compilers remember one state at a time, and assembly authors rarely two.
const MAX_REMEMBERED: usize = 4;

const BLANK: Row = Row {
    cfa: Cfa::Register(Register::SP, 0),
    return_address: Saved::Unchanged,
    fp: Saved::Unchanged,
    auxiliary: Saved::Unchanged,
};

struct Machine<'a> {
    common: &'a Common,
    location: usize,
    row: Row,
    initial: Row,
    remembered: [Row; MAX_REMEMBERED],
    depth: usize,
}

/// The row that holds at `address`. Each row that ends at or before it goes to `passed`, with the
/// address where it starts.
#[inline(always)]
pub fn run(
    function: &Function,
    address: usize,
    mut passed: impl FnMut(usize, &Row) -> Option<()>,
) -> Option<(usize, Row)> {
    let mut machine = Machine {
        common: &function.common,
        location: function.code.start,
        row: BLANK,
        initial: BLANK,
        remembered: [BLANK; MAX_REMEMBERED],
        depth: 0,
    };
    // Assembly may keep its return address in another register than the one that a call sets.
    let home = Register::from_dwarf(function.common.return_column);
    if let Some(home) = home.filter(|&home| LINK.is_some_and(|link| home != link)) {
        machine.row.return_address = Saved::InRegister(home);
    }
    let mut start = machine.location;
    for mut program in [function.common.program.clone(), function.program.clone()] {
        machine.initial = machine.row;
        while program.remaining() > 0 && machine.location <= address {
            machine.execute(&mut program)?;
            if machine.location != start && machine.location <= address {
                passed(start, &machine.row)?;
                start = machine.location;
            }
        }
    }
    Some((start, machine.row))
}

fn column<'a>(row: &'a mut Row, common: &Common, number: usize) -> Option<&'a mut Saved> {
    match Register::from_dwarf(number)? {
        _ if number == common.return_column => Some(&mut row.return_address),
        Register::FP => Some(&mut row.fp),
        Register::AUXILIARY => Some(&mut row.auxiliary),
        _ => None,
    }
}

impl Machine<'_> {
    fn execute(&mut self, code: &mut Reader) -> Option<()> {
        let opcode: u8 = code.next()?;
        let operand = usize::from(opcode & 0x3f);
        let unit = self.common.data_unit;
        let scaled = |factor: isize| i32::try_from(factor.checked_mul(unit)?).ok();
        let unsigned = |code: &mut Reader| scaled(code.unsigned()? as isize);
        let signed = |code: &mut Reader| scaled(code.signed()?);
        let register = |code: &mut Reader| Register::from_dwarf(code.unsigned()?);
        match opcode {
            0x40..0x80 => self.advance(operand),
            0x80..0xc0 => self.set(operand, Saved::At(unsigned(code)?)),
            0xc0.. => self.restore(operand),
            0x00 => {}
            0x01 => self.location = code.pointer(self.common.pointer_encoding)?,
            0x02 => self.advance(code.next::<u8>()?.into()),
            0x03 => self.advance(code.next::<u16>()?.into()),
            0x04 => self.advance(code.next::<u32>()? as usize),
            0x05 => self.set(code.unsigned()?, Saved::At(unsigned(code)?)),
            0x06 => self.restore(code.unsigned()?),
            0x07 => self.set(code.unsigned()?, Saved::Undefined),
            0x08 => self.set(code.unsigned()?, Saved::Unchanged),
            0x09 => self
                .set(code.unsigned()?, register(code).map_or(Saved::Undefined, Saved::InRegister)),
            0x0a => {
                *self.remembered.get_mut(self.depth)? = self.row;
                self.depth += 1;
            }
            0x0b => {
                self.depth = self.depth.checked_sub(1)?;
                self.row = *self.remembered.get(self.depth)?;
            }
            0x0c => self.define(Some(register(code)?), Some(code.unsigned()? as i32))?,
            0x0d => self.define(Some(register(code)?), None)?,
            0x0e => self.define(None, Some(code.unsigned()? as i32))?,
            0x0f => self.row.cfa = Cfa::Expression(Expression::parse(code)?),
            0x10 => self.set(code.unsigned()?, Saved::AtExpression(Expression::parse(code)?)),
            0x11 => self.set(code.unsigned()?, Saved::At(signed(code)?)),
            0x12 => self.define(Some(register(code)?), Some(signed(code)?))?,
            0x13 => self.define(None, Some(signed(code)?))?,
            0x14 => self.set(code.unsigned()?, Saved::Is(unsigned(code)?)),
            0x15 => self.set(code.unsigned()?, Saved::Is(signed(code)?)),
            0x16 => self.set(code.unsigned()?, Saved::IsExpression(Expression::parse(code)?)),
            // These say whether the return address is signed. A signature is always removed.
            0x2c | 0x2d if LINK.is_some() => {}
            0x2e => _ = code.unsigned()?,
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, units: usize) {
        self.location = self.location.saturating_add(units.saturating_mul(self.common.code_unit));
    }

    fn set(&mut self, number: usize, saved: Saved) {
        if let Some(column) = column(&mut self.row, self.common, number) {
            *column = saved;
        }
    }

    fn restore(&mut self, number: usize) {
        if let Some(&mut saved) = column(&mut self.initial, self.common, number) {
            self.set(number, saved);
        }
    }

    /// What is not given stays as it is.
    fn define(&mut self, register: Option<Register>, offset: Option<i32>) -> Option<()> {
        let old = match self.row.cfa {
            Cfa::Register(register, offset) => Some((register, offset)),
            Cfa::Expression(_) => None,
        };
        let (register, offset) = (register.or(old.map(|o| o.0))?, offset.or(old.map(|o| o.1))?);
        self.row.cfa = Cfa::Register(register, offset);
        Some(())
    }
}
