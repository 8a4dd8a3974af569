//! Copies a recording without some of its samples.

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{self, Chunks};
use super::reader::decode;
use super::stream::{Assembly, Stream, cell};
use super::{Error, header, wire};
use crate::Profile;

/// A recording that has been unpacked, and is yet to be sifted.
pub struct Sieve {
    /// It has every sample that was written, even if it was withdrawn, in the order of the file.
    pub profile: Profile,
    header: Vec<u8>,
    chunks: Vec<(u64, wire::Body)>,
}

pub struct Sifted {
    /// The header and the first chunk.
    pub opening: Vec<u8>,
    /// They may also be appended to another recording, which then has their processes too.
    pub chunks: Vec<u8>,
}

impl Sieve {
    pub fn new(bytes: &[u8]) -> Result<Self, Error> {
        header::Header::decode(bytes).ok_or(Error::NotARecording)?;
        let bodies = || Chunks::new(bytes).filter_map(|it| Some((it.stream, decode(&it)?.0)));
        let mut assembly = Assembly::for_input_of(bytes.len());
        let mut streams = FxHashMap::<u64, Stream>::default();
        for (stream, body) in bodies() {
            let body = wire::Body { withdrawn: Vec::new(), ..body };
            streams
                .entry(stream)
                .or_insert_with(|| Stream::new(stream))
                .add(body, &mut assembly)?;
        }
        let (header, chunks) = (bytes[..header::LEN].to_vec(), bodies().collect());
        Ok(Self { profile: assembly.finish(None)?, header, chunks })
    }

    /// `kept` has an entry for each of the profile's samples. A pause stays if its start, in Unix
    /// nanoseconds, passes `keeps_pause`. The CPU time of dropped samples no longer counts as used.
    pub fn sift(mut self, kept: &[bool], keeps_pause: impl Fn(u64) -> bool) -> Sifted {
        let mut kept = kept.iter().copied();
        let mut dropped_us = FxHashMap::<u64, u64>::default();
        let mut waits = FxHashSet::default();
        for (stream, body) in self.chunks.iter_mut().filter(|(_, body)| !body.symbols) {
            let dropped_us = dropped_us.entry(*stream).or_default();
            for block in &mut body.samples {
                let rows = Vec::from_iter(kept.by_ref().take(block.nodes.len()));
                let before = weight_of(block);
                keep_rows(block, &rows);
                match &*block.event {
                    "cpu" => *dropped_us += (before - weight_of(block)) * block.period / 1000,
                    "lock" => {
                        waits.extend(block.nodes.iter().map(|&it| (*stream, body.generation, it)))
                    }
                    _ => {}
                }
            }
            body.cpu_us = body.cpu_us.saturating_sub(*dropped_us);
            body.pauses.retain(|pause| keeps_pause(pause.start_us.saturating_mul(1000)));
        }
        let mut sifted = Sifted { opening: self.header, chunks: Vec::new() };
        for (stream, mut body) in self.chunks {
            // A wait's samples may come in a later chunk than the looks at its holder.
            body.holdings.retain(|it| waits.contains(&(stream, body.generation, it.node)));
            let out = if body.file_start_us > 0 { &mut sifted.opening } else { &mut sifted.chunks };
            chunk::seal(stream, &body.encode_to_vec(), out);
        }
        sifted
    }
}

fn weight_of(block: &wire::Samples) -> u64 {
    block.nodes.len() as u64 + block.extra_weights.iter().sum::<u64>()
}

fn keep_rows(block: &mut wire::Samples, kept: &[bool]) {
    /// A column that ends early stays so.
    fn keep<T>(column: &mut Vec<T>, kept: &[bool]) {
        let mut kept = kept.iter();
        column.retain(|_| kept.next() == Some(&true));
    }
    // Each time counts from the one before.
    let (mut times, mut step) = (Vec::new(), 0);
    for (row, &is_kept) in kept.iter().enumerate() {
        step += cell(&block.times, row);
        if is_kept {
            times.push(std::mem::take(&mut step));
        }
    }
    block.times = times;
    keep(&mut block.threads, kept);
    keep(&mut block.nodes, kept);
    keep(&mut block.extra_weights, kept);
    keep(&mut block.label_sets, kept);
    keep(&mut block.states, kept);
    keep(&mut block.keys, kept);
    keep(&mut block.sightings, kept);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::read;

    const FIXTURE: &[u8] = include_bytes!("../../tests/fixtures/version-1.tick");

    fn sifted(keep: impl Fn(usize) -> bool) -> Profile {
        let sieve = Sieve::new(FIXTURE).unwrap();
        let kept = Vec::from_iter((0..sieve.profile.samples.len()).map(keep));
        let Sifted { opening, chunks } = sieve.sift(&kept, |_| true);
        read(&[opening, chunks].concat()[..]).unwrap()
    }

    #[test]
    fn the_samples_that_stay_keep_their_times_weights_and_labels() {
        let whole = read(FIXTURE).unwrap();
        assert_eq!(sifted(|_| true), whole);
        let halves = [0, 1].map(|half| sifted(|at| at % 2 == half).samples);
        assert!(halves.iter().all(|half| !half.is_empty()));
        assert_eq!(halves[0].len() + halves[1].len(), whole.samples.len());
        assert!(halves.concat().iter().all(|sample| whole.samples.contains(sample)));
    }
}
