//! The options that choose and tune events.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::sizes::parse_size;

const USUAL_ALLOC_INTERVAL: u64 = 512 << 10;
const ALLOC_INTERVALS: RangeInclusive<u64> = 1000..=1 << 30;
const USUAL_RETAINERS_LIMIT: Duration = Duration::from_secs(5);
const RETAINERS_LIMITS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Cpu,
    Wall,
    Alloc,
    Nativemem,
    Lock,
    Pause,
}

impl EventKind {
    const ALL: [Self; 6] =
        [Self::Cpu, Self::Wall, Self::Alloc, Self::Nativemem, Self::Lock, Self::Pause];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Alloc => "alloc",
            Self::Nativemem => "nativemem",
            Self::Lock => "lock",
            Self::Pause => "pause",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventOptions {
    asked: Vec<EventKind>,
    /// Whether allocations are followed until they are freed.
    pub is_live: bool,
    alloc_interval: Option<u64>,
    /// For how long a JVM may be stopped, to find what holds its objects.
    pub retainers: Option<Duration>,
    traces: Vec<String>,
}

impl EventOptions {
    pub(crate) const NAMES: &str = "event, live, alloc-interval, retainers, trace";

    /// In the order in which they were asked for.
    pub fn kinds(&self) -> &[EventKind] {
        if self.asked.is_empty() { &[EventKind::Cpu] } else { &self.asked }
    }

    pub fn has(&self, kind: EventKind) -> bool {
        self.kinds().contains(&kind)
    }

    pub fn is_about_memory(&self) -> bool {
        self.has(EventKind::Alloc) || self.has(EventKind::Nativemem)
    }

    /// Who looks for a leak need not know which kind it is.
    pub fn has_nativemem(&self) -> bool {
        self.has(EventKind::Nativemem) || self.is_live
    }

    /// The mean number of bytes between samples.
    pub fn alloc_interval(&self) -> u64 {
        self.alloc_interval.unwrap_or(USUAL_ALLOC_INTERVAL)
    }

    /// Each is `Class.method`, where the class may lack its package and `*` stands for any text.
    pub fn traces(&self) -> &[String] {
        &self.traces
    }

    /// An error is the cure.
    pub(crate) fn add_trace(&mut self, text: &str) -> Result<(), &'static str> {
        // As an IDE copies it, or a stack trace or a class file has it.
        let text = text.trim().trim_end_matches("()").replace("::", ".").replace(['#', '/'], ".");
        let (class, method) = text.rsplit_once('.').unwrap_or_default();
        if text.contains('(') {
            return Err("leave out the parameters, as all methods of the name are traced");
        } else if method.starts_with('<') {
            return Err("constructors and initializers cannot be traced; name a method");
        } else if class.is_empty()
            || method.is_empty()
            || text.contains([' ', '\t', '\n', ',', '='])
        {
            return Err(
                "name one method, as Cart.total or com.shop.Cart.*, and repeat the option for more",
            );
        } else if class.chars().all(|it| it == '*' || it == '.') {
            return Err(
                "name a class or a package, as each class that is traced stops the JVM briefly",
            );
        }
        if !self.traces.contains(&text) {
            self.traces.push(text);
        }
        Ok(())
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
            ("retainers", "" | "yes" | "true") => self.retainers = Some(USUAL_RETAINERS_LIMIT),
            ("retainers", "no" | "false") => self.retainers = None,
            ("retainers", _) => {
                match humantime::parse_duration(text)
                    .ok()
                    .filter(|it| RETAINERS_LIMITS.contains(it))
                {
                    None => return Some(Err("give the longest stop, from 1ms to 20s".into())),
                    limit => self.retainers = limit,
                }
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    fn add(&mut self, name: &str) -> Result<(), String> {
        let kind = EventKind::ALL.into_iter().find(|kind| kind.name() == name);
        let cure = || {
            match name {
            "live" => "use -e alloc --live, or in the agent event=alloc,live=yes".into(),
            "nativemem-live" => "use -e nativemem --live, or in the agent event=nativemem,live=yes".into(),
            "retained" => "use -e alloc --live --retainers, or in the agent event=alloc,live=yes,retainers=yes".into(),
            _ => format!("choose from {}", EventKind::ALL.map(EventKind::name).join(", ")),
        }
        };
        let kind = kind.ok_or_else(cure)?;
        if !self.asked.contains(&kind) {
            self.asked.push(kind);
        }
        Ok(())
    }

    /// Whether the options that were set fit together.
    pub(crate) fn check(&self) -> Result<(), String> {
        match self.about_allocations().next() {
            Some((name, _)) if !self.is_about_memory() => {
                Err(format!("{name} is about allocations; add the event alloc or nativemem"))
            }
            _ if self.retainers.is_some() && !self.is_live => {
                Err("retainers is about what survives; add --live, or in the agent live=yes".into())
            }
            _ => Ok(()),
        }
    }

    fn about_allocations(&self) -> impl Iterator<Item = (&'static str, String)> {
        let live = self.is_live.then(|| ("live", "yes".to_owned()));
        let interval = self.alloc_interval.map(|size| ("alloc-interval", size.to_string()));
        let retainers =
            self.retainers.map(|limit| ("retainers", format!("{}ms", limit.as_millis())));
        [live, interval, retainers].into_iter().flatten()
    }

    pub(crate) fn encode(&self) -> Vec<(&'static str, String)> {
        let events = self.asked.iter().map(|kind| ("event", kind.name().to_owned()));
        let traces = self.traces.iter().map(|trace| ("trace", trace.clone()));
        events.chain(self.about_allocations()).chain(traces).collect()
    }
}
