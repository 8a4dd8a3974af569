//! Awaiter chains for Kotlin coroutines and `CompletableFuture`, read from the heap.
//!
//! A chain starts at a local variable of a boundary, and goes into the stack just inside it.

mod chain;
mod shapes;
mod start;

use stacktick_sampler::MAX_FRAMES;
use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::WORD;

use self::chain::Chain;
use self::shapes::{Kind, Shaped};
use self::start::Start;
use super::Walk;
use super::boundary::{self, Boundary, Library, boundary_in};
use super::sites::Site;
use crate::awaiters::{Certainty, Link, MAX_AWAITERS, push_chain, push_empty_chain};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::METHOD_SLOT;
use crate::jvm::hotspot::views::frames::{Part, Position};
use crate::jvm::hotspot::views::heap::{Heap, Moving, Object};
use crate::jvm::hotspot::views::method::Method;
use crate::jvm::hotspot::views::scopes;

/// Beyond this, a chain and its markers could not be taken back.
const DEEPEST_START: usize = MAX_FRAMES - MAX_AWAITERS - 8;

impl Walk<'_, '_> {
    /// Comes before an interpreter frame is pushed.
    #[inline(always)]
    pub(super) fn look_for_awaiters(&mut self, frame: &Cursor) {
        let method = read(frame.fp.wrapping_sub(METHOD_SLOT)).map(|at| Method(self.layout, at));
        if let Some(method) = method.filter(|&method| boundary::may_be(method)) {
            self.push_awaiters_of_interpreted(method, *frame);
        }
    }

    #[inline(never)]
    fn push_awaiters_of_interpreted(&mut self, method: Method, frame: Cursor) -> Option<()> {
        /// From JDK 21 on, the address of the variables is a count of words from the frame pointer.
        const LARGEST_COUNT: usize = 1 << 17;
        let slot = frame.fp.wrapping_sub(self.layout.bytecode_slot);
        let boundary = Boundary::at(method, || {
            let (bytecode, code) = (read(slot)?, method.bytecodes()?);
            // JDK 8 turns the pointer into an index during a collection.
            Some(if bytecode < code.len() { code.start + bytecode } else { bytecode })
        })?;
        self.push_awaiters(boundary.library, &frame, || {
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
            let Some(boundary) = boundary_in(scope) else { continue };
            let before = self.stack.depth();
            if depth > 0 {
                self.stack.push(site.part(position, Part::Inner(depth)));
            }
            let start = || Start::in_compiled(site, position, frame, scope, boundary);
            if self.push_awaiters(boundary.library, frame, start) {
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
    fn push_awaiters(
        &mut self,
        library: Library,
        frame: &Cursor,
        start: impl FnOnce() -> Option<Start>,
    ) -> bool {
        let depth = self.stack.depth();
        if depth > DEEPEST_START + 1 {
            return false;
        }
        let found = Heap::open(self.layout).and_then(|heap| {
            let is_mended = self.thread.is_some_and(|thread| thread.has_mended(frame.sp));
            let start = start()?;
            let first = start.object(&heap, is_mended, library);
            let mut found = self.try_chain(&heap, library, first, Certainty::Certain);
            if found.is_err() && self.layout.uses_z() {
                self.stack.rewind(depth);
                let heap = heap.accepting_old_copies();
                let first = start.object(&heap, is_mended, library);
                found = self.try_chain(&heap, library, first, Certainty::Uncertain);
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
        first: Result<Option<Object>, Moving>,
        certainty: Certainty,
    ) -> Result<bool, Moving> {
        let Some(first) = first?.map(Shaped::new).transpose()? else { return Ok(false) };
        match (library, first.kind) {
            (_, kind) if kind.starts(library) => {}
            (Library::Coroutines, Kind::Unknown) => return Ok(false),
            _ => return Err(Moving),
        }
        let (mut chain, mut outcome) = (Chain::new(heap, first), Ok(()));
        let depth = self.stack.depth();
        let has_frames = push_chain(self.stack, certainty, || {
            chain.step().unwrap_or_else(|moving| {
                outcome = Err(moving);
                Link::Cut
            })
        });
        if chain.is_hand_driven {
            self.stack.rewind(depth);
            return Ok(false);
        }
        // A future's function may run in the very call that it is for, so its callers stay.
        let is_root = !has_frames && library == Library::Coroutines;
        if is_root {
            push_empty_chain(self.stack, certainty);
        }
        outcome.map(|()| has_frames || is_root)
    }
}
