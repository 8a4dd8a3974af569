//! Awaiter chains for Kotlin coroutines and `CompletableFuture`, read from the heap.
//!
//! A chain starts at a local variable of a [boundary], and goes into the stack just inside it.

mod boundary;
mod chain;
mod shapes;

use stacktick_sampler::MAX_FRAMES;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{AtCall, WORD, trace_variable};
use stacktick_unwind::memory::read;

pub use self::boundary::note;
use self::boundary::{Boundary, Library};
use self::chain::Chain;
use self::shapes::{Kind, Shaped};
use super::Walk;
use super::callers::METHOD_SLOT;
use super::frames::{Part, Position};
use super::sites::Site;
use crate::awaiters::{Certainty, Link, MAX_AWAITERS, push_chain, push_empty_chain};
use crate::hotspot::code::Blob;
use crate::hotspot::heap::{Heap, Moving};
use crate::hotspot::method::Method;
use crate::hotspot::scopes::{self, Local, Scope};

/// Beyond this, a chain and its markers could not be taken back.
const DEEPEST_START: usize = MAX_FRAMES - MAX_AWAITERS - 8;

/// The value of a boundary's variable.
#[derive(Clone, Copy)]
enum Start {
    Pointer(usize),
    Compressed(u32),
    /// No object that anything could be waiting on.
    Nothing,
}

/// Whether a boundary may be among the methods at this return address.
pub fn may_run_at(nmethod: Blob, offset: u32) -> bool {
    scopes::at(nmethod, offset, Position::AtCall).any(|scope| boundary::may_be(scope.method))
}

impl Walk<'_, '_> {
    /// Comes before the frame itself is pushed.
    #[inline(never)]
    pub(super) fn push_awaiters_of_interpreted(&mut self, frame: Cursor) -> Option<()> {
        /// From JDK 21 on, the address of the variables is a count of words from the frame pointer.
        const LARGEST_COUNT: usize = 1 << 17;
        let method = Method(self.layout, read(frame.fp.wrapping_sub(METHOD_SLOT))?);
        let slot = frame.fp.wrapping_sub(self.layout.bytecode_slot);
        let boundary = Boundary::at(method, || {
            let (bytecode, code) = (read(slot)?, method.bytecodes()?);
            // JDK 8 turns the pointer into an index during a collection.
            Some(if bytecode < code.len() { code.start + bytecode } else { bytecode })
        })?;
        self.push_awaiters(boundary.library, || {
            let locals = match read(slot + WORD)? {
                count @ ..LARGEST_COUNT => frame.fp + count * WORD,
                address => address,
            };
            read(locals.wrapping_sub(usize::from(boundary.local) * WORD)).map(Start::Pointer)
        });
        self.stack.mark(&frame);
        Some(())
    }

    /// Pushes a compiled frame, in two parts if a chain lies between its inlined methods.
    #[inline(never)]
    pub(super) fn push_with_awaiters(&mut self, site: &Site, position: Position, frame: &Cursor) {
        let nmethod = Blob(self.layout, site.nmethod);
        let scopes = (0..=Part::DEEPEST).zip(scopes::at(nmethod, site.offset, position));
        // The innermost method of a frame that is running has not made its call yet.
        for (depth, scope) in scopes.skip(usize::from(position == Position::Interrupted)) {
            if !self.seeks_awaiters || self.stack.depth() > DEEPEST_START {
                break;
            }
            let bytecode = || Some(scope.method.bytecodes()?.start + scope.index? as usize);
            let Some(boundary) = Boundary::at(scope.method, bytecode) else { continue };
            let before = self.stack.depth();
            if depth > 0 {
                self.stack.push(site.part(position, Part::Inner(depth)));
            }
            let start = || variable(site, position, frame, scope, boundary.local);
            if self.push_awaiters(boundary.library, start) {
                self.stack.mark(frame);
                let part = if depth > 0 { Part::Outer(depth) } else { Part::Whole };
                return self.stack.push(site.part(position, part));
            }
            self.stack.rewind(before);
            self.stack.mark(frame);
        }
        self.stack.push(site.frame(position));
    }

