//! JFR's numbers and strings.

use crate::error::Result;
use crate::jfr::{damaged, encoding};

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

/// A string as it is stored.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Null,
    Constant(u64),
    Utf8(&'a [u8]),
    Latin1(&'a [u8]),
    /// Each code unit is a number.
    Utf16(&'a [u8]),
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        self.0.split_off(..len as usize).ok_or_else(|| damaged("an event ends too early"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// Seven bits a byte, lowest first, except that a ninth byte gives all eight.
    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Ok(number | u64::from(self.byte()?) << 56)
    }

    pub fn text(&mut self) -> Result<Text<'a>> {
        Ok(match self.byte()? {
            encoding::NULL => Text::Null,
            encoding::EMPTY => Text::Utf8(&[]),
            encoding::CONSTANT => Text::Constant(self.number()?),
            encoding::UTF8 => Text::Utf8(self.number().and_then(|len| self.take(len))?),
            encoding::LATIN1 => Text::Latin1(self.number().and_then(|len| self.take(len))?),
            encoding::UTF16 => {
                let count = self.number()?;
                let start = self.0;
                (0..count).try_for_each(|_| self.number().map(drop))?;
                Text::Utf16(&start[..start.len() - self.0.len()])
            }
            _ => return Err(damaged("a string has no known encoding")),
        })
    }

    /// An event's type, and its fields.
    pub fn event(&mut self) -> Result<(u64, Cursor<'a>)> {
        let mut event = Cursor(self.take({ *self }.number()?)?);
        event.number()?;
        Ok((event.number()?, event))
    }
}

impl Text<'_> {
    /// Empty for a null, and for a constant, which only its chunk can look up.
    pub fn decode(self) -> String {
        match self {
            Self::Null | Self::Constant(_) => String::new(),
            // The JVM's symbols are in its modified UTF-8.
            Self::Utf8(bytes) => cesu8::from_java_cesu8(bytes)
                .unwrap_or_else(|_| String::from_utf8_lossy(bytes))
                .into(),
            Self::Latin1(bytes) => bytes.iter().copied().map(char::from).collect(),
            Self::Utf16(bytes) => {
                let mut cursor = Cursor(bytes);
                let units = std::iter::from_fn(|| cursor.number().ok().map(|unit| unit as u16));
                String::from_utf16_lossy(&units.collect::<Vec<_>>())
            }
        }
    }
}
