//! The bytes of DWARF sections, read within a budget.
//!
//! DWARF lets many small entries refer to one huge list, and nest without limit. Its parser
//! follows them all, so the limits on time, memory and stack are set here, beneath it.

use std::borrow::Cow;
use std::cell::Cell;

use addr2line::gimli::{
    self, EndianSlice, LittleEndian, Reader, ReaderOffsetId, Result, SectionId,
};

/// To look up every address of a real file takes about half a step for each byte of its sections.
const STEPS_PER_BYTE: usize = 4;
/// The limit for a file that is packed better than any real one.
const STEPS_PER_STORED_BYTE: usize = 32;
const BASE_STEPS: usize = 1 << 20;
/// A step reads one number, or this much of a string.
const TEXT_BYTES_PER_STEP: usize = 16;
/// Half of a Rust thread's stack, and enough for calls that are inlined a thousand deep.
const MAX_STACK_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Meter {
    /// `None` once the budget is overdrawn.
    steps_left: Cell<Option<usize>>,
    stack_start: usize,
    past_units: Cell<bool>,
}

impl Meter {
    pub fn new() -> Self {
        let past_units = Cell::new(false);
        Self { steps_left: Cell::new(Some(BASE_STEPS)), stack_start: stack_position(), past_units }
    }

    /// Adds the budget for sections of `size` bytes, from files of `stored` bytes.
    pub fn allow_for(&self, size: usize, stored: usize) {
        let steps = (STEPS_PER_BYTE * size).min(STEPS_PER_STORED_BYTE * stored);
        self.steps_left.set(self.steps_left.get().map(|left| left.saturating_add(steps)));
    }

    pub fn is_overdrawn(&self) -> bool {
        self.steps_left.get().is_none()
    }

    pub fn units_are_read(&self) {
        self.past_units.set(true);
    }

    #[inline]
    fn spend(&self, steps: usize) -> Result<()> {
        let has_stack = self.stack_start.abs_diff(stack_position()) < MAX_STACK_BYTES;
        let left = self.steps_left.get().and_then(|left| left.checked_sub(steps));
        self.steps_left.set(left.filter(|_| has_stack));
        self.steps_left.get().map(drop).ok_or(gimli::Error::Io)
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

#[derive(Clone, Copy, Debug)]
pub struct Metered<'a> {
    bytes: EndianSlice<'a, LittleEndian>,
    meter: &'a Meter,
    section: SectionId,
}

impl<'a> Metered<'a> {
    pub fn new(bytes: &'a [u8], meter: &'a Meter, section: SectionId) -> Self {
        Self { bytes: EndianSlice::new(bytes, LittleEndian), meter, section }
    }

    pub fn slice(&self) -> &'a [u8] {
        self.bytes.slice()
    }

    /// GNU ld moves the code that it discards to address 0, from where a long function would
    /// cover real ones. So 0 is read as the highest address, which other linkers use for this.
    fn zero_is_discarded(&self) -> bool {
        match self.section {
            SectionId::DebugLine => true,
            // Here zeros end a list.
            SectionId::DebugRanges | SectionId::DebugAranges => false,
            // A unit's base address can rightly be 0.
            _ => self.meter.past_units.get(),
        }
    }

    fn spend_text(&self, len: usize) -> Result<()> {
        self.meter.spend(1 + len / TEXT_BYTES_PER_STEP)
    }
}

impl Reader for Metered<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.meter.spend(1)?;
        self.bytes.read_slice(buffer)
    }

    fn read_address(&mut self, size: u8) -> Result<u64> {
        self.meter.spend(1)?;
        Ok(match self.bytes.read_address(size)? {
            0 if self.zero_is_discarded() => u64::MAX >> (64 - 8 * u32::from(size)),
            address => address,
        })
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let found = Reader::find(&self.bytes, byte);
        self.spend_text(found.unwrap_or(self.len())).and(found)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.spend_text(self.len()).and_then(|()| self.bytes.to_slice())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.spend_text(self.len()).and_then(|()| Reader::to_string(&self.bytes))
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        self.spend_text(self.len()).map(|()| self.bytes.to_string_lossy())
    }

    fn split(&mut self, len: usize) -> Result<Self> {
        Ok(Self { bytes: self.bytes.split(len)?, ..*self })
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn empty(&mut self) {
        self.bytes.empty();
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        self.bytes.truncate(len)
    }

    fn skip(&mut self, len: usize) -> Result<()> {
        self.bytes.skip(len)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.bytes.offset_from(base.bytes)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.bytes.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.bytes.lookup_offset_id(id)
    }
}
