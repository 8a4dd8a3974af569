//! Reads what is no sample: spans, pauses, the holders of locks, and the account of memory.

use super::{Assembly, Error, Stream, cell, wire};
use crate::{Account, MemoryPart, MemoryReading, ThreadKey, ThreadState, Unit};
use crate::{Event, Holding, Id, Marker, Pause, Process, Sample, Sighting, Span, SpanName};

impl Stream {
    pub(super) fn add_spans(
        &self,
        spans: wire::Spans,
        (mut end_us, pid): (u64, u32),
        into: &mut Assembly,
    ) -> Result<(), Error> {
        into.spend(spans.lengths_ns.len() * 2 * size_of::<Span>())?;
        let mut lost = spans.lost;
        for (row, &length_ns) in spans.lengths_ns.iter().enumerate() {
            end_us = end_us.saturating_add_signed(cell(&spans.times, row));
            let [key, value] = [&spans.keys, &spans.values].map(|ids| self.string(cell(ids, row)));
            let Some((key, value)) = key.zip(value) else {
                lost = lost.saturating_add(1);
                continue;
            };
            let names = &mut into.profile.timeline.span_names;
            let known = names.len();
            let name =
                into.span_names.intern(names, SpanName { key: key.into(), value: value.into() });
            if name.index() == known {
                into.spend(2 * (size_of::<SpanName>() + key.len() + value.len()))?;
            }
            let thread = cell(&spans.threads, row);
            into.profile.timeline.spans.push(Span {
                name,
                thread: ThreadKey { pid, tid: thread >> 1, is_virtual: thread & 1 != 0 },
                end_ns: end_us.saturating_mul(1000),
                length_ns,
                weight: (cell(&spans.floors_ns, row) as f32 / length_ns.max(1) as f32).max(1.0),
            });
        }
        let total = &mut into.profile.timeline.lost_spans;
        *total = total.saturating_add(lost);
        Ok(())
    }

    pub(super) fn add_holdings(
        &self,
        holdings: Vec<wire::Holding>,
        process: Id<Process>,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        into.spend(holdings.len() * 2 * size_of::<Holding>())?;
        for row in holdings {
            // A damaged part has lost the wait's own samples too, and is reported for those.
            let Some(&stack) = self.nodes.get(row.node) else { continue };
            let event = Event { name: "lock".into(), unit: Unit::Nanoseconds, period: 1 };
            let wait = Sample {
                time_ns: row.time_us.saturating_mul(1000),
                weight: row.weight,
                observations: 1,
                event: into.events.intern(&mut into.profile.events, event),
                thread: self.thread(row.thread, process, into),
                stack,
                labels: self.label_sets.get(row.label_set).copied(),
                state: ThreadState::Sleeping,
                sighting: Sighting::InCrowd,
            };
            let stack = self.nodes.get(row.holder_node).copied();
            let holding = Holding {
                wait,
                thread: self.thread(row.holder_thread, process, into),
                stack: stack.unwrap_or_else(|| into.root(Marker::UnknownHolder)),
                state: row.holder_state.try_into().unwrap_or_default(),
            };
            into.profile.holdings.push(holding);
        }
        Ok(())
    }
}

impl Assembly {
    pub(super) fn add_memory(&mut self, rows: Vec<wire::Memory>, pid: u32) -> Result<(), Error> {
        self.spend(rows.len() * 2 * size_of::<MemoryReading>())?;
        for wire::Memory { time_us, parts, limit, alloc_interval, unexamined_us } in rows {
            let mut account = Account::default();
            for (number, bytes) in parts.into_iter().enumerate() {
                // A later release may know more parts.
                let known =
                    if number < account.0.len() { number } else { MemoryPart::Unexplained as _ };
                account.0[known] = account.0[known].saturating_add(bytes);
            }
            let [time_ns, unexamined_ns] =
                [time_us, unexamined_us].map(|it| it.saturating_mul(1000));
            let reading =
                MemoryReading { pid, time_ns, account, limit, alloc_interval, unexamined_ns };
            self.profile.timeline.memory.push(reading);
        }
        Ok(())
    }

    pub(super) fn add_pauses(
        &mut self,
        pauses: Vec<wire::Pause>,
        coverage: i32,
        pid: u32,
    ) -> Result<(), Error> {
        self.spend(pauses.len() * 2 * size_of::<Pause>())?;
        let timeline = &mut self.profile.timeline;
        timeline.pause_coverage =
            timeline.pause_coverage.max(coverage.try_into().unwrap_or_default());
        timeline.pauses.extend(pauses.into_iter().map(
            |wire::Pause { start_us, length_ns, reaching_ns, cause }| Pause {
                pid,
                end_ns: start_us.saturating_mul(1000).saturating_add(length_ns),
                length_ns,
                reaching_ns: reaching_ns.min(length_ns),
                cause,
            },
        ));
        Ok(())
    }
}
