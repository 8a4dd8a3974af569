//! The options that choose and tune events.

use super::alloc::AllocOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cpu,
    Wall,
    Alloc,
    Lock,
}

impl Kind {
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
    asked: Vec<Kind>,
    pub(super) alloc: AllocOptions,
}

impl EventOptions {
    pub(crate) const NAMES: &str = "event, live, alloc-interval";

    /// In the order in which they were asked for.
    pub(crate) fn kinds(&self) -> &[Kind] {
        if self.asked.is_empty() { &[Kind::Cpu] } else { &self.asked }
    }

    pub fn has_least_alloc_interval(&self) -> bool {
        self.alloc.has_least_interval()
    }

    /// Gives `None` for another's option. An error is the cure for a bad value.
    pub(crate) fn set(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
        match name {
            "event" => Some(self.add(text)),
            _ => self.alloc.set(name, text),
        }
    }

    fn add(&mut self, name: &str) -> Result<(), String> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name);
        let cure = || match name {
            "live" => "use -e alloc --live, or in the agent event=alloc,live=yes".into(),
            _ => format!("choose from {}", Kind::ALL.map(Kind::name).join(", ")),
        };
        let kind = kind.ok_or_else(cure)?;
        if !self.asked.contains(&kind) {
            self.asked.push(kind);
        }
        Ok(())
    }

    /// Whether the options that were set fit together.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.alloc.check(self.asked.contains(&Kind::Alloc))
    }

    pub(crate) fn encode(&self) -> Vec<(&'static str, String)> {
        let events = self.asked.iter().map(|kind| ("event", kind.name().to_owned()));
        events.chain(self.alloc.encode()).collect()
    }
}
