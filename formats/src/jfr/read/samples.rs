//! Which of a chunk's events are samples, and what each one measures.

use stacktick_profile::{Event, Id, Loss, Marker, Process, Sample, ThreadState, Unit};

use super::chunk::{Chunk, Value};
use super::constants::Constants;
use super::settings::{Settings, timed};
use super::unread::Unread;
use crate::error::Result;
use crate::import::Import;

/// The JDK derives a CPU-time sample's period from ticks, which leaves a little noise.
const PERIOD_GRAIN_NS: u64 = 1000;
/// One small event can stand for a thousand samples, of each of thousands of threads.
const MOST_PIECES: u64 = 64;

/// Where a sample's weight is.
enum Weight {
    One,
    Field(&'static str),
    Ticks(&'static str),
}

pub fn add(
    chunk: &Chunk,
    settings: &Settings,
    process: Id<Process>,
    unread: &mut Unread,
    import: &mut Import,
) -> Result<()> {
    let has_allocation_samples =
        chunk.events().any(|(name, _)| name == "jdk.ObjectAllocationSample");
    let mut meanings = Meanings { chunk, settings, has_allocation_samples, cpu_period: None };
    if let Some((_, first)) = chunk.events().find(|&(name, _)| name == "jdk.CPUTimeSample") {
        meanings.note_cpu_period(first)?;
    }
    let mut constants = Constants::new(chunk, process, settings.by_async_profiler);
    for (name, fields) in chunk.events() {
        let Some((event, weight)) = meanings.of(name, fields)? else {
            unread.note(chunk, name, fields, import)?;
            continue;
        };
        let weight_field =
            if let Weight::Field(name) | Weight::Ticks(name) = weight { name } else { "" };
        let [amount, time, span, sampled, own, trace, state, object, monitor, parked] = chunk
            .fields(
                fields,
                [
                    weight_field,
                    "startTime",
                    "timeSpan",
                    "sampledThread",
                    "eventThread",
                    "stackTrace",
                    "state",
                    "objectClass",
                    "monitorClass",
                    "parkedClass",
                ],
            )?;
        let amount = (amount.number() as i64).max(0) as u64;
        let weight = match weight {
            Weight::One => 1,
            Weight::Field(_) => amount,
            Weight::Ticks(_) => chunk.header.nanoseconds(amount),
        };
        if weight == 0 {
            continue;
        }

        let thread = constants.thread(first_of([sampled, own]), import)?;
        let labels = constants.class_label(first_of([object, monitor, parked]), import)?;
        let stack = match constants.stack(trace, import)? {
            _ if name == "jdk.CPUTimeSamplesLost" => {
                lose(import, &event, "the JVM's sampler dropped them", weight)
            }
            None => lose(import, &event, "the JFR file lacks their stacks", weight),
            Some(stack) => stack,
        };
        let asleep = matches!(&*event.name, "lock" | "nativelock" | "park")
            || chunk.text(state)? == "STATE_SLEEPING";
        let known_events = import.builder.profile.events.len();
        let event = import.builder.event(event);
        if event.index() == known_events {
            import.spend_row(0)?;
        }
        let sample = Sample {
            time_ns: chunk.header.unix_ns(time.number()),
            weight,
            observations: 1,
            sighting: Default::default(),
            event,
            thread,
            stack,
            labels,
            state: if asleep { ThreadState::Sleeping } else { ThreadState::Running },
        };
        let samples = &mut import.builder.profile.samples;
        let is_repeated = |last: &Sample| Sample { weight, ..*last } == sample;
        match samples.last_mut() {
            // We write a sample once for each of its intervals.
            Some(last) if name == "jdk.ExecutionSample" && is_repeated(last) => last.weight += 1,
            _ => samples.extend(spread(sample, chunk.header.nanoseconds(span.number()))),
        }
        import.spend(0)?;
    }
    Ok(())
}

/// async-profiler writes one event for all the samples of a thread that sleeps. The last was taken
/// `span_ns` after the first.
fn spread(sample: Sample, span_ns: u64) -> impl Iterator<Item = Sample> {
    let pieces = if span_ns == 0 { 1 } else { sample.weight.min(MOST_PIECES) };
    let step_ns = span_ns / (sample.weight - 1).max(1);
    let earlier =
        move |piece| (u128::from(sample.weight) * u128::from(piece) / u128::from(pieces)) as u64;
    (0..pieces).map(move |piece| Sample {
        time_ns: sample.time_ns.saturating_add(earlier(piece) * step_ns),
        weight: earlier(piece + 1) - earlier(piece),
        ..sample
    })
}

fn first_of<const N: usize>(values: [Value; N]) -> Value {
    values.into_iter().find(|value| !matches!(value, Value::None)).unwrap_or(Value::None)
}

fn lose(
    import: &mut Import,
    event: &Event,
    cause: &str,
    weight: u64,
) -> Id<stacktick_profile::StackNode> {
    let losses = &mut import.builder.profile.losses;
    match losses.iter_mut().find(|loss| loss.event == event.name && loss.cause == cause) {
        Some(loss) => loss.weight = loss.weight.saturating_add(weight),
        None => losses.push(Loss { event: event.name.clone(), cause: cause.into(), weight }),
    }
    import.marker(Marker::Lost)
}

struct Meanings<'a> {
    chunk: &'a Chunk<'a>,
    settings: &'a Settings,
    /// They cover the same allocations as the TLAB events, which must then stay apart.
    has_allocation_samples: bool,
    /// That of the latest CPU-time sample, since lost ones have none.
    cpu_period: Option<u64>,
}

impl<'a> Meanings<'a> {
    fn of(&mut self, name: &str, fields: Value<'a>) -> Result<Option<(Event, Weight)>> {
        let bytes = |name: &str| Event { name: name.into(), unit: Unit::Bytes, period: 1 };
        let wait = |name| (timed(name, Some(1)), Weight::Ticks("duration"));
        let tlab = if self.has_allocation_samples { "alloc-tlab" } else { "alloc" };
        Ok(Some(match name {
            "jdk.ExecutionSample" => {
                let [state] = self.chunk.fields(fields, ["state"])?;
                (self.settings.execution(&self.chunk.text(state)?), Weight::One)
            }
            "datadog.ExecutionSample" => (self.settings.datadog(), Weight::Field("weight")),
            "jdk.NativeMethodSample" => (self.settings.native(), Weight::One),
            "jdk.CPUTimeSample" => {
                self.note_cpu_period(fields)?;
                (timed("cpu-time", self.cpu_period), Weight::One)
            }
            "jdk.CPUTimeSamplesLost" => {
                (timed("cpu-time", self.cpu_period), Weight::Field("lostSamples"))
            }
            "profiler.WallClockSample" => (self.settings.wall(), Weight::Field("samples")),
            "jdk.ObjectAllocationSample" => (bytes("alloc"), Weight::Field("weight")),
            "jdk.ObjectAllocationInNewTLAB" => (bytes(tlab), Weight::Field("tlabSize")),
            "jdk.ObjectAllocationOutsideTLAB" => (bytes(tlab), Weight::Field("allocationSize")),
            "profiler.Malloc" => (bytes("nativemem"), Weight::Field("size")),
            "profiler.LiveObject" => (bytes("live"), Weight::Field("allocationSize")),
            "jdk.JavaMonitorEnter" => wait("lock"),
            "profiler.NativeLock" => wait("nativelock"),
            // async-profiler records parking only for locks, and the JDK for idle threads too.
            "jdk.ThreadPark" => wait(if self.settings.by_async_profiler { "lock" } else { "park" }),
            _ => return Ok(None),
        }))
    }

    fn note_cpu_period(&mut self, sample: Value<'a>) -> Result<()> {
        let [ticks] = self.chunk.fields(sample, ["samplingPeriod"])?;
        let period =
            self.chunk.header.nanoseconds(ticks.number()).saturating_add(PERIOD_GRAIN_NS / 2);
        self.cpu_period = Some(period - period % PERIOD_GRAIN_NS);
        Ok(())
    }
}
