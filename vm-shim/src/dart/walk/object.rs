//! Reading the VM's objects, without knowing their classes. Offsets count from the header.

use stacktick_sys::memory::{Plain, read};
use stacktick_unwind::arch::WORD;

const HEAP_TAG: usize = 1;
/// The scavenger puts an object's new address, with this bit, in place of its header.
const FORWARDED: usize = 1;
const CLASS_ID_SHIFT: u32 = 12;
pub const CLASS_ID_MASK: usize = (1 << 20) - 1;

const STRING_LENGTH: usize = 8;
pub const STRING_DATA: usize = 16;
const ARRAY_LENGTH: usize = 16;
const ARRAY_DATA: usize = 24;

/// Something that was readable, and had the tag of a heap object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    pub address: usize,
    pub class_id: usize,
}

impl Object {
    pub fn new(tagged: usize) -> Option<Self> {
        let untag = |word: usize| (word % WORD == HEAP_TAG).then(|| word - HEAP_TAG);
        let mut address = untag(tagged)?;
        let mut header: usize = read(address)?;
        // Large arrays use the same bit for something else, and their headers are no addresses.
        if header & FORWARDED != 0
            && let Some((moved, its_header)) = untag(header).and_then(|at| Some((at, read(at)?)))
        {
            (address, header) = (moved, its_header);
        }
        Some(Self { address, class_id: header >> CLASS_ID_SHIFT & CLASS_ID_MASK })
    }

    /// The object that the word at `slot` points to.
    pub fn at(slot: usize) -> Option<Self> {
        Self::new(read(slot)?)
    }

    pub fn raw<T: Plain>(self, offset: usize) -> Option<T> {
        read(self.address.wrapping_add(offset))
    }

    pub fn field(self, offset: usize) -> Option<Self> {
        Self::new(self.raw(offset)?)
    }

    pub fn small_integer(self, offset: usize) -> Option<usize> {
        self.raw::<usize>(offset).filter(|word| word & HEAP_TAG == 0).map(|word| word >> 1)
    }

    pub fn element(self, index: usize) -> Option<Self> {
        (index < self.small_integer(ARRAY_LENGTH)?).then_some(())?;
        self.field(index.wrapping_mul(WORD).wrapping_add(ARRAY_DATA))
    }

    pub fn elements(self, most: usize) -> impl Iterator<Item = Self> {
        (0..most).map_while(move |index| self.element(index))
    }

    pub fn string_length(self) -> Option<usize> {
        self.small_integer(STRING_LENGTH)
    }

    /// Whether this is the string `name`, but for the key that makes a name private.
    pub fn spells(self, name: &str) -> bool {
        let byte = |index| self.raw::<u8>(STRING_DATA + index);
        let Some(length) = self.string_length() else { return false };
        (length == name.len() || length > name.len() && byte(name.len()) == Some(b'@'))
            && name.bytes().enumerate().all(|(index, expected)| byte(index) == Some(expected))
    }

    pub fn field_spells(self, offset: usize, name: &str) -> bool {
        self.field(offset).is_some_and(|text| text.spells(name))
    }
}

/// A cache key that stands for all of `words`.
pub fn key_of<const N: usize>(words: [usize; N]) -> u64 {
    words.into_iter().fold(N as u64, |key, word| {
        let product = u128::from(key ^ word as u64) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    })
}
