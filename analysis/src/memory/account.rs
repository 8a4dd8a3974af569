//! One process's resident size over time.

use std::ops::Range;

use rustc_hash::FxHashSet;
use stacktick_profile::query::process_name;
use stacktick_profile::{MemoryPart, MemoryReading, Profile};

use crate::words::{bytes, change_of_bytes, percent};

/// The starts of functions' names, by which an allocator that is linked in shows.
const ALLOCATORS: [(&str, &[&str]); 4] = [
    ("jemalloc", &["je_", "_rjem_", "os_pages_map", "extent_alloc"]),
    ("mimalloc", &["mi_", "_mi_"]),
    ("tcmalloc", &["tcmalloc::", "TCMalloc_"]),
    ("snmalloc", &["snmalloc::"]),
];
/// A smaller share of the resident size needs no remark.
const NOTABLE: f64 = 0.1;

pub struct Footprint {
    /// Only if the profile has several processes. Not escaped.
    pub process: Option<String>,
    /// In the order of time. There is at least one.
    pub readings: Vec<MemoryReading>,
    allocator: Option<&'static str>,
}

impl Footprint {
    /// That of the process which grew largest within that time.
    pub fn of(profile: &Profile, span: &Range<u64>) -> Option<Self> {
        let processes = profile.processes.rows();
        let pids = FxHashSet::from_iter(processes.iter().map(|process| process.pid));
        let all = || {
            profile
                .timeline
                .memory
                .iter()
                .filter(|it| span.contains(&it.time_ns) && pids.contains(&it.pid))
        };
        let pid = all().max_by_key(|reading| reading.account.total())?.pid;
        let mut readings = Vec::from_iter(all().filter(|it| it.pid == pid).copied());
        readings.sort_by_key(|reading| reading.time_ns);
        let process =
            processes.iter().rfind(|it| it.pid == pid).filter(|_| pids.len() > 1).map(process_name);
        let has =
            |start: &&str| profile.functions.rows().iter().any(|it| it.name.starts_with(start));
        let allocator = ALLOCATORS.iter().find(|it| it.1.iter().any(has)).map(|it| it.0);
        Some(Self { process, readings, allocator })
    }

    pub fn ends(&self) -> [&MemoryReading; 2] {
        [&self.readings[0], &self.readings[self.readings.len() - 1]]
    }

    /// Those that it has had at any time.
    pub fn parts(&self) -> impl Iterator<Item = MemoryPart> {
        MemoryPart::ALL
            .into_iter()
            .filter(|&part| self.readings.iter().any(|it| it.account[part] > 0))
    }

    /// For the header.
    pub fn line(&self) -> String {
        let ([first, last], peak) =
            (self.ends(), self.readings.iter().map(|it| it.account.total()).max());
        let (start, end) = (first.account.total(), last.account.total());
        let mut text = self.process.as_ref().map_or(String::new(), |name| format!("{name}: "));
        text += &format!("{} resident", bytes(end));
        if self.readings.len() > 1 {
            text += &format!(" ({})", change_of_bytes(start, end));
        }
        if let Some(peak) = peak.filter(|&peak| peak as f64 > end as f64 * (1.0 + NOTABLE)) {
            text += &format!(", at most {}", bytes(peak));
        }
        if last.limit > 0 {
            text += &format!(
                ", {} of the container's {}",
                percent(end as f64 / last.limit as f64),
                bytes(last.limit)
            );
        }
        let mut parts = Vec::from_iter(self.parts());
        parts.sort_by_key(|&part| std::cmp::Reverse(last.account[part]));
        let largest = parts
            .iter()
            .take(3)
            .map(|&part| format!("{} {}", part.name(), bytes(last.account[part])));
        format!("{text}; {}", Vec::from_iter(largest).join(", "))
    }

    /// What a reader could take amiss.
    pub fn remarks(&self) -> Vec<String> {
        let account = self.ends()[1].account;
        let is_notable = |part| account[part] as f64 > account.total() as f64 * NOTABLE;
        let allocator = self.allocator.filter(|_| is_notable(MemoryPart::Mappings)).map(|name| {
            format!("The other mappings are {name}'s. Their stacks are of the calls that needed a new one, whoever filled it")
        });
        let unexplained = is_notable(MemoryPart::Unexplained).then(|| {
            "Unexplained memory was mapped unseen: before the recording, without --live or -e nativemem, or by a direct system call".into()
        });
        allocator.into_iter().chain(unexplained).collect()
    }
}
