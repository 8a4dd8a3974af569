//! HotSpot's compressed numbers: the UNSIGNED5 coding of the Pack200 specification.

use stacktick_sys::memory::read;

use super::layout::Layout;
use super::release::Change;

const FIRST_HIGH_BYTE: u8 = 192;
const BITS_PER_HIGH_BYTE: u32 = 6;
const LONGEST: u32 = 5;

pub struct Stream {
    at: usize,
    /// 1 where the byte 0 is never used.
    excluded: u8,
}

impl Stream {
    pub fn new(layout: &Layout, at: usize) -> Self {
        Self { at, excluded: layout.release.has(Change::NonZeroStreams).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.at = self.at.wrapping_add(1);
        read(self.at.wrapping_sub(1))
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..LONGEST {
            let byte = self.byte()?;
            sum = sum.wrapping_add(
                u32::from(byte.checked_sub(self.excluded)?) << (index * BITS_PER_HIGH_BYTE),
            );
            if byte < FIRST_HIGH_BYTE {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }
}
