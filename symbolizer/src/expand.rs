//! Compressed sections, expanded within a limit.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use lzma_rust2::XzReader;
use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64};
use ruzstd::decoding::StreamingDecoder;

use crate::error::{Error, Result};

/// Real debug sections shrink by a factor of 3 to 15. Small ones may shrink by any.
const MAX_RATIO: u64 = 64;
const ALWAYS_ALLOWED: u64 = 16 << 20;
const MAX_SIZE: u64 = 4 << 30;
/// Enough for the dictionary of `xz -9`.
const MAX_XZ_MEMORY_KIB: u32 = 80 << 10;

/// A section with the flag `SHF_COMPRESSED`.
pub fn section(stored: &[u8]) -> Result<Vec<u8>> {
    // Copied, because linkers do not always align the header.
    let mut aligned = [0u64; size_of::<CompressionHeader64<LE>>() / 8];
    let header = object::bytes_of_slice_mut(&mut aligned);
    let (start, stream) = stored.split_at_checked(header.len()).ok_or_else(no_header)?;
    header.copy_from_slice(start);
    let (header, _) = object::from_bytes::<CompressionHeader64<LE>>(header).or(Err(no_header()))?;
    let size = header.ch_size.get(LE);
    match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => exactly(size, stream, ZlibDecoder::new(stream)),
        elf::ELFCOMPRESS_ZSTD => exactly(size, stream, ZstdFrames { rest: stream, frame: None }),
        other => Err(damaged(format_args!("unknown method {other}"))),
    }
}

/// An older `.zdebug_` section: `ZLIB`, the size in big-endian order, and the stream.
pub fn gnu_section(stored: &[u8]) -> Result<Vec<u8>> {
    let (size, stream) =
        stored.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).ok_or_else(no_header)?;
    exactly(u64::from_be_bytes(*size), stream, ZlibDecoder::new(stream))
}

pub fn xz(stream: &[u8]) -> Result<Vec<u8>> {
    let limit = limit_for(stream);
    let bytes = one_byte_past(limit, XzReader::new_mem_limit(stream, false, MAX_XZ_MEMORY_KIB))?;
    if bytes.len() as u64 > limit { Err(Error::Bomb(limit)) } else { Ok(bytes) }
}

fn limit_for(stream: &[u8]) -> u64 {
    (stream.len() as u64 * MAX_RATIO).clamp(ALWAYS_ALLOWED, MAX_SIZE)
}

fn exactly(size: u64, stream: &[u8], decoder: impl Read) -> Result<Vec<u8>> {
    if size > limit_for(stream) {
        return Err(Error::Bomb(limit_for(stream)));
    }
    let bytes = one_byte_past(size, decoder)?;
    if bytes.len() as u64 == size { Ok(bytes) } else { Err(damaged("its size is wrong")) }
}

/// Memory grows with what the stream really holds, and running out of it is an error.
fn one_byte_past(size: u64, decoder: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder.take(size + 1).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

fn damaged(cause: impl ToString) -> Error {
    Error::Compression(cause.to_string())
}

fn no_header() -> Error {
    damaged("it has no header")
}

/// Linkers that compress in parallel write several frames, and a decoder reads only one.
struct ZstdFrames<'a> {
    rest: &'a [u8],
    frame: Option<StreamingDecoder<&'a [u8], ruzstd::decoding::FrameDecoder>>,
}

impl Read for ZstdFrames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.frame {
                let count = frame.read(buffer)?;
                if count > 0 || buffer.is_empty() {
                    return Ok(count);
                }
                self.rest = frame.get_ref();
            }
            if self.rest.is_empty() {
                return Ok(0);
            }
            self.frame = Some(StreamingDecoder::new(self.rest).map_err(std::io::Error::other)?);
        }
    }
}
