//! The search table, and the entries that it leads to.

use core::ops::Range;

use super::reader::Reader;
use crate::arch::prefetch;
use stacktick_sys::memory::read;

/// Pairs of 32-bit offsets from the header, which is what every linker writes.
const TABLE_ENCODING: u8 = 0x3b;
const TABLE_ROW: usize = 8;
const FAN_OUT: usize = 12;
const LONGEST_AUGMENTATION: usize = 8;

/// The addresses of the entries, from the last function that starts at or before `address` on.
#[inline(always)]
pub fn from(
    header: usize,
    bounds: &Range<usize>,
    address: usize,
) -> Option<impl Iterator<Item = Option<usize>> + use<>> {
    let mut reader = Reader::new(header, bounds)?;
    let [version, frames_encoding, count_encoding, encoding] = reader.next::<u32>()?.to_le_bytes();
    (version == 1 && encoding == TABLE_ENCODING).then_some(())?;
    reader.number(frames_encoding)?;
    let mut count = reader.number(count_encoding).filter(|&count| count > 0)?;
    let mut row = reader.take(count.checked_mul(TABLE_ROW)?)?.at;
    let field = move |at: usize| Some(header.wrapping_add(read::<i32>(at)? as usize));
    // Each probe misses the cache, and misses overlap, so a level makes many at once.
    while count > 1 {
        let (first, stride) = (row, count.div_ceil(FAN_OUT));
        let probes = (stride..count).step_by(stride);
        probes.clone().for_each(|index| prefetch(first + index * TABLE_ROW));
        let passed = probes.take_while(|index| {
            field(first + index * TABLE_ROW).is_some_and(|start| start <= address)
        });
        let index = passed.last().unwrap_or(0);
        (row, count) = (first + index * TABLE_ROW, stride.min(count - index));
    }
    Some((row..reader.at).step_by(TABLE_ROW).map(move |row| field(row + 4)))
}

/// A common information entry.
pub struct Common {
    pub code_unit: usize,
    pub data_unit: isize,
    /// The number under which the rules speak of the return address.
    pub return_column: usize,
    pub pointer_encoding: u8,
    pub is_signal_frame: bool,
    has_extra_data: bool,
    pub program: Reader,
}

/// A frame description entry.
pub struct Function {
    pub common: Common,
    pub code: Range<usize>,
    pub program: Reader,
}

fn body(entry: usize, bounds: &Range<usize>) -> Option<Reader> {
    let mut reader = Reader::new(entry, bounds)?;
    let length = reader.next::<u32>()?;
    reader.take(length as usize)
}

impl Function {
    pub fn parse(entry: usize, bounds: &Range<usize>) -> Option<Self> {
        let mut reader = body(entry, bounds)?;
        let common = reader.at.checked_sub(reader.next::<u32>()? as usize)?;
        let common = Common::parse(body(common, bounds)?)?;
        let start = reader.pointer(common.pointer_encoding)?;
        let code = start..start.checked_add(reader.number(common.pointer_encoding)?)?;
        if common.has_extra_data {
            reader.block()?;
        }
        Some(Self { common, code, program: reader })
    }
}

impl Common {
    fn parse(mut reader: Reader) -> Option<Self> {
        let (0, version @ (1 | 3 | 4)) = (reader.next::<u32>()?, reader.next::<u8>()?) else {
            return None;
        };
        let mut letters = reader.clone();
        (0..LONGEST_AUGMENTATION).find(|_| reader.next::<u8>() == Some(0))?;
        if version == 4 {
            let _address_and_segment_sizes: u16 = reader.next()?;
        }
        let (code_unit, data_unit) = (reader.unsigned()?, reader.signed()?);
        let return_column = reader.unsigned()?;
        let (mut pointer_encoding, mut is_signal_frame) = (0, false);
        let has_extra_data = letters.next::<u8>()? == b'z';
        if has_extra_data {
            let mut data = reader.block()?;
            loop {
                match letters.next::<u8>()? {
                    b'R' => pointer_encoding = data.next()?,
                    b'S' => is_signal_frame = true,
                    // AArch64's marks for a second signing key, and for a tagged stack.
                    b'B' | b'G' => {}
                    b'L' => _ = data.next::<u8>()?,
                    b'P' => _ = data.next().and_then(|encoding| data.number(encoding))?,
                    _ => break,
                }
            }
        }
        let program = reader;
        Some(Self {
            code_unit,
            data_unit,
            return_column,
            pointer_encoding,
            is_signal_frame,
            has_extra_data,
            program,
        })
    }
}
