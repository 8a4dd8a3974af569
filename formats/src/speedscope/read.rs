//! Each of a file's profiles is a thread: "sampled" ones list stacks, and "evented" ones calls.

use serde::Deserialize;
use stacktick_profile::secrets::mask_text;
use stacktick_profile::{Event, Frame, FrameKind, Function, Id, Line, Location, Process, Profile};
use stacktick_profile::{StackNode, Thread, ThreadRole, Unit};

use super::EXPORTER;
use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN, is_marker, observations};

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    exporter: Option<String>,
    shared: Shared,
    profiles: Vec<Track>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<SharedFrame>,
}

#[derive(Deserialize)]
struct SharedFrame {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Track {
    name: String,
    unit: String,
    start_value: f64,
    samples: Vec<Vec<u32>>,
    weights: Vec<f64>,
    events: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(rename = "type")]
    kind: StepKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum StepKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

fn damaged(problem: impl ToString) -> Error {
    Error::damaged("speedscope", problem)
}

pub fn read(json: &[u8], mut import: Import) -> Result<Profile> {
    let Document { exporter, shared, profiles } = crate::json_input::parse(json, "speedscope")?;
    let is_ours = exporter.is_some_and(|exporter| exporter.starts_with(EXPORTER));
    let locations = shared.frames.into_iter().map(|frame| location(frame, &mut import));
    let locations = locations.collect::<Result<Vec<_>>>()?;
    let process = import.builder.process(Process::default());
    let mut reader = Reader { import, locations };
    for track in &profiles {
        let (unit, scale, name) = measure(track)?;
        // We end a profile's name with its event.
        let (thread, name) =
            track.name.rsplit_once(' ').filter(|_| is_ours).unwrap_or((&track.name, name));
        let thread = thread.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(thread);
        reader.import.spend_row(track.name.len())?;
        let builder = &mut reader.import.builder;
        let event = builder.event(Event { name: name.into(), unit, period: 1 });
        let role = ThreadRole::Application;
        let thread = builder.thread(Thread { process, tid: 0, name: mask_text(thread), role });
        reader.add_samples(track, event, thread, scale)?;
        reader.add_calls(track, event, thread, scale)?;
    }
    let mut profile = reader.import.builder.profile;
    if !is_ours {
        count_equal_samples(&mut profile);
    }
    Ok(profile)
}

/// The unit of a track's values, what one of them is in that unit, and the event's name.
fn measure(track: &Track) -> Result<(Unit, f64, &'static str)> {
    let time = if track.events.is_empty() { "time" } else { "elapsed" };
    Ok(match track.unit.as_str() {
        "none" => (Unit::Count, 1.0, "samples"),
        "bytes" => (Unit::Bytes, 1.0, "bytes"),
        "nanoseconds" => (Unit::Nanoseconds, 1.0, time),
        "microseconds" => (Unit::Nanoseconds, 1e3, time),
        "milliseconds" => (Unit::Nanoseconds, 1e6, time),
        "seconds" => (Unit::Nanoseconds, 1e9, time),
        _ => return Err(damaged("a profile has no known unit")),
    })
}

fn location(
    SharedFrame { name, file, line }: SharedFrame,
    import: &mut Import,
) -> Result<Id<Location>> {
    let kind = if is_marker(&name) { FrameKind::Marker } else { FrameKind::Unknown };
    // py-spy makes a frame of each command line.
    let name = if name.starts_with("process ") { mask_text(&name) } else { name };
    let name = if name.is_empty() { UNKNOWN.into() } else { name };
    let function = Function { name, file: file.unwrap_or_default(), signature: String::new() };
    let frame = Frame::new(import.function(function)?, kind);
    import.frame(Frame { line: Line::from_code(line.unwrap_or(0)), ..frame })
}

struct Reader<'a> {
    import: Import<'a>,
    locations: Vec<Id<Location>>,
}

impl Reader<'_> {
    fn call(&mut self, caller: Option<Id<StackNode>>, frame: u32) -> Result<Option<Id<StackNode>>> {
        let location =
            self.locations.get(frame as usize).ok_or_else(|| damaged("a frame is missing"))?;
        self.import.work(1)?;
        self.import.extend(caller, [*location])
    }

    fn add_samples(
        &mut self,
        track: &Track,
        event: Id<Event>,
        thread: Id<Thread>,
        scale: f64,
    ) -> Result<()> {
        if track.samples.len() != track.weights.len() {
            return Err(damaged("a profile has not as many weights as samples"));
        }
        let is_count = self.import.builder.profile.events[event].unit == Unit::Count;
        for (frames, &weight) in track.samples.iter().zip(&track.weights) {
            if weight < 0.0 {
                return Err(damaged("a weight is negative"));
            }
            if is_count && weight.fract() != 0.0 && self.import.builder.profile.warnings.is_empty()
            {
                self.import.warn("weights without a unit were rounded to whole numbers".into());
            }
            let stack = frames.iter().try_fold(None, |caller, &frame| self.call(caller, frame))?;
            let stack = stack.unwrap_or_else(|| self.import.root(UNKNOWN));
            let sample =
                self.import.builder.sample(event, thread, stack, (weight * scale).round() as u64);
            sample.observations = if is_count { observations(sample.weight) } else { 0 };
            self.import.spend(0)?;
        }
        Ok(())
    }

    /// The time from each step to the next is a sample of the stack that was open.
    fn add_calls(
        &mut self,
        track: &Track,
        event: Id<Event>,
        thread: Id<Thread>,
        scale: f64,
    ) -> Result<()> {
        let is_time = self.import.builder.profile.events[event].unit == Unit::Nanoseconds;
        let (mut stack, mut last) = (None, 0);
        for Step { kind, at, frame } in &track.events {
            let now = ((at - track.start_value) * scale).round() as u64;
            let weight =
                now.checked_sub(last).ok_or_else(|| damaged("its events are out of order"))?;
            if let Some(stack) = stack.filter(|_| weight > 0) {
                let sample = self.import.builder.sample(event, thread, stack, weight);
                (sample.time_ns, sample.observations) = (if is_time { last.max(1) } else { 0 }, 0);
            }
            last = now;
            let profile = &mut self.import.builder.profile;
            profile.duration_ns = profile.duration_ns.max(if is_time { now } else { 0 });
            stack = match (kind, stack.map(|node| profile.stacks[node])) {
                (StepKind::Open, _) => self.call(stack, *frame)?,
                (StepKind::Close, Some(open))
                    if self.locations.get(*frame as usize) == Some(&open.location) =>
                {
                    open.caller
                }
                (StepKind::Close, _) => {
                    return Err(damaged("it closes a frame that is not the innermost"));
                }
            };
        }
        Ok(())
    }
}

/// Where every stack weighs the same, as from py-spy, each is one sample and that is the interval.
fn count_equal_samples(profile: &mut Profile) {
    let Some(&first) = profile.samples.first() else { return };
    let is_alike = |sample: &stacktick_profile::Sample| {
        (sample.event, sample.weight, sample.time_ns) == (first.event, first.weight, 0)
    };
    let is_time = profile.events[first.event].unit == Unit::Nanoseconds;
    if is_time
        && first.weight > 0
        && profile.samples.len() > 1
        && profile.samples.iter().all(is_alike)
    {
        profile.events[first.event].period = first.weight;
        profile.samples.iter_mut().for_each(|sample| (sample.weight, sample.observations) = (1, 1));
    }
}
