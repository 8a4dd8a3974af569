//! Making a profile by hand, without equal rows.

use super::StackInterner;
use crate::{Event, Frame, FrameKind, Function, Id, Interner, LabelSet, Location, Module, Process};
use crate::{Profile, Sample, StackNode, Thread, ThreadRole, ThreadState, Unit};

/// Each method gives the id of an equal row if the builder has already added one.
#[derive(Default)]
pub struct ProfileBuilder {
    pub profile: Profile,
    events: Interner<Event>,
    processes: Interner<Process>,
    threads: Interner<Thread>,
    modules: Interner<Module>,
    functions: Interner<Function>,
    locations: Interner<Location>,
    stacks: StackInterner,
    label_sets: Interner<LabelSet>,
}

impl ProfileBuilder {
    pub fn event(&mut self, event: Event) -> Id<Event> {
        self.events.intern(&mut self.profile.events, event)
    }

    pub fn process(&mut self, process: Process) -> Id<Process> {
        self.processes.intern(&mut self.profile.processes, process)
    }

    pub fn thread(&mut self, thread: Thread) -> Id<Thread> {
        self.threads.intern(&mut self.profile.threads, thread)
    }

    /// The one thread of a format that has none.
    pub fn unknown_thread(&mut self) -> Id<Thread> {
        let process = self.process(Process::default());
        self.thread(Thread { process, tid: 0, name: String::new(), role: ThreadRole::Application })
    }

    pub fn module(&mut self, module: Module) -> Id<Module> {
        self.modules.intern(&mut self.profile.modules, module)
    }

    pub fn function(&mut self, function: Function) -> Id<Function> {
        self.functions.intern(&mut self.profile.functions, function)
    }

    /// A frame without a line. `file` may be empty.
    pub fn frame(&mut self, name: &str, file: &str, kind: FrameKind) -> Frame {
        let function = Function { name: name.into(), file: file.into(), signature: String::new() };
        Frame::new(self.function(function), kind)
    }

    pub fn location(&mut self, location: Location) -> Id<Location> {
        self.locations.intern(&mut self.profile.locations, location)
    }

    pub fn call(&mut self, caller: Option<Id<StackNode>>, location: Id<Location>) -> Id<StackNode> {
        self.stacks.intern(&mut self.profile.stacks, StackNode { caller, location })
    }

    /// A stack with a location for each frame, outermost first. `None` if there are no frames.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = Frame>) -> Option<Id<StackNode>> {
        frames.into_iter().fold(None, |caller, frame| {
            let location = self.location(Location { frames: vec![frame], ..Location::default() });
            Some(self.call(caller, location))
        })
    }

    pub fn labels(&mut self, mut pairs: Vec<(String, String)>) -> Id<LabelSet> {
        pairs.sort();
        self.label_sets.intern(&mut self.profile.label_sets, LabelSet(pairs))
    }

    /// Adds a running sample with no time and no labels, and returns it for changes.
    pub fn sample(
        &mut self,
        event: Id<Event>,
        thread: Id<Thread>,
        stack: Id<StackNode>,
        weight: u64,
    ) -> &mut Sample {
        let state = ThreadState::Running;
        let samples = &mut self.profile.samples;
        samples.push(Sample {
            time_ns: 0,
            weight,
            observations: 1,
            sighting: Default::default(),
            event,
            thread,
            stack,
            labels: None,
            state,
        });
        samples.last_mut().expect("one was just added")
    }

    /// The short way: a `cpu` sample at 10 ms on the unknown thread. Names are outermost first;
    /// those in square brackets are markers, and the others native.
    ///
    /// # Panics
    /// If `names` is empty.
    pub fn add(&mut self, names: &[&str], weight: u64) -> &mut Sample {
        let event = Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 10_000_000 };
        let (event, thread) = (self.event(event), self.unknown_thread());
        let kind = |name: &str| match name.starts_with('[') {
            true => FrameKind::Marker,
            false => FrameKind::Native,
        };
        let frames: Vec<_> = names.iter().map(|name| self.frame(name, "", kind(name))).collect();
        let stack = self.stack(frames).expect("a stack has a frame");
        self.sample(event, thread, stack, weight)
    }
}
