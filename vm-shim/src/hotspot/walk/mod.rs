//! The handler's half: a loop over frame kinds.
//!
//! A frame that stands at a Java call has a known shape. Only the innermost generated frame can be
//! anywhere, and the `top` modules deal with that.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod awaiters;
mod continuation;
pub mod frames;
mod sites;
mod top_compiled;
mod top_interpreted;
mod top_stub;
pub mod virtual_names;

use std::sync::atomic::Ordering::Relaxed;

use stacktick_sampler::{Marker, Stack, Walker, walk_native};
use stacktick_unwind::arch::{self, Context, WORD};
use stacktick_unwind::memory::read;
use stacktick_unwind::{Cursor, Step, modules};

use self::frames::{JavaFrame, Position, VmThread};
pub use self::sites::prefault;
use self::sites::{Role, Site};
use super::code::{Blob, CodeCache};
use super::thread::{Anchor, Thread};
use super::{HotSpot, Layout};

/// Below an interpreter frame's pointer.
const SENDER_SP_SLOT: usize = WORD;
const METHOD_SLOT: usize = 3 * WORD;
/// Below the frame pointer of the stub through which native code calls Java.
const CALL_WRAPPER_SLOT: usize = 6 * WORD;

/// How much of our own code is fetched ahead of its use.
const DECODER_LINES: usize = 24;
const WALK_CODE_STEP: usize = 1024;
const WALK_CODE_STEPS: usize = 12;

/// Where the walk goes on.
#[derive(Clone, Copy)]
enum Next {
    /// A frame that stands at a Java call, or at a call into the VM.
    Settled(Cursor),
    /// Generated code at any instruction.
    Unsettled(Cursor),
    Native(Cursor),
    Root,
    Failed(Marker),
}

const BROKEN: Next = Next::Failed(Marker::BROKEN);

struct Walk<'a, 'b> {
    layout: &'static Layout,
    code: &'a CodeCache,
    stack: &'a mut Stack<'b>,
    thread: Option<Thread>,
    /// Where Java frames resume after the native ones that are being walked.
    anchor: Option<Anchor>,
    /// How many frames had been pushed when native ones were last left.
    native_depth: usize,
    /// How many frames were certain before the caller of an unsettled one was worked out.
    certain_depth: Option<usize>,
    /// If the thread is freezing: the depth and pc of the first frame that goes into the heap.
    freezing: Option<(usize, usize)>,
    /// The program is known to do async work, and this stack has no chain yet.
    seeks_awaiters: bool,
}

impl Walker for HotSpot {
    fn walk(&self, top: Cursor, _: Option<&Context>, stack: &mut Stack) {
        // SAFETY: a VM is activated by a static reference, so that is what this one is.
        let layout: &'static Layout = unsafe { &*std::ptr::from_ref(&self.layout) };
        if let Some(code) = self.code.get() {
            Walk::run(layout, code, top, stack);
        } else {
            walk_during_start_up(layout, top, stack);
        }
    }
}

#[cold]
fn walk_during_start_up(layout: &'static Layout, top: Cursor, stack: &mut Stack) {
    Walk::run(layout, &CodeCache::read(layout).unwrap_or_default(), top, stack);
}

impl Walk<'_, '_> {
    #[inline(never)]
    fn run(layout: &'static Layout, code: &CodeCache, top: Cursor, stack: &mut Stack) {
        let is_in_java = code.bounds.contains(&top.pc);
        if is_in_java {
            sites::prefetch();
            arch::prefetch_lines(arch::decoder_address(), DECODER_LINES);
        }
        let thread = Thread::current(layout);
        let own_code =
            (Self::run as *const () as usize..).step_by(WALK_CODE_STEP).take(WALK_CODE_STEPS);
        let own_data = [
            code as *const _ as usize,
            &raw const layout.thread as usize,
            &raw const layout.blob as usize,
        ];
        own_code.chain(own_data).chain(Thread::memory(thread)).for_each(|at| stack.hint(at));
        let anchor = thread.and_then(Thread::anchor);
        let mut walk = Walk {
            layout,
            code,
            stack,
            thread,
            anchor,
            native_depth: 0,
            certain_depth: None,
            freezing: None,
            seeks_awaiters: layout.boundaries.load(Relaxed) > 0,
        };
        walk.note_thread(false);
        let mut next = if is_in_java { Next::Unsettled(top) } else { Next::Native(top) };
        loop {
            next = match next {
                _ if walk.stack.is_endless() => return walk.stack.push(Marker::BROKEN),
                Next::Settled(frame) => walk.settled(frame).unwrap_or_else(|| walk.give_up()),
                Next::Unsettled(frame) => walk.unsettled(&frame),
                Next::Native(frame) => walk.native(frame),
                Next::Root => return,
                Next::Failed(marker) => return walk.stack.push(marker),
            };
        }
    }

