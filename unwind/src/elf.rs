//! What a loaded ELF object says of itself, read from its memory.

use core::ops::Range;

use crate::memory::read;

const MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
const PROGRAM_HEADERS_AT: usize = 32;
const PROGRAM_HEADER_COUNT_AT: usize = 56;
const PROGRAM_HEADER_SIZE: usize = 56;
const GNU_BUILD_ID: u32 = 3;
const GNU: u32 = u32::from_le_bytes(*b"GNU\0");

/// Where the build id lies in the object whose ELF header is at `start`.
pub(crate) fn build_id(start: usize, bias: usize) -> Option<Range<usize>> {
    (read::<u32>(start)? == MAGIC).then_some(())?;
    let headers = start.wrapping_add(read(start + PROGRAM_HEADERS_AT)?);
    (0..usize::from(read::<u16>(start + PROGRAM_HEADER_COUNT_AT)?)).find_map(|index| {
        let header = headers.wrapping_add(index * PROGRAM_HEADER_SIZE);
        (read::<u32>(header)? == libc::PT_NOTE).then_some(())?;
        let notes = bias.wrapping_add(read(header + 16)?);
        find_build_id(notes..notes.checked_add(read(header + 32)?)?)
    })
}

pub(crate) struct Segment {
    pub memory: Range<usize>,
    pub is_code: bool,
}

/// The loaded segments of the object whose ELF header is at `start`.
pub(crate) fn segments(start: usize, bias: usize) -> impl Iterator<Item = Segment> {
    let is_elf = read(start) == Some(MAGIC);
    let count = read::<u16>(start + PROGRAM_HEADER_COUNT_AT).filter(|_| is_elf).unwrap_or(0);
    (0..usize::from(count)).filter_map(move |index| {
        let headers = start.wrapping_add(read(start + PROGRAM_HEADERS_AT)?);
        let header = headers.wrapping_add(index * PROGRAM_HEADER_SIZE);
        if read::<u32>(header)? != libc::PT_LOAD {
            return None;
        }
        let first = bias.wrapping_add(read(header + 16)?);
        let is_code = read::<u32>(header + 4)? & libc::PF_X != 0;
        Some(Segment { memory: first..first.wrapping_add(read(header + 40)?), is_code })
    })
}

/// Where the last segment ends in the object whose ELF header is at `start`.
pub(crate) fn end(start: usize, bias: usize) -> Option<usize> {
    segments(start, bias).map(|segment| segment.memory.end).max()
}

fn find_build_id(mut notes: Range<usize>) -> Option<Range<usize>> {
    while !notes.is_empty() {
        let field = |index: usize| read::<u32>(notes.start + 4 * index);
        let content = notes.start + 12 + (field(0)? as usize).next_multiple_of(4);
        let content = content..content + field(1)? as usize;
        if (field(2)?, field(3)?) == (GNU_BUILD_ID, GNU) {
            return Some(content);
        }
        notes.start = content.end.next_multiple_of(4);
    }
    None
}

/// A loaded object's dynamic section.
#[derive(Clone, Copy)]
pub struct Dynamic {
    pub address: usize,
    pub bias: usize,
}

impl Dynamic {
    pub fn value(self, tag: u32) -> Option<usize> {
        let entries = (self.address..).step_by(2 * size_of::<usize>());
        let mut tags =
            entries.map_while(|at| Some((at, read::<usize>(at).filter(|&tag| tag != 0)?)));
        read(tags.find(|entry| entry.1 == tag as usize)?.0 + size_of::<usize>())
    }

    /// The loader adds the bias to these in place, except where the section is read-only.
    pub fn pointer(self, tag: u32) -> Option<usize> {
        self.value(tag).map(|value| if value < self.bias { value + self.bias } else { value })
    }
}
