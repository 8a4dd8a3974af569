//! The options that tune `alloc`.

use std::ops::RangeInclusive;

use crate::Keep;

const USUAL_INTERVAL: u64 = 512 << 10;
const INTERVALS: RangeInclusive<u64> = 1000..=1 << 30;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocOptions {
    pub is_live: bool,
    interval: Option<u64>,
}

impl AllocOptions {
    pub fn interval(&self) -> u64 {
        self.interval.unwrap_or(USUAL_INTERVAL)
    }

    /// `1k` and `1KiB` both count.
    pub fn has_least_interval(&self) -> bool {
        self.interval() <= 1 << 10
    }

    pub fn set(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
        match (name, text) {
            ("live", "" | "yes" | "true") => self.is_live = true,
            ("live", "no" | "false") => self.is_live = false,
            ("live", _) => return Some(Err("choose yes or no".into())),
            ("alloc-interval", _) => match size(text).filter(|size| INTERVALS.contains(size)) {
                None => return Some(Err("give a size from 1kB to 1GiB, such as 64KiB".into())),
                size => self.interval = size,
            },
            _ => return None,
        }
        Some(Ok(()))
    }

    pub fn check(&self, is_asked_for: bool) -> Result<(), String> {
        match self.encode().next().filter(|_| !is_asked_for) {
            Some((name, _)) => Err(format!("{name} is about allocations; add the event alloc")),
            None => Ok(()),
        }
    }

    pub fn encode(&self) -> impl Iterator<Item = (&'static str, String)> {
        let live = self.is_live.then(|| ("live", "yes".to_owned()));
        live.into_iter().chain(self.interval.map(|size| ("alloc-interval", size.to_string())))
    }
}

fn size(text: &str) -> Option<u64> {
    // Here a bare `m` cannot mean minutes.
    match Keep::parse(text).or_else(|| Keep::parse(&format!("{text}b")))? {
        Keep::Bytes(size) => Some(size),
        Keep::Files(size) => Some(size),
        Keep::All => None,
    }
}
