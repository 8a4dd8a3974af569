//! DWARF's encodings of numbers and pointers.

use core::ops::Range;

use stacktick_sys::memory::{Plain, read};

const PC_RELATIVE: u8 = 0x10;

#[derive(Clone)]
pub struct Reader {
    pub at: usize,
    end: usize,
}

impl Reader {
    pub fn new(at: usize, bounds: &Range<usize>) -> Option<Self> {
        (bounds.start..=bounds.end).contains(&at).then_some(Self { at, end: bounds.end })
    }

    pub fn remaining(&self) -> usize {
        self.end - self.at
    }

    /// Splits off the next `length` bytes.
    pub fn take(&mut self, length: usize) -> Option<Self> {
        let (at, end) = (self.at, self.at.checked_add(length).filter(|&end| end <= self.end)?);
        self.at = end;
        Some(Self { at, end })
    }

    /// Splits off bytes that are preceded by their count.
    pub fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()?;
        self.take(length)
    }

    pub fn next<T: Plain>(&mut self) -> Option<T> {
        read(self.take(size_of::<T>())?.at)
    }

    pub fn unsigned(&mut self) -> Option<usize> {
        self.leb128().map(|(value, _)| value)
    }

    pub fn signed(&mut self) -> Option<isize> {
        let (value, bits) = self.leb128()?;
        let unused = usize::BITS.saturating_sub(bits);
        Some(((value << unused) as isize) >> unused)
    }

    fn leb128(&mut self) -> Option<(usize, u32)> {
        let mut value = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte: u8 = self.next()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    /// A value in the format that the low half of a `DW_EH_PE` encoding names.
    pub fn number(&mut self, encoding: u8) -> Option<usize> {
        Some(match encoding & 0x0f {
            0x0 | 0x4 | 0xc => self.next()?,
            0x1 => self.unsigned()?,
            0x2 => self.next::<u16>()?.into(),
            0x3 => self.next::<u32>()? as usize,
            0x9 => self.signed()? as usize,
            0xa => self.next::<i16>()? as usize,
            0xb => self.next::<i32>()? as usize,
            _ => return None,
        })
    }

    pub fn pointer(&mut self, encoding: u8) -> Option<usize> {
        let base = match encoding & 0xf0 {
            0 => 0,
            PC_RELATIVE => self.at,
            _ => return None,
        };
        Some(base.wrapping_add(self.number(encoding)?))
    }
}
