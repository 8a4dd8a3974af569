//! A profile as one JFR chunk, whose ticks are nanoseconds.

mod buffer;
mod native_memory;
mod pools;
mod schema;

use std::io::{self, Write};

use stacktick_profile::query::{escape_for_terminal, whole_waits};
use stacktick_profile::{Event, FrameKind, Id, Profile, Sample, StackNode, ThreadState, Unit};

use self::buffer::Buffer;
use self::pools::{DEFAULT_STATE, Pools, RUNNABLE, SLEEPING};
use self::schema::TypeId;
use super::CLASS_LABEL;
use super::header::Header;
use crate::refusal;

/// Readers count execution samples, so each interval becomes an event.
const MAX_EVENTS: u64 = 50_000_000;
/// Readers keep an event's size in an `int`.
const MAX_BYTES: usize = i32::MAX as usize;
/// The JDK's value for a time that an event does not have.
const ABSENT: u64 = i64::MIN as u64;

/// Fails with [`io::ErrorKind::InvalidInput`], before writing, if JFR cannot hold the profile.
pub fn write_jfr(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let types = event_types(profile)?;
    let events_of = |sample: &Sample| match types[sample.event.index()] {
        TypeId::ExecutionSample => sample.weight,
        _ => sample.observations.max(1).into(),
    };
    let count = profile.samples.iter().map(events_of).fold(0, u64::saturating_add);
    if count > MAX_EVENTS {
        return Err(refusal(format!(
            "JFR needs an event for each of {count} samples, and the limit is {MAX_EVENTS}; \
             select fewer, or write pprof"
        )));
    }

    let mut chunk = Buffer(vec![0; Header::LEN]);
    schema::write_metadata(&mut chunk);
    for (event, &written_as) in profile.events.rows().iter().zip(&types) {
        write_settings(event, written_as, &mut chunk);
    }
    let mut samples = whole_waits(profile);
    let knows_frees = native_memory::leave_only_freed(profile, &mut samples);
    let mut writer =
        Samples { profile, types: &types, pools: Pools::default(), knows_frees, out: &mut chunk };
    samples.iter().flat_map(observations).for_each(|sample| writer.write(&sample));
    let pools = writer.pools;
    let checkpoint_position = chunk.0.len() as u64;
    pools.write_checkpoint(profile, &mut chunk);
    if chunk.0.len() > MAX_BYTES {
        return Err(refusal("the JFR file would pass 2 GiB; select fewer samples, or write pprof"));
    }

    let header = Header {
        size: chunk.0.len() as u64,
        checkpoint_position,
        metadata_position: Header::LEN as u64,
        start_unix_ns: profile.start_unix_ns,
        duration_ns: profile.duration_ns.max(samples.last().map_or(0, |last| last.time_ns)).max(1),
        start_ticks: 0,
        ticks_per_second: 1_000_000_000,
    };
    chunk.0[..Header::LEN].copy_from_slice(&header.encode());
    out.write_all(&chunk.0)?;
    out.flush()
}

/// The samples that another format has added up. Their times differ by a nanosecond each, since
/// equal events at one time are read as the intervals of one sample.
fn observations(sum: &Sample) -> impl Iterator<Item = Sample> {
    let count = u64::from(sum.observations).min(sum.weight).max(1);
    (0..count).map(move |index| Sample {
        time_ns: sum.time_ns.saturating_add(index),
        weight: sum.weight / count + u64::from(index < sum.weight % count),
        ..*sum
    })
}

/// The JFR type of each event. No two may share one, or readers would add them up.
fn event_types(profile: &Profile) -> io::Result<Vec<TypeId>> {
    let events = profile.events.rows();
    if events.iter().any(|event| event.name == "pause") {
        return Err(refusal("JFR has no place for the event pause; choose another with --event"));
    }
    let mut types: Vec<_> = (events.iter())
        .map(|event| match event.unit {
            Unit::Bytes if matches!(&*event.name, "nativemem" | "nativemem-live") => TypeId::Malloc,
            Unit::Bytes if event.is_snapshot() => TypeId::LiveObject,
            Unit::Bytes => TypeId::AllocationSample,
            Unit::Nanoseconds if event.name == "park" => TypeId::ThreadPark,
            Unit::Nanoseconds
                if matches!(&*event.name, "lock" | "owners" | "nativelock" | "delay") =>
            {
                TypeId::MonitorEnter
            }
            _ => TypeId::ExecutionSample,
        })
        .collect();
    // Mission Control's views show only execution samples, so wall time takes that type if it can.
    if types.iter().filter(|&&written_as| written_as == TypeId::ExecutionSample).count() > 1
        && let Some(wall) =
            events.iter().position(|e| e.name == "wall" && e.unit == Unit::Nanoseconds)
    {
        types[wall] = TypeId::WallClockSample;
    }
    let is_taken =
        |&index: &usize| types[index] != TypeId::Malloc && types[..index].contains(&types[index]);
    match (1..types.len()).find(is_taken) {
        Some(index) => Err(refusal(format!(
            "JFR has no place for the event {} beside the others; choose one with --event",
            escape_for_terminal(&events[index].name)
        ))),
        None => Ok(types),
    }
}

