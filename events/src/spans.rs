//! Writes the spans that threads have put into the rings, and keeps their number within bounds.

use std::time::Duration;

use stacktick_profile::recording::{Ending, StreamWriter, WrittenSpan};
use stacktick_sampler::spans::{self, Allowance, Clock};
use stacktick_sampler::{Record, Stack, virtual_labels};

use crate::VmProbes;
use crate::source::Round;

/// So many a second are kept whatever their length, and as many again by chance.
const RATE: f64 = 2000.0;
/// What a quiet time can save up, and the most that one round keeps by chance.
const MOST_ROOM: i64 = 8192;
const SPARE: i64 = 4096;
const LOWEST_FLOOR: Duration = Duration::from_millis(1);
const HIGHEST_FLOOR: Duration = Duration::from_secs(60);

pub struct Spans {
    vm: &'static dyn VmProbes,
    traces: Vec<String>,
    is_open: bool,
    floor: Duration,
    last_round: Duration,
    /// What the patterns have failed to do.
    warnings: Vec<String>,
    has_refused_labels: bool,
}

impl Spans {
    pub fn new(traces: &[String], vm: &'static dyn VmProbes) -> Self {
        if !traces.is_empty() {
            vm.expect();
        }
        Self {
            vm,
            traces: traces.to_vec(),
            is_open: false,
            floor: LOWEST_FLOOR,
            last_round: Duration::ZERO,
            warnings: Vec::new(),
            has_refused_labels: false,
        }
    }

    pub fn start(&mut self, now: Duration) {
        (self.is_open, self.last_round) = (true, now);
        // Ticks are taken for nanoseconds until the first round has measured them.
        self.allow(MOST_ROOM, 1.0);
        spans::set_open(true);
        if !self.traces.is_empty() {
            self.vm.want_traces(&self.traces);
        }
    }

    pub fn stop(&mut self) {
        if std::mem::take(&mut self.is_open) {
            spans::set_open(false);
            if !self.traces.is_empty() {
                self.warnings.extend(self.vm.take_trace_warnings());
                self.vm.want_traces(&[]);
            }
        }
    }

    fn allow(&self, room: i64, ns_per_tick: f64) -> (i64, u64) {
        let ns = self.floor.as_nanos() as u64;
        let floor = [(ns as f64 / ns_per_tick.max(0.01)) as u64, ns];
        spans::allow(&Allowance { room, most_room: MOST_ROOM, spare: SPARE, floor })
    }

    pub fn take(record: &Record, end_unix_us: u64, ns_per_tick: f64, writer: &mut StreamWriter) {
        let (header, (key, value)) = (record.header, { record.labels }.next().unwrap_or_default());
        let unit = if header.slot == Clock::Ticks as u16 { ns_per_tick } else { 1.0 };
        // Such a label only hides another, or has no name at all.
        if value.is_empty() || key.is_empty() && header.slot == Clock::Ticks as u16 {
            return;
        }
        let time = |count: u64| Duration::from_nanos((count as f64 * unit) as u64);
        let is_virtual = header.vm_thread & Stack::VIRTUAL != 0;
        writer.span(WrittenSpan {
            key: &String::from_utf8_lossy(key),
            value: &String::from_utf8_lossy(value),
            tid: if is_virtual { header.vm_thread - Stack::VIRTUAL } else { header.tid.into() },
            is_virtual,
            end_unix_us,
            length: time(header.weight),
            floor: time(header.token),
        });
    }

    pub fn end_round(&mut self, round: Round, writer: &mut StreamWriter) {
        let elapsed = round.now.saturating_sub(std::mem::replace(&mut self.last_round, round.now));
        let due = (RATE * elapsed.as_secs_f64()).ceil() as i64;
        let (left, lost) = self.allow(due, round.ns_per_tick);
        // It takes effect a round later.
        self.floor = match SPARE - left {
            used if used > due => self.floor.mul_f64((used as f64 / due.max(1) as f64).min(4.0)),
            used if used < due / 4 => self.floor / 2,
            _ => self.floor,
        }
        .clamp(LOWEST_FLOOR, HIGHEST_FLOOR);
        if lost > 0 {
            writer.lose_spans(lost);
        }
        if virtual_labels::take_refused() > 0
            && !std::mem::replace(&mut self.has_refused_labels, true)
        {
            writer.warning("some virtual threads lack their labels, as too many had some at once");
        }
        if round.ending != Ending::None && !self.traces.is_empty() {
            self.warnings.extend(self.vm.take_trace_warnings());
        }
        self.warnings.drain(..).for_each(|warning| writer.warning(&warning));
    }
}
