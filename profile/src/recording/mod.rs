//! The recording: an append-only file of checksummed chunks. profile/FORMAT.md is its reference.

mod audit;
mod chunk;
mod header;
mod reader;
mod rotation;
mod sift;
mod stream;
mod symbols;
mod wire;
mod writer;

pub use header::{Header, Opening, RunFile};
pub use reader::{Error, Tally, is_recording, read};
pub use sift::{Sieve, Sifted};
pub use symbols::encode_symbols;
pub use wire::Ending;
pub use writer::{Clocks, Earlier, FunctionName, StreamWriter};
pub use writer::{WrittenCompilation, WrittenSample, WrittenSpan};

/// The format version that this build writes, and the newest that it reads.
pub const VERSION: u8 = 1;

/// Frames any bytes as a chunk, so that a fuzzer gets past the checksum.
#[cfg(fuzzing)]
pub fn seal_for_fuzzing(stream: u64, message: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    chunk::seal(stream, message, &mut out);
    out
}