    /// Java frames that lead nowhere show that their start was misjudged, so they may be stale.
    fn give_up(&mut self) -> Next {
        if let Some(depth) = self.certain_depth.filter(|_| !self.stack.is_endless()) {
            self.stack.rewind(depth);
        }
        BROKEN
    }

    fn note_thread(&mut self, in_pause: bool) {
        if let Some(Thread(_, address)) = self.thread {
            self.stack.vm_thread = VmThread::Platform { address, in_pause }.encode();
        }
    }

    fn native(&mut self, mut cursor: Cursor) -> Next {
        let (bounds, is_first) = (&self.code.bounds, self.stack.depth() == 0);
        let step = walk_native(&mut cursor, self.stack, |pc| bounds.contains(&pc));
        if step == Step::Root {
            if is_first {
                self.layout.collection_flag().into_iter().for_each(|at| self.stack.hint(at));
                // The VM thread does some collectors' work, among other things.
                self.note_thread(self.layout.is_collecting());
            }
            return Next::Root;
        }
        self.native_depth = self.stack.depth();
        if step == Step::Caller {
            self.find_thread();
        }
        match (
            step,
            self.take_anchor(&cursor).filter(|_| !cursor.is_interrupted() || step == Step::Failed),
        ) {
            (Step::Caller, Some(frame)) => self.resume_at(frame),
            (Step::Caller, None) => Next::Unsettled(cursor),
            (_, Some(frame)) => {
                self.stack.push(Marker::BROKEN);
                Next::Settled(frame)
            }
            (_, None) => BROKEN,
        }
    }

    /// Until the VM is up, we learn how to find a thread from the first that is seen in Java.
    fn find_thread(&mut self) {
        if self.thread.is_none() {
            self.thread = Thread::find(self.layout);
            self.anchor = self.thread.and_then(Thread::anchor);
            self.note_thread(false);
        }
    }

    fn take_anchor(&mut self, cursor: &Cursor) -> Option<Cursor> {
        let Anchor { sp, pc, fp } = self.anchor.take().filter(|anchor| anchor.sp >= cursor.sp)?;
        let is_here = sp == cursor.sp && self.code.bounds.contains(&cursor.pc);
        let pc = if pc != 0 {
            pc
        } else if is_here {
            cursor.pc
        } else {
            read(sp - WORD)?
        };
        self.code.bounds.contains(&pc).then(|| Cursor::at_return(pc, sp, fp))
    }

    /// A deoptimization links up its new interpreter frames before it fills them in.
    fn resume_at(&mut self, frame: Cursor) -> Next {
        let count = self.thread.and_then(Thread::frames_in_the_making);
        let Some((count, stub)) = count.zip(self.code.blob_at(self.layout, frame.pc)) else {
            return Next::Settled(frame);
        };
        let old = stub.frame_size().and_then(|size| caller_by_size(frame.sp, size));
        if old.is_some_and(|old| Site::at(self.layout, self.code, &old).is_some()) {
            return Next::Settled(frame);
        }
        self.push_stub(frame.pc, stub);
        let first = caller_by_frame_pointer(&frame);
        let mut frames = std::iter::successors(first, |frame| {
            self.code.interpreter.contains(&frame.pc).then(|| interpreted_caller(frame.fp))?
        });
        match frames.nth(count as usize).filter(|caller| self.is_return_point(caller)) {
            Some(caller) => {
                self.stack.push(Marker::DEOPT);
                Next::Settled(caller)
            }
            None => Next::Failed(Marker::DEOPT),
        }
    }

    /// Walks Java frames for as long as they last.
    #[inline(always)]
    fn settled(&mut self, mut frame: Cursor) -> Option<Next> {
        while !self.stack.is_endless() {
            self.stack.mark(&frame);
            let caller = if self.code.interpreter.contains(&frame.pc) {
                if self.seeks_awaiters {
                    self.push_awaiters_of_interpreted(frame);
                }
                self.push_interpreted(frame.fp)?;
                interpreted_caller(frame.fp)?
            } else if frame.pc == self.code.call_stub_return {
                return self.entry(&frame);
            } else if let Some(site) = Site::at(self.layout, self.code, &frame) {
                site.memory(self.layout, frame.pc).into_iter().for_each(|at| self.stack.hint(at));
                if site.role == Role::Plain {
                    self.stack.push(site.frame(Position::AtCall));
                } else if let Some(end) = self.push_special(site, frame) {
                    return Some(end);
                }
                caller_by_size(frame.sp, site.frame_size)?
            } else {
                return self.stub(&frame);
            };
            // A frame that is being thawed or deoptimized may reach a little below its callee's.
            (caller.sp > frame.sp || caller.fp > frame.fp).then_some(())?;
            frame = caller;
        }
        None
    }

