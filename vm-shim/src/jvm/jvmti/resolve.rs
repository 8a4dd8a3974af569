//! The collector's half of the portable walkers: names and lines from JVMTI.

use std::sync::OnceLock;

use jni_sys::jmethodID;
use rustc_hash::{FxHashMap, FxHashSet};
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Marker};
use stacktick_sampler::{MAX_FRAMES, RawFrame};
use stacktick_sys::with_std::*;

use super::env::{Env, KINDS, LineEntry};
use super::polled::{self, Trace};
use super::portable::Portable;
use crate::jvm::helper::Helper;
use crate::jvm::names::{self, MethodName};

const NATIVE_METHOD: i32 = -3;
const MOST_REMEMBERED: usize = 100_000;

struct Known {
    function: Id<Function>,
    lines: Vec<LineEntry>,
    is_hidden: bool,
    /// It is called as those are that start a thread.
    is_entry: bool,
}

/// The way to the VM's answers. There is no environment until the VM has started.
#[derive(Clone, Copy)]
struct Access {
    portable: &'static Portable,
    helper: &'static Helper,
    jvmti: &'static OnceLock<Env>,
}

impl Access {
    fn method(self, method: usize) -> Option<(MethodName, Vec<LineEntry>)> {
        let jvmti = *self.jvmti.get().filter(|_| method != 0)?;
        // SAFETY: the helper thread is attached to the VM, from which the id came. Either its class
        // is held, or the VM is one that knows a stale id.
        self.helper.run(move |env| unsafe {
            self.portable.classes.iter().all(|classes| classes.hold(env, method)).then_some(())?;
            let [class, file, name, signature] = jvmti.method_names(method as jmethodID)?;
            let class = class.strip_prefix(b"L")?.strip_suffix(b";")?;
            let lines = jvmti.lines(method as jmethodID).unwrap_or_default();
            Some((MethodName::new(class, &name, &signature, &file)?, lines))
        })?
    }

    fn has_reused_ids(self) -> bool {
        let Some(classes) = self.portable.classes.as_ref().filter(|it| it.is_unsettled()) else {
            return false;
        };
        // SAFETY: this is a job of the helper thread's.
        self.helper.run(move |env| unsafe { classes.settle(env) }) == Some(true)
    }

    fn trace(self, request: u64) -> Option<Trace> {
        let (Portable { polled, threads, .. }, jvmti) = (self.portable, *self.jvmti.get()?);
        if !polled.is_answered(request) {
            // SAFETY: this is a job of the helper thread's.
            self.helper.run(move |env| unsafe { polled.answer(threads, jvmti, env) });
        }
        polled.take(request)
    }
}

pub struct PortableResolver {
    vm: Access,
    methods: FxHashMap<usize, Option<Known>>,
    locations: FxHashMap<RawFrame, Id<Location>>,
    /// The methods that have been seen with a Java caller, each with the thread.
    called: FxHashSet<(u32, usize)>,
}

fn marker(marker: Marker, writer: &mut StreamWriter) -> Frame {
    let name = FunctionName { name: marker.name(), ..FunctionName::default() };
    Frame::new(writer.function(name), FrameKind::Marker)
}

impl PortableResolver {
    pub fn new(
        portable: &'static Portable,
        helper: &'static Helper,
        jvmti: &'static OnceLock<Env>,
    ) -> Self {
        let (methods, locations, called) = Default::default();
        Self { vm: Access { portable, helper, jvmti }, methods, locations, called }
    }

    fn method(&mut self, id: usize, index: i32, writer: &mut StreamWriter) -> Frame {
        let known = self.methods.entry(id).or_insert_with(|| {
            let (name, lines) = self.vm.method(id)?;
            let is_entry = matches!(name.name.as_str(), "run" | "main");
            let (function, is_hidden) = (name.write(writer), name.is_plumbing());
            Some(Known { function, lines, is_hidden, is_entry })
        });
        let Some(known) = known else {
            // A method without an id was loaded before we could ask for one.
            return marker(if id == 0 { Marker::UnknownJava } else { Marker::Unloaded }, writer);
        };
        let lines = known.lines.iter().map(|entry| (entry.start, entry.line));
        let (is_native, index) = (index == NATIVE_METHOD, index.try_into().ok());
        let frame = names::frame(known.function, FrameKind::Java, is_native, index, lines);
        Frame { hidden: known.is_hidden, ..frame }
    }

    /// Outermost first.
    fn trace(&mut self, request: u64, writer: &mut StreamWriter) -> Vec<Frame> {
        let Some(trace) = self.vm.trace(request) else {
            return vec![marker(Marker::UnknownJava, writer)];
        };
        let root = match trace.len() {
            0 => Some(marker(Marker::NoJavaFrame, writer)),
            MAX_FRAMES => Some(marker(Marker::Truncated, writer)),
            _ => None,
        };
        let frames =
            trace.iter().rev().map(|frame| self.method(frame.method, frame.index(), writer));
        root.into_iter().chain(frames).collect()
    }

    /// AsyncGetCallTrace stops without an error at a frame that it distrusts. The sign is a stack
    /// that starts with a method which, in the same thread, has had a caller.
    pub fn lacks_root(&mut self, frames: &[RawFrame], tid: u32, writer: &mut StreamWriter) -> bool {
        let is_java = |frame: &&RawFrame| frame.kind() == KINDS[0] && frame.subject() != 0;
        let Some((root, rest)) = frames.split_last().filter(|parts| is_java(&parts.0)) else {
            return false;
        };
        self.called.extend(rest.iter().filter(is_java).map(|frame| (tid, frame.subject())));
        self.frame(*root, writer);
        let known = self.methods.get(&root.subject()).and_then(Option::as_ref);
        self.called.contains(&(tid, root.subject())) && known.is_some_and(|known| !known.is_entry)
    }

    pub fn begin_drain(&mut self) {
        if self.called.len() > MOST_REMEMBERED {
            self.called = FxHashSet::default();
        }
        if self.vm.has_reused_ids() || self.locations.len() > MOST_REMEMBERED {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        (self.methods, self.locations) = Default::default();
    }

    pub fn frame(&mut self, raw: RawFrame, writer: &mut StreamWriter) -> Id<Location> {
        if let Some(&known) = self.locations.get(&raw) {
            return known;
        }
        let frames = match raw.kind() {
            polled::REQUEST => self.trace(raw.detail(), writer),
            _ => vec![self.method(raw.subject(), raw.detail() as i32, writer)],
        };
        *self.locations.entry(raw).or_insert(writer.location(None, &frames))
    }
}
