//! The collector's half: precompiled frames become addresses in a snapshot, for the symbolizer to
//! name, and the JIT's frames are read from the journal.

mod names;
mod snapshots;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Id, Line, Location, Marker, NativeAddress};
use stacktick_sampler::{Header, RawFrame};
use stacktick_sys::with_std::*;
use stacktick_unwind::modules::Module;

use self::snapshots::Snapshots;
use super::journal::{self, Scope};
use super::learned::Mismatch;
use super::{COMPILED, Dart, JITTED, STUB};
use crate::{Resolver, ThreadDescription};

/// The journal's positions never repeat, so old ones have to be dropped.
const MOST_LOCATIONS: usize = 1 << 16;
const STUB_NAME: &str = "[dart stub]";

pub struct DartResolver {
    dart: &'static Dart,
    version: String,
    snapshots: Snapshots,
    locations: FxHashMap<RawFrame, Id<Location>>,
    reported: Option<Mismatch>,
}

impl DartResolver {
    pub fn new(dart: &'static Dart) -> Self {
        let (snapshots, locations) = Default::default();
        Self { dart, version: dart.version(), snapshots, locations, reported: None }
    }

    fn compiled(&mut self, address: usize, writer: &mut StreamWriter) -> Option<Id<Location>> {
        let snapshot = self.snapshots.containing(address)?;
        let offset = (address - snapshot.range.start) as u64;
        let start = snapshot.function_start(address).unwrap_or(address) - snapshot.range.start;
        let name = snapshot.module.unnamed_frame(start as u64);
        let function = writer.function(FunctionName { name: &name, ..FunctionName::default() });
        let module = writer.module(&snapshot.module, snapshot.range.start as u64);
        let frames = [Frame::new(function, FrameKind::Dart)];
        Some(writer.location(Some(NativeAddress { module, offset }), &frames))
    }

    fn report_mismatch(&mut self, writer: &mut StreamWriter) {
        let Some(mismatch) = Mismatch::found().filter(|&found| Some(found) != self.reported) else {
            return;
        };
        self.reported = Some(mismatch);
        let lacks_names = mismatch == Mismatch::Core && !self.dart.is_precompiled;
        writer.warning(&format!(
            "Dart {} lays out its {} in an unknown way, so its stacks have no awaiters{}; \
             use Dart 3.11 or 3.12",
            self.version,
            mismatch.subject(),
            if lacks_names { " and no names" } else { "" },
        ));
    }
}

fn jitted(position: usize, writer: &mut StreamWriter) -> Option<Id<Location>> {
    let mut frames = Vec::new();
    for &words in journal::get::<Vec<_>>(position)?.as_chunks().0 {
        let scope = Scope::from_words(words);
        let names::Names { file, name } = names::decode(&journal::get::<Vec<_>>(scope.function)?)?;
        let name = FunctionName { name: &name, file: &file, ..FunctionName::default() };
        frames.push(Frame {
            line: Line::from_code(scope.line.into()),
            inlined: !frames.is_empty(),
            hidden: scope.is_hidden,
            ..Frame::new(writer.function(name), FrameKind::Dart)
        });
    }
    (!frames.is_empty()).then(|| writer.location(None, &frames))
}

impl Resolver for DartResolver {
    fn runtime(&self) -> String {
        let mode = if self.dart.is_precompiled { "AOT" } else { "JIT" };
        let chains = if self.reported.is_none() { "with" } else { "without" };
        format!("Dart {} {mode}, {chains} awaiters", self.version)
    }

    fn owns(&self, module: &Module) -> bool {
        module.range() == self.dart.executable
    }

    fn begin_drain(&mut self, _: &mut StreamWriter) {
        if self.snapshots.drop_replaced() || self.locations.len() > MOST_LOCATIONS {
            self.locations.clear();
        }
    }

    fn forget(&mut self) {
        self.locations.clear();
    }

    fn frame(
        &mut self,
        frame: RawFrame,
        _: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        self.report_mismatch(writer);
        if let Some(&known) = self.locations.get(&frame) {
            return Some(known);
        }
        let location = match frame.kind() {
            COMPILED if self.snapshots.is_unnamed(frame.subject()) => {
                Some(writer.named_location(STUB_NAME, FrameKind::Stub))
            }
            COMPILED => self.compiled(frame.subject(), writer),
            JITTED => jitted(frame.subject(), writer),
            STUB => Some(writer.named_location(STUB_NAME, FrameKind::Stub)),
            _ => Some(writer.named_location("[dart code]", FrameKind::Dart)),
        };
        let Some(location) = location else { return Some(writer.marker(Marker::Unloaded)) };
        self.locations.insert(frame, location);
        Some(location)
    }

    fn describe_thread(&mut self, _: &Header, _: &mut ThreadDescription) {}
}
