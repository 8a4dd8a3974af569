//! The Firefox Profiler's "processed" JSON.

use std::io::{self, Write};
use std::time::Duration;

use fxprof_processed_profile as fx;
use rustc_hash::FxHashMap;
use stacktick_profile::query::{Spelling, frame_name};
use stacktick_profile::{
    Event, FrameKind, Id, Profile, Sample, StackNode, Thread, ThreadState, Unit,
};

use crate::sequence::write_document;
use crate::{FramesByLocation, refusal};

const NS_PER_MS: u64 = 1_000_000;
/// A weight has 32 bits, and a larger one is split into at most so many samples.
const MOST_PIECES: u64 = 1 << 16;

/// Writes a profile of one event. Of `spelling` only `lines` matters.
pub fn write_firefox(profile: &Profile, spelling: Spelling, out: impl Write) -> io::Result<()> {
    let event = profile.samples.first().map(|sample| &profile.events[sample.event]);
    let event = event.ok_or_else(|| refusal("the profile has no samples"))?;
    let is_clock = event.is_clock();
    let interval_ns = if is_clock { event.period } else { NS_PER_MS };
    let title = profile.processes.rows().first().map(|process| process.title()).unwrap_or_default();
    let start = fx::ReferenceTimestamp::from_duration_since_unix_epoch(Duration::from_nanos(
        profile.start_unix_ns,
    ));
    let mut output = fx::Profile::new(
        format!("{title} {}", event.name).trim(),
        start,
        fx::SamplingInterval::from_nanos(interval_ns),
    );
    output.set_symbolicated(true);

    let mut categories = FxHashMap::default();
    let frames = FramesByLocation::new(profile, |_, frame| {
        let (name, color, is_managed) = category(frame.kind);
        let category = *categories.entry(name).or_insert_with(|| output.add_category(name, color));
        fx::FrameInfo {
            frame: fx::Frame::Label(output.intern_string(&frame_name(
                profile,
                frame,
                spelling.lines,
            ))),
            category_pair: category.into(),
            // The page's "JavaScript" filter then shows the managed frames alone.
            flags: if is_managed { fx::FrameFlags::IS_JS } else { fx::FrameFlags::empty() },
        }
    });
    let mut threads = add_threads(profile, event, &mut output);
    let mut samples = Vec::from_iter(&profile.samples);
    samples.sort_by_key(|sample| sample.time_ns);
    let is_timed = samples.last().is_some_and(|last| last.time_ns > 0);
    for sample in samples {
        let thread = &mut threads[sample.thread.index()];
        let stack = thread.stack(profile, &frames, sample.stack, &mut output);
        let time_ns =
            if is_timed { sample.time_ns } else { thread.samples.saturating_mul(interval_ns) };
        let weight = if is_clock { sample.weight } else { thread.weight(sample, event) };
        let runs = is_clock && sample.state == ThreadState::Running;
        let cpu =
            fx::CpuDelta::from_nanos(if runs { weight.saturating_mul(event.period) } else { 0 });
        let pieces = weight.div_ceil(i32::MAX as u64);
        if pieces > MOST_PIECES {
            return Err(refusal("a sample is too heavy for the Firefox Profiler; write pprof"));
        }
        for piece in 0..pieces {
            let weight = weight / pieces + u64::from(piece < weight % pieces);
            let time = fx::Timestamp::from_nanos_since_reference(time_ns);
            output.add_sample(thread.handle, time, stack, cpu, weight as i32);
        }
        thread.samples += 1;
        thread.total = thread.total.saturating_add(sample.weight);
    }
    if let Some(busiest) = threads.iter().max_by_key(|thread| thread.total) {
        output.add_initial_selected_thread(busiest.handle);
    }
    write_document(&output, out)
}

fn category(kind: FrameKind) -> (&'static str, fx::CategoryColor, bool) {
    use fx::CategoryColor::*;
    match kind {
        FrameKind::Interpreted => ("Interpreted", LightBlue, true),
        FrameKind::C1 => ("C1 compiled", LightGreen, true),
        FrameKind::C2 => ("C2 compiled", Green, true),
        FrameKind::Java => ("Java", Green, true),
        FrameKind::Dart => ("Dart", Blue, true),
        FrameKind::Class => ("Class", Magenta, true),
        FrameKind::Vm | FrameKind::Stub => ("VM", Yellow, false),
        FrameKind::Native => ("Native", LightRed, false),
        FrameKind::Kernel => ("Kernel", Orange, false),
        FrameKind::Unknown => ("Code", Brown, false),
        FrameKind::Marker => ("Not code", Gray, false),
    }
}

/// Each thread has tables of its own.
struct Track {
    handle: fx::ThreadHandle,
    stacks: FxHashMap<Id<StackNode>, Option<fx::StackHandle>>,
    /// The nanoseconds of each stack so far.
    elapsed: FxHashMap<Id<StackNode>, u64>,
    samples: u64,
    total: u64,
}

fn add_threads(profile: &Profile, event: &Event, output: &mut fx::Profile) -> Vec<Track> {
    let start = fx::Timestamp::from_nanos_since_reference(0);
    let processes = profile.processes.rows().iter();
    let processes =
        Vec::from_iter(processes.map(|it| output.add_process(&it.title(), it.pid, start)));
    let track = |thread: &Thread| {
        let is_main = thread.tid == u64::from(profile.processes[thread.process].pid);
        let handle =
            output.add_thread(processes[thread.process.index()], thread.tid as u32, start, is_main);
        output.set_thread_name(handle, &thread.name);
        let weights = match event.unit {
            Unit::Bytes => fx::WeightType::Bytes,
            Unit::Nanoseconds if event.period == 1 => fx::WeightType::TracingMs,
            _ => fx::WeightType::Samples,
        };
        output.set_thread_samples_weight_type(handle, weights);
        Track {
            handle,
            stacks: FxHashMap::default(),
            elapsed: FxHashMap::default(),
            samples: 0,
            total: 0,
        }
    };
    profile.threads.rows().iter().map(track).collect()
}

impl Track {
    fn stack(
        &mut self,
        profile: &Profile,
        frames: &FramesByLocation<fx::FrameInfo>,
        stack: Id<StackNode>,
        output: &mut fx::Profile,
    ) -> Option<fx::StackHandle> {
        *self.stacks.entry(stack).or_insert_with(|| {
            output.intern_stack_frames(
                self.handle,
                frames.outermost_first(profile, stack).into_iter().cloned(),
            )
        })
    }

    /// Times are whole milliseconds. What one wait is rounded by goes to the next at its stack.
    fn weight(&mut self, sample: &Sample, event: &Event) -> u64 {
        let amount = sample.weight.saturating_mul(event.period);
        if event.unit != Unit::Nanoseconds {
            return amount;
        }
        let elapsed = self.elapsed.entry(sample.stack).or_insert(NS_PER_MS / 2);
        let before = std::mem::replace(elapsed, elapsed.saturating_add(amount));
        *elapsed / NS_PER_MS - before / NS_PER_MS
    }
}
