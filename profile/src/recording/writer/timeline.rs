//! Encodes what is no sample: spans, pauses, the holders of locks, and the account of memory.

use std::time::Duration;

use super::{MAX_TEXT, StreamWriter, WrittenSample, cut, number, push_unless_default, wire};
use crate::{Account, PauseCoverage};

pub struct WrittenSpan<'a> {
    /// Empty for a traced method.
    pub key: &'a str,
    pub value: &'a str,
    pub tid: u64,
    pub is_virtual: bool,
    pub end_unix_us: u64,
    pub length: Duration,
    /// A shorter span was kept with a chance of its length over this.
    pub floor: Duration,
}

impl StreamWriter {
    pub fn span(&mut self, span: WrittenSpan) {
        let (key, value) = (self.string(span.key), self.string(span.value));
        let spans = self.body.spans.get_or_insert_default();
        let row = spans.times.len();
        spans.times.push(span.end_unix_us as i64);
        spans.lengths_ns.push(span.length.as_nanos() as u64);
        spans.threads.push(span.tid << 1 | u64::from(span.is_virtual));
        spans.values.push(value);
        push_unless_default(&mut spans.keys, row, key);
        let floor = if span.floor > span.length { span.floor.as_nanos() as u64 } else { 0 };
        push_unless_default(&mut spans.floors_ns, row, floor);
        self.grew(50);
    }

    pub fn lose_spans(&mut self, count: u64) {
        self.body.spans.get_or_insert_default().lost += count;
        self.grew(16);
    }

    /// For the next chunks.
    pub fn set_pause_coverage(&mut self, coverage: PauseCoverage) {
        self.pause_coverage = coverage;
    }

    pub fn pause(&mut self, start_us: u64, [length, reaching]: [Duration; 2], cause: &str) {
        let [length_ns, reaching_ns] = [length, reaching].map(|time| time.as_nanos() as u64);
        let cause = cut(cause, MAX_TEXT).to_owned();
        let size = cause.len() + 40;
        self.body.pauses.push(wire::Pause { start_us, length_ns, reaching_ns, cause });
        self.grew(size);
    }

    /// For the next readings of memory: the Unix time of the first sample whose fate is unknown.
    pub fn set_oldest_unexamined(&mut self, unix_us: Option<u64>) {
        self.oldest_unexamined_us = unix_us;
    }

    pub fn memory(&mut self, time_us: u64, account: Account, limit: u64, alloc_interval: u64) {
        let unexamined_us = self.oldest_unexamined_us.map_or(0, |it| time_us.saturating_sub(it));
        let parts = account.0.into();
        self.body.memory.push(wire::Memory {
            time_us,
            parts,
            limit,
            alloc_interval,
            unexamined_us,
        });
        self.grew(160);
    }

    pub fn heap_walk(&mut self, stop: Duration, objects: u64) {
        (self.body.heap_walk_ns, self.body.heap_objects) = (stop.as_nanos() as u64, objects);
        self.grew(24);
    }

    /// The wait has the time and the weight of the look.
    pub fn holding(&mut self, wait: WrittenSample, holder: Option<WrittenSample>) {
        self.body.holdings.push(wire::Holding {
            time_us: wait.unix_us,
            weight: wait.weight,
            thread: number(Some(wait.thread)),
            node: number(Some(wait.stack)),
            label_set: number(wait.labels),
            holder_thread: number(holder.map(|holder| holder.thread)),
            holder_node: number(holder.map(|holder| holder.stack)),
            holder_state: holder.map_or(0, |holder| holder.state.into()),
        });
        self.grew(60);
    }
}
