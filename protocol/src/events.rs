//! The options that choose and tune events.

use std::ops::RangeInclusive;

use crate::sizes::parse_size;

const USUAL_ALLOC_INTERVAL: u64 = 512 << 10;
const ALLOC_INTERVALS: RangeInclusive<u64> = 1000..=1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Cpu,
    Wall,
    Alloc,
    Lock,
}

impl EventKind {
    const ALL: [Self; 4] = [Self::Cpu, Self::Wall, Self::Alloc, Self::Lock];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Alloc => "alloc",
            Self::Lock => "lock",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventOptions {
    asked: Vec<EventKind>,
    /// Whether allocations are followed until they are freed.
    pub is_live: bool,
    alloc_interval: Option<u64>,
}

impl EventOptions {
    pub(crate) const NAMES: &str = "event, live, alloc-interval";

    /// In the order in which they were asked for.
    pub fn kinds(&self) -> &[EventKind] {
        if self.asked.is_empty() { &[EventKind::Cpu] } else { &self.asked }
    }

    /// The mean number of bytes between samples.
    pub fn alloc_interval(&self) -> u64 {
        self.alloc_interval.unwrap_or(USUAL_ALLOC_INTERVAL)
    }

    /// `1k` and `1KiB` both count.
    pub fn has_least_alloc_interval(&self) -> bool {
        self.alloc_interval() <= 1 << 10
    }

    /// Gives `None` for another's option. An error is the cure for a bad value.
    pub(crate) fn set(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
        match (name, text) {
            ("event", _) => return Some(self.add(text)),
            ("live", "" | "yes" | "true") => self.is_live = true,
            ("live", "no" | "false") => self.is_live = false,
            ("live", _) => return Some(Err("choose yes or no".into())),
            ("alloc-interval", _) => {
                match parse_size(text).filter(|it| ALLOC_INTERVALS.contains(it)) {
                    None => return Some(Err("give a size from 1kB to 1GiB, such as 64KiB".into())),
                    size => self.alloc_interval = size,
                }
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    fn add(&mut self, name: &str) -> Result<(), String> {
        let kind = EventKind::ALL.into_iter().find(|kind| kind.name() == name);
        let cure = || match name {
            "live" => "use -e alloc --live, or in the agent event=alloc,live=yes".into(),
            _ => format!("choose from {}", EventKind::ALL.map(EventKind::name).join(", ")),
        };
        let kind = kind.ok_or_else(cure)?;
        if !self.asked.contains(&kind) {
            self.asked.push(kind);
        }
        Ok(())
    }

    /// Whether the options that were set fit together.
    pub(crate) fn check(&self) -> Result<(), String> {
        match self.about_allocations().next().filter(|_| !self.asked.contains(&EventKind::Alloc)) {
            Some((name, _)) => Err(format!("{name} is about allocations; add the event alloc")),
            None => Ok(()),
        }
    }

    fn about_allocations(&self) -> impl Iterator<Item = (&'static str, String)> {
        let live = self.is_live.then(|| ("live", "yes".to_owned()));
        live.into_iter().chain(self.alloc_interval.map(|size| ("alloc-interval", size.to_string())))
    }

    pub(crate) fn encode(&self) -> Vec<(&'static str, String)> {
        let events = self.asked.iter().map(|kind| ("event", kind.name().to_owned()));
        events.chain(self.about_allocations()).collect()
    }
}