    /// Returns how the walk ends, if it ends at this frame.
    #[cold]
    fn push_special(&mut self, site: Site, frame: Cursor) -> Option<Next> {
        if site.role == Role::RunsAsync {
            self.push_with_awaiters(&site, Position::AtCall, &frame);
            return None;
        }
        let end = self.continuation_intrinsic(&site, &frame);
        if end.is_none() {
            self.stack.push(site.frame(Position::AtCall));
        }
        end
    }

    #[inline(always)]
    fn push_interpreted(&mut self, fp: usize) -> Option<()> {
        let method = read(fp.wrapping_sub(METHOD_SLOT))?;
        let bytecode = read(fp.wrapping_sub(self.layout.bytecode_slot))?;
        self.stack.push(JavaFrame::Interpreted { method, bytecode });
        Some(())
    }

    /// Native code called Java here.
    fn entry(&mut self, frame: &Cursor) -> Option<Next> {
        self.certain_depth = None;
        let wrapper: usize = read(frame.fp.wrapping_sub(CALL_WRAPPER_SLOT))?;
        self.anchor = Anchor::at(wrapper.wrapping_add(self.layout.thread.wrapper_anchor));
        caller_by_frame_pointer(frame).map(Next::Native)
    }

    fn stub(&mut self, frame: &Cursor) -> Option<Next> {
        let Some(blob) = self.code.blob_at(self.layout, frame.pc) else {
            return modules::is_loaded(frame.pc).then_some(Next::Native(*frame));
        };
        (!blob.is_nmethod()).then_some(())?;
        if self.is_return_barrier(blob, frame.pc) {
            return Some(self.frozen_frames());
        }
        if blob.name_starts_with(b"upcall_stub") {
            self.push_stub(frame.pc, blob);
            return caller_by_frame_pointer(frame).map(Next::Native);
        }
        let size = blob.frame_size()?;
        if size == 0 {
            return Some(self.top_stub(frame, blob));
        }
        self.push_stub(frame.pc, blob);
        let caller = caller_by_size(frame.sp, size)?;
        Some(Next::Settled(caller))
    }

    fn push_stub(&mut self, pc: usize, blob: Blob) {
        self.stack.push(JavaFrame::Stub { pc, name: blob.name().unwrap_or(0) });
    }

    fn unsettled(&mut self, frame: &Cursor) -> Next {
        self.find_thread();
        self.stack.mark(frame);
        let next = if self.code.interpreter.contains(&frame.pc) {
            self.top_interpreted(frame)
        } else {
            match self.code.blob_at(self.layout, frame.pc) {
                Some(blob) if blob.is_nmethod() => self.top_compiled(frame, blob).unwrap_or(BROKEN),
                Some(blob) => self.top_stub(frame, blob),
                None => BROKEN,
            }
        };
        self.certain_depth = Some(self.stack.depth());
        match (next, self.take_anchor(frame)) {
            (Next::Failed(_), Some(anchored)) if anchored.sp > frame.sp => self.resume_at(anchored),
            _ => next,
        }
    }

    /// Whether a call could return there. This is what a guess at the top frame must pass.
    fn is_return_point(&self, frame: &Cursor) -> bool {
        if self.code.interpreter.contains(&frame.pc) {
            return self.is_interpreter_frame(frame.fp, frame.sp);
        }
        if frame.pc == self.code.call_stub_return {
            return frame.fp > frame.sp;
        }
        if !self.code.bounds.contains(&frame.pc) {
            return false;
        }
        Site::is_known(self.layout, frame.pc)
            || self.code.blob_at(self.layout, frame.pc).is_some_and(|blob| {
                arch::follows_call(frame.pc)
                    || blob.is_nmethod() && blob.is_deopt_handler(frame.pc)
                    || self.is_return_barrier(blob, frame.pc)
            })
    }
}

#[inline(always)]
fn caller_by_size(sp: usize, frame_size: usize) -> Option<Cursor> {
    let sp = sp.wrapping_add(frame_size);
    Some(Cursor::at_return(read(sp.wrapping_sub(WORD))?, sp, read(sp.wrapping_sub(2 * WORD))?))
}

/// An interpreter frame keeps its caller's stack pointer, since it extends the caller's frame.
#[inline(always)]
fn interpreted_caller(fp: usize) -> Option<Cursor> {
    Some(Cursor::at_return(
        read(fp.wrapping_add(WORD))?,
        read(fp.wrapping_sub(SENDER_SP_SLOT))?,
        read(fp)?,
    ))
}

fn caller_by_frame_pointer(frame: &Cursor) -> Option<Cursor> {
    const LARGEST_STUB_FRAME: usize = 64 << 10;
    (frame.fp.wrapping_sub(frame.sp) < LARGEST_STUB_FRAME)
        .then(|| caller_by_size(frame.fp, 2 * WORD))?
}
