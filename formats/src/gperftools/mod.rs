//! The CPU profiles of gperftools: machine words with counts and addresses, and then the process's
//! memory map as text. They hold no names, so the symbolizer must find those.

mod maps;

use std::io::Read;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use stacktick_profile::{Event, Profile, Unit};

use self::maps::Maps;
use crate::error::{Error, Result};
use crate::import::{Import, observations};

const MAX_BYTES: u64 = 1 << 30;
/// The header starts with 0, the number of words that follow in it, and the version.
const START: [u64; 3] = [0, 3, 0];

fn damaged(problem: &str) -> Error {
    Error::damaged("gperftools", problem)
}

struct Words<'a> {
    bytes: &'a [u8],
    size: usize,
}

impl Words<'_> {
    fn next(&mut self) -> Result<u64> {
        let cut = "it has no end, as when the program did not call exit or ProfilerStop";
        let bytes = self.bytes.split_off(..self.size).ok_or_else(|| damaged(cut))?;
        let mut word = [0; 8];
        word[..self.size].copy_from_slice(bytes);
        Ok(u64::from_le_bytes(word))
    }
}

fn after_start(bytes: &[u8]) -> Option<Words<'_>> {
    [8, 4].into_iter().find_map(|size| {
        let mut words = Words { bytes, size };
        START
            .iter()
            .all(|&expected| words.next().is_ok_and(|word| word == expected))
            .then_some(words)
    })
}

pub fn recognizes(head: &[u8]) -> bool {
    after_start(head).is_some()
}

/// Binaries that are not where they ran are looked for in `folders`.
pub fn read(input: &mut dyn Read, mut import: Import, folders: &[PathBuf]) -> Result<Profile> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let mut words = after_start(&bytes).ok_or(Error::UnknownFormat)?;
    let (period_us, _padding) = (words.next()?, words.next()?);
    let mut records = Vec::new();
    loop {
        let (count, depth) = (words.next()?, words.next()?);
        let mut chain = Vec::new();
        for _ in 0..depth {
            import.work(1)?;
            chain.push(words.next()?);
        }
        import.spend(64 + 2 * size_of_val(&chain[..]))?;
        match chain[..] {
            [0] if count == 0 => break,
            [] => return Err(damaged("a sample has no address")),
            _ => records.push((count, chain)),
        }
    }

    let mut maps = Maps::new(&String::from_utf8_lossy(words.bytes), folders, &mut import)?;
    let period = period_us.saturating_mul(1000).max(1);
    let event = import.builder.event(Event { name: "cpu".into(), unit: Unit::Nanoseconds, period });
    let thread = import.builder.unknown_thread();
    let mut locations = FxHashMap::default();
    for (count, mut chain) in records {
        // Some versions add the interrupted address to a chain that starts with it already.
        if chain.get(1) == chain.first() {
            chain.remove(0);
        }
        let mut stack = None;
        for (depth, &address) in chain.iter().enumerate().rev() {
            // A return address may be on the next line, or in the next function.
            let address = address.saturating_sub(u64::from(depth > 0));
            let location = match locations.get(&address) {
                Some(&location) => location,
                None => *locations.entry(address).or_insert(maps.location(address, &mut import)?),
            };
            stack = import.extend(stack, [location])?;
        }
        let stack = stack.expect("a chain has an address");
        import.builder.sample(event, thread, stack, count).observations = observations(count);
    }
    Ok(import.builder.profile)
}
