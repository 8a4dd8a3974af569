//! The innermost frame, when it is a stub's. Stubs have every shape, and most do not say which.

use stacktick_sampler::Marker;
use stacktick_sys::loader;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, LINK, Register};
use stacktick_unwind::code::{Branches, Lookahead, Stop};

use super::callers::caller_by_frame_pointer;
use super::frame_building::lacks_return_address;
use super::{BROKEN, Next, Walk};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::{self, EXCEPTION_PC};

/// Enough to save and restore every register.
const MOST_STEPS: u32 = 250;

impl Walk<'_, '_> {
    pub(super) fn top_stub(&mut self, frame: &Cursor, blob: Blob) -> Next {
        self.push_stub(frame.pc, blob);
        if self.is_continuation_stub(blob) {
            return self.thawing(blob);
        }
        if lacks_return_address(blob) {
            return Next::Failed(Marker::SAFEPOINT);
        }
        let ahead = |branches| self.stub_caller_ahead(frame, blob, branches);
        // The frame pointer of a stub without a frame is its caller's, and would skip the caller.
        let is_interpreters = || self.is_interpreter_frame(frame.fp, frame.sp);
        let by_frame_pointer =
            || self.checked(caller_by_frame_pointer(frame).filter(|_| !is_interpreters())?);
        let next = ahead(Branches::TakeForward).or_else(|| ahead(Branches::FallThrough));
        // Long intrinsics use the frame pointer's register for their own ends.
        let inferred = || {
            let caller =
                frame.caller_of_leaf().or_else(|| frame.inferred_caller(&blob.range()?))?;
            // The interpreter's entry for an intrinsic has no frame, so its pointer proves nothing.
            let is_in_interpreter =
                self.code.interpreter.contains(&caller.pc) && arch::follows_call(caller.pc);
            if is_in_interpreter { Some(Next::Unsettled(caller)) } else { self.checked(caller) }
        };
        // With a link register, even a long stub may have no frame.
        let next = match LINK {
            Some(_) => next.or_else(inferred).or_else(by_frame_pointer),
            None => next.or_else(by_frame_pointer).or_else(inferred),
        };
        next.unwrap_or(BROKEN)
    }

    /// The VM's own C++ calls stubs too.
    fn checked(&self, caller: Cursor) -> Option<Next> {
        if !self.code.bounds.contains(&caller.pc) {
            return (loader::is_loaded(caller.pc) && arch::follows_call(caller.pc))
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
                Stop::Call => {
                    // This one has a frame only around its call, and leaves by no fixed way.
                    if blob.name_starts_with(b"ExceptionBlob") {
                        return self.checked(
                            ahead.frame_at(ahead.register(Register::SP)?, blob.frame_size()?)?,
                        );
                    }
                    ahead.pass_call()?;
                }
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
        if blob.name_contains(b"xception") || blob.name_starts_with(b"StubRoutines") {
            // An exception is on its way to a handler, and the return address has been popped.
            let sp = ahead.register(Register::SP)?;
            let at = |pc| Cursor::at_return(pc, sp, ahead.register(Register::FP).unwrap_or(0));
            let handler = target
                .filter(|&pc| self.code.blob_at(self.layout, pc).is_some_and(Blob::is_nmethod));
            let thrower = ahead.register(EXCEPTION_PC).and_then(|pc| self.checked(at(pc)));
            return thrower.or(handler.map(|pc| Next::Unsettled(at(pc))));
        }
        let mut caller = ahead.caller()?;
        if blob.name_starts_with(b"I2C/C2I") || blob.name_starts_with(b"MethodHandles") {
            const LARGEST_EXTENSION: usize = 4096;
            let is_extended = |sender: &usize| sender.wrapping_sub(caller.sp) < LARGEST_EXTENSION;
            caller.sp = ahead
                .register(cpu::sender_sp(self.layout.release))
                .filter(is_extended)
                .unwrap_or(caller.sp);
        }
        self.checked(caller)
    }
}
