//! The collector's half: names and lines from the VM's code tables, once per distinct frame.

mod awaiters;
mod code;
mod methods;
mod owner;
mod pool;
mod running;
mod stubs;
mod threads;

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Doubt, Frame, FrameKind, Id, Location, Marker};
use stacktick_sampler::{Header, RawFrame};
use stacktick_sys::memory::order_reads;
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;

use self::code::HotCode;
use self::methods::Methods;
pub use self::stubs::Routines;
pub use self::threads::Threads;
use super::views::code::Blob;
use super::views::frames::{JavaFrame, Part, Position};
use super::views::layout::Layout;
use super::views::method::Method;
use super::views::scopes;
use super::walk;
use crate::jvm::names::MethodName;
use crate::skid::Skids;

/// Recompiled methods add frames without adding to the writer's tables, so we keep our own bound.
const MOST_REMEMBERED: usize = 100_000;
/// In place of a bytecode index.
const COMPILING: Option<u32> = Some(u32::MAX);

pub struct HotSpotResolver {
    layout: &'static Layout,
    routines: &'static Routines,
    methods: Methods,
    /// Compiled frames, stubs and awaiters, whose raw frames never change their meaning.
    lasting: FxHashMap<RawFrame, Id<Location>>,
    /// By the method's serial number, and the bytecode index.
    interpreted: FxHashMap<(u32, Option<u32>), Id<Location>>,
    skids: Skids,
    hot_code: HotCode,
    has_drained: bool,
}

impl HotSpotResolver {
    pub fn new(layout: &'static Layout, routines: &'static Routines) -> Self {
        let (methods, lasting, interpreted, skids, hot_code) = Default::default();
        Self {
            layout,
            routines,
            methods,
            lasting,
            interpreted,
            skids,
            hot_code,
            has_drained: false,
        }
    }

    fn interpreted(
        &mut self,
        method: Method,
        bytecode: usize,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        let known = self.methods.interpreted(method, bytecode, ticks, writer)?;
        let index = known.index_of(bytecode)?;
        let location = self.interpreted.entry((known.serial, index));
        Some(*location.or_insert_with(|| {
            writer.location(None, &[known.frame(method, index, FrameKind::Interpreted)])
        }))
    }

    fn compiled(
        &mut self,
        nmethod: Blob,
        compile_id: u32,
        (offset, position, part): (u32, Position, Part),
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        nmethod.is_still(compile_id).then_some(())?;
        order_reads();
        let kind = if nmethod.is_by_c2()? { FrameKind::C2 } else { FrameKind::C1 };
        let (scopes, is_doubtful) = methods_at(nmethod, offset, position, part)?;
        let frames = scopes.iter().rev().enumerate().map(|(depth, &(method, index))| {
            let frame = self.methods.compiled(method, ticks, writer)?.frame(method, index, kind);
            Some(Frame { inlined: depth > 0, ..frame })
        });
        let mut frames: Vec<Frame> = frames.collect::<Option<_>>()?;
        if is_doubtful {
            let hidden = frames.last()?.hidden;
            frames.push(Frame { hidden, ..doubt_under(scopes.first()?.0, writer)? });
        }
        let in_code = code::offset_in_code(nmethod, offset, position);
        // It may have been freed, and its memory reused, while we read it.
        order_reads();
        (nmethod.is_still(compile_id) && nmethod.method().is_some()).then(|| match in_code {
            Some(offset) => writer.compiled_location(compile_id, offset, &frames),
            None => writer.location(None, &frames),
        })
    }

    /// A method that may have been unloaded since is left out.
    fn compiling(
        &mut self,
        method: Method,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        let key = (self.methods.interpreted(method, 0, ticks, writer)?.serial, COMPILING);
        if let Entry::Vacant(entry) = self.interpreted.entry(key) {
            let (class, name) = plain_name(method)?;
            let scope = format!("compiling {class}");
            let function =
                writer.function(FunctionName { scope: &scope, name: &name, ..Default::default() });
            entry.insert(writer.location(None, &[Frame::new(function, FrameKind::Vm)]));
        }
        self.interpreted.get(&key).copied()
    }

    pub fn begin_drain(&mut self) {
        if !std::mem::replace(&mut self.has_drained, true) {
            walk::prefault();
        }
        if self.lasting.len() + self.interpreted.len() + self.methods.len() > MOST_REMEMBERED {
            self.forget();
        }
    }

    pub fn epoch(&self, sample: &Header) -> Option<u64> {
        self.layout.learned.pauses.epoch_of(sample.ticks)
    }