/// The period, in the words of both the JDK and async-profiler.
fn write_settings(event: &Event, written_as: TypeId, out: &mut Buffer) {
    let mut set = |of: TypeId, name: &str, value: &str| {
        out.event(TypeId::ActiveSetting as u64, |out| {
            _ = out.numbers([0, of as u64]).text(name).text(value)
        });
    };
    set(written_as, "enabled", "true");
    let period = event.period.to_string();
    match written_as {
        TypeId::WallClockSample => set(TypeId::ExecutionSample, "wall", &period),
        TypeId::ExecutionSample => {
            set(TypeId::ActiveRecording, "event", &event.name);
            if event.unit == Unit::Nanoseconds {
                set(written_as, "period", &format!("{period} ns"));
                set(written_as, "interval", &period);
            }
        }
        _ => {}
    }
}

struct Samples<'a, 'b> {
    profile: &'a Profile,
    types: &'b [TypeId],
    pools: Pools<'a>,
    knows_frees: bool,
    out: &'b mut Buffer,
}

impl Samples<'_, '_> {
    fn write(&mut self, sample: &Sample) {
        let written_as = self.types[sample.event.index()];
        let (time, thread) = (sample.time_ns, sample.thread.index() as u64 + 1);
        let (stack, class) = split_off_class(self.profile, sample);
        let stack = self.pools.stack(stack);
        let state = if sample.state == ThreadState::Sleeping { SLEEPING } else { RUNNABLE };
        let amount = sample.weight.saturating_mul(self.profile.events[sample.event].period);
        if written_as == TypeId::Malloc {
            // Any address will do that no other block has.
            let address = self.out.0.len() as u64;
            self.out.event(written_as as u64, |out| {
                _ = out.numbers([time, thread, stack, address, amount])
            });
            if self.knows_frees && !self.profile.events[sample.event].is_snapshot() {
                self.out.event(TypeId::Free as u64, |out| {
                    _ = out.numbers([time.saturating_add(1), thread, 0, address])
                });
            }
            return;
        }
        let mut emit = |fields: &[u64]| {
            self.out.event(written_as as u64, |out| _ = out.numbers(fields.iter().copied()));
        };
        let mut class = || self.pools.java_class(class);
        match written_as {
            TypeId::WallClockSample => emit(&[time, thread, stack, state, sample.weight]),
            TypeId::AllocationSample => emit(&[time, thread, stack, class(), amount]),
            TypeId::LiveObject => emit(&[time, thread, stack, class(), amount, time]),
            TypeId::MonitorEnter | TypeId::ThreadPark => {
                // Readers group waits by address. We have none, so each class counts as one lock.
                let class @ address = class();
                match written_as {
                    TypeId::MonitorEnter => emit(&[time, amount, thread, stack, class, 0, address]),
                    _ => emit(&[time, amount, thread, stack, class, ABSENT, ABSENT, address]),
                }
            }
            _ => {
                // async-profiler's converter tells CPU time from wall time by this state.
                let is_wall = self.profile.events[sample.event].name == "wall";
                let is_cpu = self.types.contains(&TypeId::WallClockSample)
                    || (state == RUNNABLE && !is_wall);
                let state = if is_cpu { DEFAULT_STATE } else { state };
                (0..sample.weight).for_each(|_| emit(&[time, thread, stack, state]));
            }
        }
    }
}

/// JFR has a field for the class, which we have as the innermost frame, or else as a label.
fn split_off_class<'a>(profile: &'a Profile, sample: &Sample) -> (Id<StackNode>, &'a str) {
    let StackNode { caller, location } = profile.stacks[sample.stack];
    if let (Some(caller), [frame]) = (caller, &profile.locations[location].frames[..])
        && frame.kind == FrameKind::Class
    {
        return (caller, &profile.functions[frame.function].name);
    }
    let mut labels = sample.labels.iter().flat_map(|&id| &profile.label_sets[id].0);
    (sample.stack, labels.find(|(key, _)| key == CLASS_LABEL).map_or("", |(_, name)| name))
}