    /// Returns whether it pushed a chain. `start` is read only once no collection can go unnoticed.
    fn push_awaiters(&mut self, library: Library, start: impl FnOnce() -> Option<Start>) -> bool {
        let depth = self.stack.depth();
        if depth > DEEPEST_START + 1 {
            return false;
        }
        let found = Heap::open(self.layout).and_then(|heap| {
            let start = start()?;
            let mut found = self.try_chain(&heap, library, start, Certainty::Certain);
            if found.is_err() && self.layout.uses_z() {
                self.stack.rewind(depth);
                let heap = heap.accepting_old_copies();
                found = self.try_chain(&heap, library, start, Certainty::Uncertain);
            }
            // What was read before an unreadable object still holds.
            let has_frames = self.stack.depth() > depth;
            found.ok().or(has_frames.then_some(true)).filter(|_| heap.is_undisturbed())
        });
        let is_pushed = found.unwrap_or_else(|| {
            self.stack.rewind(depth);
            push_chain(self.stack, Certainty::Certain, || Link::Cut)
        });
        self.seeks_awaiters = !is_pushed;
        is_pushed
    }

    fn try_chain(
        &mut self,
        heap: &Heap,
        library: Library,
        start: Start,
        certainty: Certainty,
    ) -> Result<bool, Moving> {
        let first = match start {
            Start::Pointer(word) => heap.variable(word),
            Start::Compressed(narrow) => heap.compressed(narrow),
            Start::Nothing => return Ok(false),
        };
        let first = Shaped::new(first?.ok_or(Moving)?)?;
        match (library, first.kind) {
            (Library::Futures, Kind::Future) => {}
            (Library::Coroutines, Kind::Suspended | Kind::Relay | Kind::Job | Kind::Main) => {}
            (Library::Coroutines, Kind::Unknown) => return Ok(false),
            _ => return Err(Moving),
        }
        let (mut chain, mut outcome) = (Chain::new(heap, first), Ok(()));
        let has_frames = push_chain(self.stack, certainty, || {
            chain.step().unwrap_or_else(|moving| {
                outcome = Err(moving);
                Link::Cut
            })
        });
        // A future's function may run in the very call that it is for, so its callers stay.
        let is_root = !has_frames && library == Library::Coroutines;
        if is_root {
            push_empty_chain(self.stack, certainty);
        }
        outcome.map(|()| has_frames || is_root)
    }
}

/// A variable of one of the methods in a compiled frame.
fn variable(
    site: &Site,
    position: Position,
    frame: &Cursor,
    of: Scope,
    local: u8,
) -> Option<Start> {
    let nmethod = Blob(of.method.0, site.nmethod);
    let local_at =
        |innermost: Scope| innermost.outwards().find(|scope| scope.is_same_call(of))?.local(local);
    let here = (position == Position::AtCall).then(|| scopes::at_safepoint(nmethod, site.offset));
    let found = match here.flatten() {
        Some(innermost) => local_at(innermost)?,
        None => {
            let mut found = Local::Unknown;
            let code = nmethod.code_start()?..nmethod.stubs_start()?;
            let home = trace_variable(nmethod.1 + site.offset as usize, code, |pc| {
                let Some(innermost) = scopes::at_safepoint(nmethod, (pc - nmethod.1) as u32) else {
                    return AtCall::Silent;
                };
                found = local_at(innermost).unwrap_or(Local::Unknown);
                match found {
                    Local::Pointer(home) | Local::Compressed(home) => AtCall::In(home),
                    Local::Dissolved | Local::Unknown => AtCall::Absent,
                }
            });
            match found {
                Local::Pointer(_) => Local::Pointer(home?),
                Local::Compressed(_) => Local::Compressed(home?),
                other => other,
            }
        }
    };
    match found {
        Local::Pointer(home) => home.read(frame).map(Start::Pointer),
        Local::Compressed(home) => home.read(frame).map(|word| Start::Compressed(word as u32)),
        Local::Dissolved => Some(Start::Nothing),
        Local::Unknown => None,
    }
}
