//! The handler's half: a loop over frame kinds.
//!
//! A frame that stands at a Java call has a known shape. Only the innermost generated frame can be
//! anywhere, and the `top` modules deal with that.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod awaiters;
pub mod boundary;
mod callers;
mod compiling;
mod continuation;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod frame_building;
mod native;
mod settled;
mod sites;
mod top_compiled;
mod top_interpreted;
mod top_stub;
pub mod virtual_names;

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sampler::{Marker, Stack};
use stacktick_unwind::{Cursor, arch};

use self::sites::Site;
pub use self::sites::prefault;
use super::views::code::CodeCache;
use super::views::fields::Field;
use super::views::frames::VmThread;
use super::views::heap::{Heap, Object};
use super::views::layout::Layout;
use super::views::method::Method;
use super::views::thread::{Anchor, Thread};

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
    /// No call from native code into Java has been passed.
    is_innermost: bool,
    /// How many frames had been pushed when native ones were last left.
    native_depth: usize,
    /// How many frames were certain before the caller of an unsettled one was worked out.
    certain_depth: Option<usize>,
    /// If the thread is freezing: the depth and pc of the first frame that goes into the heap.
    freezing: Option<(usize, usize)>,
    /// The program is known to do async work, and this stack has no chain yet.
    seeks_awaiters: bool,
}

/// For the collector, with each method that it names.
pub fn note_method(method: Method) {
    if boundary::note(method) {
        sites::forget();
    }
}

#[cold]
pub fn run_during_start_up(
    layout: &'static Layout,
    thread: Option<Thread>,
    top: Cursor,
    stack: &mut Stack,
) {
    run(layout, &CodeCache::read(layout).unwrap_or_default(), thread, top, stack);
}

#[inline(never)]
pub fn run(
    layout: &'static Layout,
    code: &CodeCache,
    thread: Option<Thread>,
    top: Cursor,
    stack: &mut Stack,
) {
    let is_in_java = code.bounds.contains(&top.pc);
    if is_in_java {
        sites::prefetch();
        arch::prefetch_lines(arch::decoder_address(), DECODER_LINES);
    }
    let own_code = (run as *const () as usize..).step_by(WALK_CODE_STEP).take(WALK_CODE_STEPS);
    let own_data = [
        code as *const _ as usize,
        &raw const layout.thread as usize,
        &raw const layout.blob as usize,
        thread.map_or(0, |thread| thread.1 + layout.thread.anchor),
    ];
    own_code.chain(own_data).chain(layout.thread_key.memory()).for_each(|at| stack.hint(at));
    let mut walk = Walk::new(layout, code, thread, stack);
    walk.note_thread(false);
    let mut next = match (is_in_java, walk.anchor) {
        (true, _) => Next::Unsettled(top),
        (false, Some(_)) => Next::Native(top),
        (false, None) => walk.start_outside_java(top),
    };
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

/// For the collector: the frames of a continuation that is not mounted.
pub fn run_parked(
    layout: &'static Layout,
    code: &CodeCache,
    heap: &Heap,
    continuation: Object,
    stack: &mut Stack,
) {
    let mut walk = Walk { seeks_awaiters: false, ..Walk::new(layout, code, None, stack) };
    let has_started = || !matches!(heap.field(continuation, Field::NewestChunk), Ok(None));
    if !matches!(walk.chunks(heap, continuation), Ok(true)) && has_started() {
        walk.stack.push(Marker::BROKEN);
    }
}

impl<'a, 'b> Walk<'a, 'b> {
    #[inline(always)]
    fn new(
        layout: &'static Layout,
        code: &'a CodeCache,
        thread: Option<Thread>,
        stack: &'a mut Stack<'b>,
    ) -> Self {
        Self {
            layout,
            code,
            stack,
            thread,
            anchor: thread.and_then(Thread::anchor),
            is_innermost: true,
            native_depth: 0,
            certain_depth: None,
            freezing: None,
            seeks_awaiters: layout.boundaries.load(Relaxed) > 0,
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
        if matches!(next, Next::Native(_)) {
            // The VM's own C++ called a stub, and the anchor is for the Java frames beyond it.
            return next;
        }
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
