//! A stretch of native frames, and the way from its end back to Java frames.

use stacktick_sampler::{Marker, walk_native};
use stacktick_sys::memory::read;
use stacktick_unwind::arch::WORD;
use stacktick_unwind::{Cursor, Step};

use super::callers::{caller_by_frame_pointer, caller_by_size, interpreted_caller};
use super::sites::Site;
use super::{BROKEN, Next, Walk};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::thread::{Anchor, Thread};

impl Walk<'_, '_> {
    pub(super) fn native(&mut self, mut cursor: Cursor) -> Next {
        let (bounds, is_first) = (&self.code.bounds, self.stack.depth() == 0);
        let step = walk_native(&mut cursor, self.stack, |pc| bounds.contains(&pc));
        if step == Step::Root {
            if is_first {
                self.layout.collection_flag().into_iter().for_each(|at| self.stack.hint(at));
                // The VM thread does some GCs' work, among other things.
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
            (Step::Caller, Some(frame)) => match self.half_moved(&frame, &cursor) {
                Some(yielding) => Next::Settled(yielding),
                None => self.resume_at(frame),
            },
            // Later releases hide the anchor meanwhile.
            (Step::Caller, None) if self.is_unpacking(&cursor) => self.resume_at(cursor),
            (Step::Caller, None) => Next::Unsettled(cursor),
            (_, Some(frame)) => {
                self.stack.push(Marker::BROKEN);
                Next::Settled(frame)
            }
            (_, None) => BROKEN,
        }
    }

    /// Until the VM is up, we learn how to find a thread from the first that is seen in Java.
    pub(super) fn find_thread(&mut self) {
        if self.thread.is_none() {
            self.thread = Thread::find(self.layout);
            self.anchor = self.thread.and_then(Thread::anchor);
            self.note_thread(false);
        }
    }

    pub(super) fn take_anchor(&mut self, cursor: &Cursor) -> Option<Cursor> {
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

    fn frames_in_the_making(&self) -> Option<u32> {
        self.thread.filter(|_| self.is_innermost)?.frames_in_the_making()
    }

    fn is_unpacking(&self, frame: &Cursor) -> bool {
        let is_deoptimizing =
            |blob: Blob| blob.name_contains(b"eoptimization") || blob.name_contains(b"ncommon");
        self.frames_in_the_making().is_some()
            && self.code.blob_at(self.layout, frame.pc).is_some_and(is_deoptimizing)
    }

    /// A deoptimization links up its new interpreter frames before it fills them in.
    pub(super) fn resume_at(&mut self, frame: Cursor) -> Next {
        let count = self.frames_in_the_making();
        let Some((count, stub)) = count.zip(self.code.blob_at(self.layout, frame.pc)) else {
            return Next::Settled(frame);
        };
        let old = stub.frame_size().and_then(|size| caller_by_size(frame.sp, size));
        if old.is_some_and(|old| Site::at(self.layout, self.code, &old).is_some()) {
            return Next::Settled(frame);
        }
        self.push_stub(frame.pc, stub);
        let first = caller_by_frame_pointer(&frame);
        let mut frames = core::iter::successors(first, |frame| {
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
}
