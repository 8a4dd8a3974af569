//! What a probe's sample is about. Its name travels within the sample, so that probes share no
//! table and a class may be unloaded at any time.

use stacktick_sampler::{RawFrame, Stack};

const CLASS: u8 = RawFrame::FIRST_VM_KIND - 1;
const PLAIN: u8 = CLASS - 1;
const BYTES_PER_FRAME: usize = 15;
const LONGEST_NAME: usize = 64 * BYTES_PER_FRAME;

/// What is allocated or waited for, which becomes the innermost frame.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// By the VM's own spelling, which its resolver turns into a name.
    Class(&'a [u8]),
    /// The C library's function that was called, or a marker in square brackets.
    Plain(&'a [u8]),
}

impl<'a> Subject<'a> {
    pub fn push(self, stack: &mut Stack) {
        self.frames().for_each(|frame| stack.push(frame));
    }

    pub fn frames(self) -> impl Iterator<Item = RawFrame> {
        let (kind, name) = match self {
            Self::Class(signature) => (CLASS, signature),
            Self::Plain(name) => (PLAIN, name),
        };
        name[..name.len().min(LONGEST_NAME)].chunks(BYTES_PER_FRAME).map(move |part| {
            let mut bytes = [0; 16];
            bytes[..part.len()].copy_from_slice(part);
            let bits = u128::from_le_bytes(bytes);
            RawFrame::new(kind, (bits >> 64) as usize, bits as u64)
        })
    }

    /// The subject at the top of a sample, and the frames after it. `name` lends the room.
    pub fn split<'f>(
        frames: &'f [RawFrame],
        name: &'a mut Vec<u8>,
    ) -> Option<(Self, &'f [RawFrame])> {
        let kind =
            frames.first().map(|frame| frame.kind()).filter(|&k| k == CLASS || k == PLAIN)?;
        let (parts, callers) =
            frames.split_at(frames.iter().take_while(|f| f.kind() == kind).count());
        let bits = |part: &RawFrame| (part.subject() as u128) << 64 | u128::from(part.detail());
        name.clear();
        name.extend(parts.iter().flat_map(|part| bits(part).to_le_bytes()).filter(|&b| b != 0));
        Some((if kind == CLASS { Self::Class(name) } else { Self::Plain(name) }, callers))
    }
}
