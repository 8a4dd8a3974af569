//! Framing: how messages are compressed and checksummed, and found again among damage.

use memchr::memmem;

use super::VERSION;

pub(super) const MAGIC: &[u8; 4] = b"\xf7tck";
const CHECKED_FROM: usize = 8;
const HEADER_LEN: usize = 20;
/// The longest message that a reader accepts. Decoded, a hostile one takes a hundred times this.
const MAX_MESSAGE: usize = 1 << 20;

/// Appends one chunk to `out`.
pub(super) fn seal(stream: u64, message: &[u8], out: &mut Vec<u8>) {
    let payload = lz4_flex::compress_prepend_size(message);
    let start = out.len();
    out.extend(MAGIC);
    out.extend([0; 4]);
    out.push(VERSION);
    out.extend(&(payload.len() as u32).to_le_bytes()[..3]);
    out.extend(stream.to_le_bytes());
    out.extend(payload);
    let checksum = crc32fast::hash(&out[start + CHECKED_FROM..]);
    out[start + MAGIC.len()..start + CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
}

pub(super) struct Chunk<'a> {
    pub version: u8,
    pub stream: u64,
    payload: &'a [u8],
}

impl Chunk<'_> {
    pub fn stored_len(&self) -> usize {
        HEADER_LEN + self.payload.len()
    }

    pub fn message(&self) -> Option<Vec<u8>> {
        let (len, block) = lz4_flex::block::uncompressed_size(self.payload).ok()?;
        // LZ4 expands by 255 times at most, so a larger claim is a lie that would cost time.
        (len <= MAX_MESSAGE && len <= 255 * block.len()).then_some(())?;
        lz4_flex::decompress(block, len).ok()
    }
}

/// The intact chunks of a file, in order.
pub(super) struct Chunks<'a> {
    rest: &'a [u8],
    /// How many more bytes may fail their checksum. Forged headers that each claim the rest of
    /// the file would otherwise take quadratic time.
    patience: usize,
}

impl<'a> Chunks<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, patience: (64 << 20) + 4 * bytes.len() }
    }

    /// The length of what follows the last chunk that was returned.
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn parse(&mut self, bytes: &'a [u8]) -> Option<Chunk<'a>> {
        let header = bytes.first_chunk::<HEADER_LEN>()?;
        let len = u32::from_le_bytes([header[9], header[10], header[11], 0]) as usize;
        let checked = bytes.get(CHECKED_FROM..HEADER_LEN + len)?;
        let patience = self.patience.checked_sub(len)?;
        if crc32fast::hash(checked).to_le_bytes() != header[MAGIC.len()..CHECKED_FROM] {
            self.patience = patience;
            return None;
        }
        let stream = u64::from_le_bytes(*header.last_chunk()?);
        Some(Chunk { version: header[8], stream, payload: &bytes[HEADER_LEN..HEADER_LEN + len] })
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Chunk<'a>;

    fn next(&mut self) -> Option<Chunk<'a>> {
        let bytes = self.rest;
        let (start, chunk) = memmem::find_iter(bytes, MAGIC)
            .find_map(|start| Some((start, self.parse(&bytes[start..])?)))?;
        self.rest = &bytes[start + chunk.stored_len()..];
        Some(chunk)
    }
}
