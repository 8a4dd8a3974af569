//! The collector's half of the portable walkers: names and lines from JVMTI.

use std::sync::atomic::Ordering::SeqCst;

use jni_sys::jmethodID;
use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Marker};
use stacktick_sampler::{Header, MAX_FRAMES, RawFrame};
use stacktick_unwind::modules::Module;

use super::portable::PORTABLE;
use super::{LineEntry, events, polled};
use crate::java::errands;
use crate::java::names::{self, MethodName};
use crate::{Resolver, ThreadDescription, java};

/// The index of a native method: from AsyncGetCallTrace, and from JVMTI.
const NATIVE_METHOD: i32 = -3;
const NATIVE_LOCATION: i64 = -1;
const MOST_REMEMBERED: usize = 100_000;

fn look_up(method: usize) -> Option<(MethodName, Vec<LineEntry>)> {
    let jvmti = events::environment().filter(|_| method != 0)?;
    // SAFETY: the id came from the VM, and an errand's thread is attached to it.
    errands::run(move |_| unsafe {
        let [class, file, name, signature] = jvmti.method_names(method as jmethodID)?;
        let class = class.strip_prefix(b"L")?.strip_suffix(b";")?;
        let lines = jvmti.lines(method as jmethodID).unwrap_or_default();
        Some((MethodName::new(class, &name, &signature, &file)?, lines))
    })?
}

struct Known {
    function: Id<Function>,
    lines: Vec<LineEntry>,
    is_hidden: bool,
}

#[derive(Default)]
pub struct PortableResolver {
    /// The VM never gives an id to another method.
    methods: FxHashMap<usize, Option<Known>>,
    locations: FxHashMap<RawFrame, Id<Location>>,
}

fn marker(marker: Marker, writer: &mut StreamWriter) -> Frame {
    let name = FunctionName { name: marker.name(), ..FunctionName::default() };
    Frame::new(writer.function(name), FrameKind::Marker)
}

impl PortableResolver {
    fn method(&mut self, id: usize, index: i32, writer: &mut StreamWriter) -> Frame {
        let known = self.methods.entry(id).or_insert_with(|| {
            let (name, lines) = look_up(id)?;
            Some(Known { function: name.write(writer), lines, is_hidden: name.is_plumbing() })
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
        let Some(trace) = polled::take(request) else {
            return vec![marker(Marker::UnknownJava, writer)];
        };
        let root = match trace.len() {
            0 => Some(marker(Marker::NoJavaFrame, writer)),
            MAX_FRAMES => Some(marker(Marker::Truncated, writer)),
            _ => None,
        };
        let frames = trace.iter().rev().map(|frame| {
            let is_native = frame.location == NATIVE_LOCATION;
            let index = if is_native { NATIVE_METHOD } else { frame.location as i32 };
            self.method(frame.method, index, writer)
        });
        root.into_iter().chain(frames).collect()
    }
}

impl Resolver for PortableResolver {
    fn runtime(&self) -> String {
        let is_polled = PORTABLE.is_polled.load(SeqCst);
        java::runtime(if is_polled { "jvmti (safepoint-biased)" } else { "asgct" })
    }

    fn owns(&self, module: &Module) -> bool {
        java::is_library(module)
    }

    fn begin_drain(&mut self, writer: &mut StreamWriter) {
        java::write_warnings(writer);
        if self.locations.len() > MOST_REMEMBERED {
            self.forget();
        }
    }

    fn forget(&mut self) {
        (self.methods, self.locations) = Default::default();
    }

    fn frame(
        &mut self,
        raw: RawFrame,
        _: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        if let Some(&known) = self.locations.get(&raw) {
            return Some(known);
        }
        let frames = match raw.kind() {
            polled::REQUEST => self.trace(raw.detail(), writer),
            _ => vec![self.method(raw.subject(), raw.detail() as i32, writer)],
        };
        Some(*self.locations.entry(raw).or_insert(writer.location(None, &frames)))
    }

    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription) {
        match java::jvm().and_then(|jvm| jvm.hotspot.as_ref().ok()) {
            Some(hotspot) => hotspot.describe_thread(sample, thread),
            None => thread.role = names::role_of(&thread.name),
        }
    }
}
