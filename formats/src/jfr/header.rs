//! The start of a chunk: the only part whose numbers have a fixed size.

use super::damaged;
use crate::error::{Error, Result};

pub const MAGIC: &[u8] = b"FLR\0";
const VERSION: [u8; 4] = [0, 2, 0, 0];
/// The chunk is finished, and its numbers have a variable length.
const FLAGS: [u8; 4] = [0, 0, 0, 1];

/// Positions count from the start of the chunk.
#[derive(Clone, Copy)]
pub struct Header {
    pub size: u64,
    pub checkpoint_position: u64,
    pub metadata_position: u64,
    pub start_unix_ns: u64,
    pub duration_ns: u64,
    pub start_ticks: u64,
    pub ticks_per_second: u64,
}

impl Header {
    pub const LEN: usize = 68;

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.len() < Self::LEN || !bytes.starts_with(MAGIC) {
            return Err(damaged("a chunk has no header"));
        }
        let major = u16::from_be_bytes([bytes[4], bytes[5]]);
        if !matches!(major, 1 | 2) {
            return Err(Error::Unsupported(format!(
                "has JFR version {major}, and only 1 and 2 can be read; record with OpenJDK 8u262 or later"
            )));
        }
        let field = |index: usize| u64::from_be_bytes(bytes.as_chunks().0[1 + index]);
        let header = Self {
            size: field(0),
            checkpoint_position: field(1),
            metadata_position: field(2),
            start_unix_ns: field(3),
            duration_ns: field(4),
            start_ticks: field(5),
            ticks_per_second: field(6),
        };
        if header.size <= Self::LEN as u64 || header.metadata_position == 0 {
            return Err(damaged("a chunk was never finished"));
        }
        if header.ticks_per_second == 0 {
            return Err(damaged("a chunk's clock has no rate"));
        }
        Ok(header)
    }

    pub fn encode(&self) -> Vec<u8> {
        let fields = [
            self.size,
            self.checkpoint_position,
            self.metadata_position,
            self.start_unix_ns,
            self.duration_ns,
            self.start_ticks,
            self.ticks_per_second,
        ];
        [MAGIC, &VERSION, fields.map(u64::to_be_bytes).as_flattened(), &FLAGS].concat()
    }

    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let nanoseconds = u128::from(ticks) * 1_000_000_000 / u128::from(self.ticks_per_second);
        nanoseconds.try_into().unwrap_or(u64::MAX)
    }

    pub fn unix_ns(&self, ticks: u64) -> u64 {
        let distance = self.nanoseconds(ticks.abs_diff(self.start_ticks));
        match ticks >= self.start_ticks {
            true => self.start_unix_ns.saturating_add(distance),
            false => self.start_unix_ns.saturating_sub(distance),
        }
    }
}
