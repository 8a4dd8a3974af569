//! The innermost frame, when it is a stub's. Stubs have every shape, and most do not say which.

use stacktick_unwind::arch::{self, Branches, Lookahead, Register, Stop};
use stacktick_unwind::{Cursor, modules};

use super::{BROKEN, Next, Walk, caller_by_frame_pointer, caller_by_size};
use crate::hotspot::code::Blob;

/// Enough to save and restore every register.
const MOST_STEPS: u32 = 250;
/// Where adapters leave a compiled caller's stack pointer for the interpreter.
const SENDER_SP: Register = Register::R13;

impl Walk<'_, '_> {
    pub(super) fn top_stub(&mut self, frame: &Cursor, blob: Blob) -> Next {
        self.push_stub(frame.pc, blob);
        if self.is_continuation_stub(blob) {
            // The stack holds no frame of the virtual thread that is ready to be walked.
            return self.frozen_frames();
        }
        let ahead = |branches| self.stub_caller_ahead(frame, blob, branches);
        let by_size =
            || self.checked(caller_by_size(frame.sp, blob.frame_size().filter(|&size| size > 0)?)?);
        let on_top = || self.checked(Lookahead::new(frame, 0..0, Branches::FallThrough).caller()?);
        // The frame pointer of a stub without a frame is its caller's, and would skip the caller.
        let is_interpreters = || self.is_interpreter_frame(frame.fp, frame.sp);
        let by_frame_pointer =
            || self.checked(caller_by_frame_pointer(frame).filter(|_| !is_interpreters())?);
        let next = ahead(Branches::TakeForward).or_else(|| ahead(Branches::FallThrough));
        next.or_else(by_size).or_else(on_top).or_else(by_frame_pointer).unwrap_or(BROKEN)
    }

    /// The VM's own C++ calls stubs too.
    fn checked(&self, caller: Cursor) -> Option<Next> {
        if !self.code.bounds.contains(&caller.pc) {
            return (modules::is_loaded(caller.pc) && arch::follows_call(caller.pc))
                .then_some(Next::Native(caller));
        }
        // A slow path may have pushed registers before it called the stub.
        self.is_return_point(&caller).then_some(Next::Unsettled(caller))
    }

    fn stub_caller_ahead(&self, frame: &Cursor, blob: Blob, branches: Branches) -> Option<Next> {
        let mut ahead = Lookahead::new(frame, blob.range()?, branches);
        let mut steps = MOST_STEPS;
        loop {
            match ahead.run(&mut steps) {
                Stop::Call => ahead.pass_call()?,
                Stop::Entered => return self.checked(ahead.caller_of_entered()?),
                Stop::Return | Stop::TailJump(_) | Stop::ImportJump => {
                    return self.checked(ahead.caller()?);
                }
                Stop::ComputedJump(target) => {
                    return self.after_computed_jump(&ahead, blob, target);
                }
                Stop::OutOfSteps | Stop::Lost => return None,
            }
        }
    }

    fn after_computed_jump(
        &self,
        ahead: &Lookahead,
        blob: Blob,
        target: Option<usize>,
    ) -> Option<Next> {
        let mut caller = ahead.caller()?;
        if blob.name_starts_with(b"I2C/C2I") || blob.name_starts_with(b"MethodHandles") {
            const LARGEST_EXTENSION: usize = 4096;
            let is_extended = |sender: &usize| sender.wrapping_sub(caller.sp) < LARGEST_EXTENSION;
            caller.sp = ahead.register(SENDER_SP).filter(is_extended).unwrap_or(caller.sp);
        }
        // An exception is on its way to a handler, whose frame is on top.
        let handler = || {
            let handler = Cursor::at_return(target?, ahead.register(Register::SP)?, caller.fp);
            let is_java = self.code.interpreter.contains(&handler.pc)
                || self.code.blob_at(self.layout, handler.pc)?.is_nmethod();
            (is_java && blob.frame_size()? > 0).then_some(Next::Unsettled(handler))
        };
        handler().or_else(|| self.checked(caller))
    }
}
