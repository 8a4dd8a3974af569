//! Turns raw frames into the recording's call paths.

use stacktick_events::{Subject, marker_path};
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{FrameKind, Id, Location, Marker, StackNode};
use stacktick_sampler::{Event, Header, RawFrame, Record};
use stacktick_vm_shim::Resolver;

use crate::native::NativeFrames;
use crate::perf_map::PerfMap;

const REMEMBERED_THREADS: usize = 16;

/// A thread's next stack mostly starts as its last did.
#[derive(Default)]
struct LastStack {
    /// Outermost first, with the call path up to each.
    frames: Vec<(RawFrame, Option<Id<StackNode>>)>,
    /// See [`Resolver::epoch`].
    epoch: Option<u64>,
}

#[derive(Default)]
pub struct Stacks {
    pub native: NativeFrames,
    pub perf_map: PerfMap,
    pub vm: Option<Box<dyn Resolver>>,
    keeps_jit_code: bool,
    subject_name: Vec<u8>,
    last: [LastStack; REMEMBERED_THREADS],
}

impl Stacks {
    pub fn new(keeps_jit_code: bool) -> Self {
        Self { keeps_jit_code, ..Self::default() }
    }

    pub fn begin_drain(&mut self, writer: &mut StreamWriter) {
        if let Some(vm) = &mut self.vm {
            // The same raw frame may stand for another method by now.
            self.last.iter_mut().filter(|it| it.epoch.is_none()).for_each(|it| it.frames.clear());
            vm.begin_drain(writer);
        }
    }

    pub fn forget(&mut self) {
        self.last = Default::default();
        self.native.forget();
        self.perf_map.forget();
        self.vm.iter_mut().for_each(|vm| vm.forget());
    }

    pub fn path(&mut self, record: &Record, writer: &mut StreamWriter) -> Id<StackNode> {
        let Some((subject, frames)) = self.subject(record.frames, writer) else {
            return self.path_of_code(record, writer);
        };
        // A virtual thread that has yet to start has no frames.
        let is_all = frames.is_empty() && record.header.flags & Header::IS_PARKED != 0;
        let caller = (!is_all).then(|| self.path_of_code(&Record { frames, ..*record }, writer));
        writer.node(caller, subject)
    }

    /// What a probe's sample is about, and the frames of the program's that led to it.
    fn subject<'a>(
        &mut self,
        frames: &'a [RawFrame],
        writer: &mut StreamWriter,
    ) -> Option<(Id<Location>, &'a [RawFrame])> {
        let (subject, callers) = Subject::split(frames, &mut self.subject_name)?;
        let callers = past_the_agent(callers);
        let (name, kind, callers) = match (subject, &self.vm) {
            (Subject::Class(spelling), Some(vm)) => {
                let (name, callers) = vm.class(spelling, callers);
                (name, FrameKind::Class, callers)
            }
            (Subject::Class(name) | Subject::Plain(name), _) => {
                let kind =
                    if name.starts_with(b"[") { FrameKind::Class } else { FrameKind::Native };
                (String::from_utf8_lossy(name).into_owned(), kind, callers)
            }
        };
        Some((writer.named_location(&name, kind), callers))
    }

    fn path_of_code(&mut self, record: &Record, writer: &mut StreamWriter) -> Id<StackNode> {
        let index = usize::from(record.header.slot) % REMEMBERED_THREADS;
        let epoch = self.vm.as_ref().and_then(|vm| vm.epoch(record.header));
        let mut last = std::mem::take(&mut self.last[index].frames);
        if self.last[index].epoch != epoch {
            last.clear();
        }
        let (top, callers) = self.blame(record);
        if let Some((vm, top)) = self.vm.as_mut().zip(top).filter(|_| self.keeps_jit_code) {
            vm.keep_code(top, record.header, writer);
        }
        let is_cut =
            |vm: &mut Box<dyn Resolver>| vm.lacks_root(record.frames, record.header.tid, writer);
        let root =
            self.vm.as_mut().is_some_and(is_cut).then(|| stacktick_sampler::Marker::BROKEN.into());
        let outermost_first = root.iter().chain(callers.iter().rev()).chain(&top);
        let shared = last
            .iter()
            .zip(outermost_first.clone())
            .take_while(|(old, new)| old.0 == **new && generated(**new).is_none())
            .count();
        last.truncate(shared);
        let mut path = last.last().and_then(|frame| frame.1);
        for &frame in outermost_first.skip(shared) {
            if let Some(location) = self.location(frame, record.header, writer) {
                path = Some(writer.node(path, location));
            }
            last.push((frame, path));
        }
        self.last[index] = LastStack { frames: last, epoch };
        path.unwrap_or_else(|| marker_path(Marker::Broken, writer))
    }

    /// The innermost frame, at the instruction that was running, and its callers.
    fn blame<'a>(&mut self, record: &Record<'a>) -> (Option<RawFrame>, &'a [RawFrame]) {
        let Some((&top, callers)) = record.frames.split_first() else { return (None, &[]) };
        let skid = record.header.skid;
        let top = match (top.as_native(), &mut self.vm) {
            _ if record.header.event != Event::CPU => Some(top),
            (Some(top), _) => {
                let caller = callers.first().and_then(|caller| caller.as_native());
                self.native.blame(top, caller, skid).map(RawFrame::from)
            }
            (None, Some(vm)) => Some(vm.blame(top, skid)),
            (None, None) => Some(top),
        };
        (top, callers)
    }

    pub fn location(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        if let Some(address) = generated(frame)
            && let Some(named) = self.perf_map.location(address, sample.ticks, writer)
        {
            return Some(named);
        }
        if let Some(native) = frame.as_native() {
            return Some(self.native.location(native, self.vm.as_deref(), writer));
        }
        match (frame.as_marker(), &mut self.vm) {
            (Some(marker), _) => {
                Some(writer.marker(i32::from(marker.0).try_into().unwrap_or(Marker::UnknownState)))
            }
            (None, Some(vm)) => vm.frame(frame, sample, writer),
            (None, None) => Some(writer.marker(Marker::UnknownState)),
        }
    }
}

/// The address of code that is in no module, where other code may take its place at any time.
fn generated(frame: RawFrame) -> Option<usize> {
    frame.as_native().filter(|frame| frame.module.is_none()).map(|frame| frame.address)
}

/// A probe's walk starts in the agent.
pub fn past_the_agent(frames: &[RawFrame]) -> &[RawFrame] {
    let module = |frame: &RawFrame| frame.as_native()?.module;
    let own = frames.first().and_then(module);
    &frames[frames.iter().take_while(|frame| own.is_some() && module(frame) == own).count()..]
}
