//! What the VM says of its safepoints at one moment. It counts them for `jstat`. What each is for, it
//! keeps in variables that only its symbol table names.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_sys::memory::{c_bytes, c_string, follow, order_reads, read};
use stacktick_sys::time;
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::WORD;

use super::variables;
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::release::Change;
use crate::jvm::unforked::Unforked;

/// Of those that collections leave between two looks.
const MOST_READINGS: usize = 256;
const MOST_COUNTERS: usize = 4096;
const TRACING: &str = "_ZN16SafepointTracing";
const OPERATIONS_TABLE: &[u8] = b"_ZTV";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Running,
    Reaching,
    Stopped,
}

#[derive(Clone, Copy)]
enum Operation {
    /// An index into the VM's names.
    Numbered(u32),
    /// By the address of its class's virtual functions.
    OfClass(usize),
}

#[derive(Clone, Copy)]
pub struct Reading {
    /// Of the monotonic clock.
    pub time: Duration,
    /// How many have begun. The times, in nanoseconds, are added to as each is reached and ends.
    pub count: u64,
    pub reaching: u64,
    pub stopped: u64,
    /// These are of the last that has begun, where they are known.
    pub phase: Option<Phase>,
    /// When it began, was reached and ended, as far as its phase says.
    pub times: Option<[u64; 3]>,
    operation: Option<Operation>,
    /// If it was taken as a collection started or ended: that one's cause.
    collection: Option<[u8; 48]>,
}

/// Addresses.
#[derive(Clone, Copy)]
struct Counters {
    count: usize,
    reaching: usize,
    stopped: usize,
    /// Of the collection under way, and of the last.
    causes: [usize; 2],
}

/// Addresses, which depend on the release.
struct Details {
    state: usize,
    /// When the last one began, was reached and ended.
    times: Option<[usize; 3]>,
    number: Option<usize>,
    names: Option<Range<usize>>,
    current: Option<usize>,
    classes: Vec<(Range<usize>, String)>,
}

pub struct Safepoints {
    layout: &'static Layout,
    counters: OnceLock<Counters>,
    details: OnceLock<Option<Details>>,
    /// It never grows, since the VM's thread adds to it.
    left: Unforked<Vec<Reading>>,
    /// They stand in for the counters of a VM that keeps none, and only count collections.
    own: [AtomicU64; 3],
    collection_start: AtomicU64,
}

impl Safepoints {
    pub fn new(layout: &'static Layout) -> Self {
        let (counters, details, left, own, collection_start): (_, _, Unforked<Vec<_>>, _, _) =
            Default::default();
        left.lock().into_iter().for_each(|mut left| left.reserve(MOST_READINGS));
        Self { layout, counters, details, left, own, collection_start }
    }

    /// Whether it has the VM's own counters.
    pub fn counts_all(&self) -> bool {
        self.counters.get().is_some_and(|counters| counters.count != self.own[0].as_ptr() as usize)
    }

    /// Whether the time that it takes to reach a safepoint is also counted as stopped.
    pub fn counts_reaching_twice(&self) -> bool {
        !self.layout.release.has(Change::SafepointTracing)
    }

    /// `None` until the VM has made them.
    fn counters(&self) -> Option<Counters> {
        if self.counters.get().is_none() {
            let [count, reaching, stopped] = self.own.each_ref().map(|own| own.as_ptr() as usize);
            let found = match read::<u8>(self.layout.outside.has_counters)? {
                0 => Counters { count, reaching, stopped, causes: [0; 2] },
                _ => Counters {
                    count: self.counter("sun.rt.safepoints")?,
                    reaching: self.counter("sun.rt.safepointSyncTime")?,
                    stopped: self.counter("sun.rt.safepointTime")?,
                    causes: [self.counter("sun.gc.cause")?, self.counter("sun.gc.lastCause")?],
                },
            };
            let _ = self.counters.set(found);
        }
        self.counters.get().copied()
    }

    /// The file that `jstat` reads starts with the offset and the number of its entries. Each of
    /// those starts with its length, and has the offsets of its name and of its value.
    fn counter(&self, name: &str) -> Option<usize> {
        let number = |at| read::<u32>(at).map(|number| number as usize);
        let start = follow(self.layout.outside.counters?)?;
        let entries =
            std::iter::successors(Some(start + number(start + 24)?), |&at| Some(at + number(at)?));
        let is_it = |&at: &usize| {
            number(at + 4).is_some_and(|offset| c_bytes(at + offset).eq(name.bytes()))
        };
        let entry = entries.take(number(start + 28)?.min(MOST_COUNTERS)).find(is_it)?;
        Some(entry + number(entry + 16)?)
    }

    /// The word that changes once the safepoint under way is reached.
    pub fn reaching_counter(&self) -> Option<usize> {
        Some(self.counters().filter(|_| self.counts_all())?.reaching)
    }

    /// Returns whether there are any. `address` lies in the VM's library, whose file it reads.
    pub fn load_details(&self, address: usize) -> bool {
        if self.details.get().is_none() {
            let _ = self.details.set(Details::find(address));
        }
        matches!(self.details.get(), Some(Some(_)))
    }

