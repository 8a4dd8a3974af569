//! The method that a JIT thread is compiling. It becomes a frame, inside the one that keeps the
//! compilation's state.

use stacktick_sys::memory::follow;
use stacktick_unwind::{Cursor, Step};

use super::{BROKEN, Next, Walk};
use crate::jvm::hotspot::views::frames::JavaFrame;
use crate::jvm::hotspot::views::method::Method;

/// A compiler's stack is far smaller.
const LARGEST_STACK: usize = 64 << 20;

impl Walk<'_, '_> {
    /// For a thread that has no Java frames.
    #[inline(always)]
    pub(super) fn start_outside_java(&mut self, top: Cursor) -> Next {
        // Any other kind of thread has something else there, which leads to no method.
        let state = self.layout.thread.compilation.zip(self.thread).and_then(|(fields, thread)| {
            let state = follow(thread.1 + fields.state)
                .filter(|at| at.wrapping_sub(top.sp) < LARGEST_STACK)?;
            let method = Method(self.layout, follow(follow(state + fields.task)? + fields.method)?);
            method.is_valid().then_some((state, method))
        });
        state.map_or(Next::Native(top), |(state, method)| self.compiling(top, state, method))
    }

    #[inline(never)]
    fn compiling(&mut self, mut cursor: Cursor, state: usize, method: Method) -> Next {
        while !self.stack.is_endless() {
            let before = cursor;
            let (frame, step) = cursor.step();
            if step != Step::Caller || self.code.bounds.contains(&cursor.pc) {
                return Next::Native(before);
            } else if cursor.sp > state {
                self.stack.push(JavaFrame::Compiling { method: method.1 });
                return Next::Native(before);
            }
            self.stack.mark(&before);
            frame.into_iter().for_each(|frame| self.stack.push(frame));
        }
        BROKEN
    }
}
