//! Reads a whole recording, and says what it had to skip.

use std::io::{self, Read};

use memchr::memmem;
use prost::Message;
use rustc_hash::FxHashMap;

use super::chunk::{self, Chunk, Chunks};
use super::stream::{Assembly, Stream};
use super::{VERSION, header, wire};
use crate::Profile;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a stacktick recording; make one with `stacktick record`")]
    NotARecording,
    #[error(
        "it has format version {0}, and this stacktick reads up to {VERSION}; upgrade stacktick"
    )]
    TooNew(u8),
    #[error("it unpacks to far more than any recording of its size; record it again")]
    TooLarge,
}

/// Judges by the start of a file, and forgives damage to either of its first two signatures.
pub fn is_recording(start: &[u8]) -> bool {
    let early = &start[..start.len().min(4096)];
    start.starts_with(header::MAGIC) || memmem::find(early, chunk::MAGIC).is_some()
}

pub fn read(mut input: impl Read) -> Result<Profile, Error> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let header = header::Header::decode(&bytes);
    let mut assembly = Assembly::for_input_of(bytes.len());
    let mut streams: FxHashMap<u64, Stream> = FxHashMap::default();
    let mut intact = header.map_or(0, |_| header::LEN);
    let mut start = header.map(|header| header.run);
    for chunk in Chunks::new(&bytes) {
        if chunk.version > VERSION {
            return Err(Error::TooNew(chunk.version));
        }
        if let Some((body, unpacked)) = decode(&chunk) {
            assembly.spend(unpacked + size_of::<Stream>())?;
            if body.file_start_us > 0 {
                start = Some(body.file_start_us.saturating_mul(1000));
            }
            let stream = streams.entry(chunk.stream).or_insert_with(|| Stream::new(chunk.stream));
            stream.add(body, &mut assembly)?;
            intact += chunk.stored_len();
        }
    }
    streams.into_values().for_each(|stream| stream.end(&mut assembly));
    if intact == 0 && !is_recording(&bytes) {
        return Err(Error::NotARecording);
    }
    if intact < bytes.len() {
        let skipped = bytes.len() - intact;
        assembly.warn(format!(
            "the recording is cut or damaged: {skipped} of its {} bytes were skipped",
            bytes.len()
        ));
    }
    if let Some(errno @ 1..) = header.map(|header| header.write_error) {
        let cause = io::Error::from_raw_os_error(errno.into());
        assembly.warn(format!("sampling stopped early, as the recording could not grow: {cause}"));
    }
    Ok(Profile { run: header.map_or(0, |header| header.run), ..assembly.finish(start)? })
}

pub(super) fn decode(chunk: &Chunk) -> Option<(wire::Body, usize)> {
    let message = chunk.message()?;
    Some((wire::Body::decode(&message[..]).ok()?, message.len()))
}

/// Counts the samples of a recording that is still growing.
#[derive(Default)]
pub struct Tally {
    unread: Vec<u8>,
    samples: u64,
}

impl Tally {
    /// Reads `growing` to its present end, and returns the number of samples so far.
    pub fn update(&mut self, mut growing: impl Read) -> io::Result<u64> {
        growing.read_to_end(&mut self.unread)?;
        let mut chunks = Chunks::new(&self.unread);
        let blocks =
            chunks.by_ref().filter_map(|chunk| decode(&chunk)).flat_map(|(b, _)| b.samples);
        self.samples += blocks.map(|block| block.nodes.len() as u64).sum::<u64>();
        let consumed = self.unread.len() - chunks.remaining();
        self.unread.drain(..consumed);
        Ok(self.samples)
    }
}