    pub fn read(&self) -> Option<Reading> {
        let (counters, details) = (self.counters()?, self.details.get().and_then(Option::as_ref));
        let totals =
            || Some([read(counters.count)?, read(counters.reaching)?, read(counters.stopped)?]);
        let attempt = |_| {
            let before = totals()?;
            order_reads();
            let latest = details.filter(|_| self.counts_all()).map(Details::of_latest);
            order_reads();
            (totals()? == before).then(|| (before, latest.unwrap_or_default()))
        };
        let ([count, reaching, stopped], (phase, times, operation)) = (0..3).find_map(attempt)?;
        Some(Reading {
            time: time::now(),
            count,
            reaching,
            stopped,
            phase,
            times,
            operation,
            collection: None,
        })
    }

    /// On the VM's thread, which must not wait or allocate.
    pub fn collection_starts(&self) {
        self.own[0].fetch_add(1, Relaxed);
        self.collection_start.store(time::now().as_nanos() as u64, Relaxed);
        self.leave_reading(false);
    }

    /// Some collectors set their cause only after the start, and take it back before the end.
    fn leave_reading(&self, is_end: bool) -> Option<()> {
        let ([current, last], mut cause) = (self.counters()?.causes, [0; _]);
        let is_set = !c_bytes(current).eq(*b"No GC");
        c_string(
            if is_set {
                current
            } else if is_end {
                last
            } else {
                0
            },
            &mut cause,
        );
        let reading =
            Reading { phase: Some(Phase::Stopped), collection: Some(cause), ..self.read()? };
        let mut left = self.left.try_lock()?;
        (left.len() < MOST_READINGS).then(|| left.push(reading))
    }

    pub fn collection_ends(&self) {
        self.leave_reading(true);
        if let start @ 1.. = self.collection_start.swap(0, Relaxed) {
            self.own[2].fetch_add((time::now().as_nanos() as u64).saturating_sub(start), Relaxed);
        }
    }

    /// What collections have left since the last call.
    pub fn take_readings(&self) -> Vec<Reading> {
        let room = Vec::with_capacity(MOST_READINGS);
        let left = self.left.lock().filter(|left| !left.is_empty());
        left.map(|mut left| std::mem::replace(&mut *left, room)).unwrap_or_default()
    }

    pub fn operation(&self, reading: &Reading) -> Option<String> {
        let details = self.details.get()?.as_ref()?;
        match reading.operation? {
            Operation::Numbered(number) => {
                let slot = details.names.clone()?.step_by(WORD).nth(number as usize)?;
                String::from_utf8(c_bytes(follow(slot)?).take(64).collect()).ok()
            }
            Operation::OfClass(table) => details
                .classes
                .iter()
                .find(|class| class.0.contains(&table))
                .map(|class| class.1.clone()),
        }
    }
}

impl Reading {
    /// Empty for a collection whose cause the VM does not give.
    pub fn collection(&self) -> Option<String> {
        let cause = self.collection.as_ref()?.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(cause).into_owned())
    }
}

impl Details {
    fn find(address: usize) -> Option<Self> {
        const STATE: &str = "_ZN20SafepointSynchronize6_stateE";
        const NAMES: &str = "_ZN12VM_Operation6_namesE";
        const CURRENT: &str = "_ZN8VMThread17_cur_vm_operationE";
        let class = |symbol: &[u8]| {
            let name = str::from_utf8(symbol.strip_prefix(OPERATIONS_TABLE)?).ok()?;
            name.trim_start_matches(|it: char| it.is_ascii_digit())
                .strip_prefix("VM_")
                .map(str::to_owned)
        };
        let is_wanted = |symbol: &[u8]| {
            [TRACING, STATE, NAMES, CURRENT].iter().any(|it| symbol.starts_with(it.as_bytes()))
                || class(symbol).is_some()
        };
        let found: FxHashMap<_, _> = variables::find(address, is_wanted)?;
        let at = |symbol: &str| found.get(symbol.as_bytes()).map(|range| range.start);
        let traced = |field: &str| at(&format!("{TRACING}{}{field}E", field.len()));
        let [begin, sync, end] =
            ["begin", "sync", "end"].map(|it| traced(&format!("_last_safepoint_{it}_time_ns")));
        Some(Self {
            state: at(STATE)?,
            times: begin.zip(sync).zip(end).map(|((begin, sync), end)| [begin, sync, end]),
            number: traced("_current_type"),
            names: found.get(NAMES.as_bytes()).cloned(),
            current: at(CURRENT),
            classes: found
                .iter()
                .filter_map(|(symbol, range)| Some((range.clone(), class(symbol)?)))
                .collect(),
        })
    }

    fn of_latest(&self) -> (Option<Phase>, Option<[u64; 3]>, Option<Operation>) {
        if let Some([Some(begin), Some(sync), Some(end)]) =
            self.times.map(|times| times.map(read::<u64>))
        {
            let phase = match (sync >= begin, end >= begin) {
                (_, true) => Phase::Running,
                (true, false) => Phase::Stopped,
                (false, false) => Phase::Reaching,
            };
            let operation = self.number.and_then(read).map(Operation::Numbered);
            return (Some(phase), Some([begin, sync, end]), operation);
        }
        let phases = [Phase::Running, Phase::Reaching, Phase::Stopped];
        let phase = read::<u32>(self.state).and_then(|state| phases.get(state as usize).copied());
        let current = self.current.filter(|_| phase != Some(Phase::Running));
        (phase, None, current.and_then(follow).and_then(follow).map(Operation::OfClass))
    }
}