    pub fn forget(&mut self) {
        (self.methods, self.lasting, self.interpreted, self.hot_code) = Default::default();
    }

    pub fn frame(
        &mut self,
        raw: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        let found = match JavaFrame::from_raw(raw)? {
            JavaFrame::Interpreted { method, bytecode } => {
                let found =
                    self.interpreted(Method(self.layout, method), bytecode, sample.ticks, writer);
                return found.or_else(|| Some(unloaded(self.layout, writer)));
            }
            JavaFrame::Compiling { method } => {
                return self.compiling(Method(self.layout, method), sample.ticks, writer);
            }
            _ if self.lasting.contains_key(&raw) => return self.lasting.get(&raw).copied(),
            JavaFrame::Compiled { nmethod, compile_id, offset, position, part } => self.compiled(
                Blob(self.layout, nmethod),
                compile_id,
                (offset, position, part),
                sample.ticks,
                writer,
            ),
            JavaFrame::Suspended { waiter, label } => {
                awaiters::suspended(self.layout, waiter, label, writer)
            }
            JavaFrame::Stage { waiter, verb } => awaiters::stage(self.layout, waiter, verb, writer),
            JavaFrame::Stub { pc, name } => {
                Some(writer.named_location(&self.routines.name(pc, name), FrameKind::Stub))
            }
        };
        Some(
            *self
                .lasting
                .entry(raw)
                .or_insert(found.unwrap_or_else(|| unloaded(self.layout, writer))),
        )
    }

    pub fn keep_code(&mut self, top: RawFrame, sample: &Header, writer: &mut StreamWriter) {
        let Some(JavaFrame::Compiled { nmethod, compile_id, position, .. }) =
            JavaFrame::from_raw(top)
        else {
            return;
        };
        let nmethod = Blob(self.layout, nmethod);
        if position != Position::AtCall
            && self.hot_code.is_due(nmethod, compile_id)
            && let Some(copy) =
                code::read(nmethod, compile_id, &mut self.methods, sample.ticks, writer)
        {
            writer.compilation(copy);
        }
    }

    pub fn blame(&mut self, top: RawFrame, skid: Skid) -> RawFrame {
        let frame = JavaFrame::from_raw(top);
        let moved =
            frame.and_then(|top| running::step_back(self.layout, top, skid, &mut self.skids));
        moved.map_or(top, RawFrame::from)
    }
}

/// A method, and the bytecode index.
type Call = (Method, Option<u32>);

/// Innermost first, and whether more may be inlined there. Where the nmethod says nothing of the
/// pc, that is its own method alone.
fn methods_at(
    nmethod: Blob,
    offset: u32,
    position: Position,
    part: Part,
) -> Option<(Vec<Call>, bool)> {
    let own = nmethod.method()?;
    let mut all: Vec<_> = scopes::at(nmethod, offset, position).collect();
    if all.is_empty() && position == Position::Interrupted {
        all.extend(running::scope_past_rows(nmethod, offset));
    }
    if !all.last().is_some_and(|last| last.is_outermost()) {
        return matches!(part, Part::Whole).then(|| (vec![(own, None)], false));
    }
    let (inner, outer) = match part {
        Part::Whole => (&all[..], &[][..]),
        Part::Inner(depth) | Part::Outer(depth) => all.split_at_checked(depth.into())?,
    };
    let (scopes, is_doubtful) = match (part, position) {
        (Part::Outer(_), _) => (outer.to_vec(), false),
        (_, Position::Interrupted) => running::certain_scopes(nmethod, offset, inner, outer),
        _ => (inner.to_vec(), false),
    };
    // Redefinition gives an nmethod's scopes the old methods, and the nmethod a new one.
    Some((scopes.iter().map(|scope| (scope.method, scope.index)).collect(), is_doubtful))
}

fn doubt_under(method: Method, writer: &mut StreamWriter) -> Option<Frame> {
    let (class, name) = plain_name(method)?;
    let name = &Doubt::about(&format!("{class}.{name}"));
    let function = writer.function(FunctionName { name, ..Default::default() });
    Some(Frame { inlined: true, ..Frame::new(function, FrameKind::Marker) })
}

/// Of its class, and its own.
fn plain_name(method: Method) -> Option<(String, String)> {
    let (class, name) = (method.holder()?.name()?.to_vec()?, method.name()?.to_vec()?);
    let MethodName { class, name, .. } = MethodName::new(&class, &name, b"", b"")?;
    Some((class, name))
}

fn unloaded(layout: &Layout, writer: &mut StreamWriter) -> Id<Location> {
    layout.learned.pauses.note_unloading();
    writer.marker(Marker::Unloaded)
}
