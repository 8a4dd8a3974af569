//! The innermost frame, when it is a compiled method's.

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::Register;
use stacktick_unwind::code::{self, Branches, Lookahead, Stop};

use super::callers::caller_by_size;
use super::frame_building::has_built_frame;
use super::sites::{Role, Site};
use super::{Next, Walk};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::frames::Position;
use crate::jvm::hotspot::views::scopes;

/// An epilogue, a slow path's saving of registers and an on-stack entry all touch the stack
/// pointer within fewer instructions than this.
const QUIET_STEPS: u32 = 10;
const MOST_STEPS: u32 = 160;
const FRAME_ALIGNMENT: usize = 16;

impl Walk<'_, '_> {
    pub(super) fn top_compiled(&mut self, frame: &Cursor, blob: Blob) -> Option<Next> {
        let site = Site::of(blob, frame.pc)?;
        let found = [Branches::FallThrough, Branches::TakeForward]
            .into_iter()
            .find_map(|branches| self.caller_ahead(frame, blob, site.frame_size, branches));
        let found = found.or_else(|| self.caller_of_intrinsic(frame, blob, site.frame_size));
        let (caller, is_whole) = found.unzip();
        // A trampoline at the end of the method was called by the method itself.
        let is_trampoline = frame.pc >= blob.stubs_start()?
            && caller.is_some_and(|caller| {
                blob.range().is_some_and(|own| own.contains(&caller.pc)) && is_whole == Some(false)
            });
        if !is_trampoline {
            let is_in_body = is_whole != Some(false)
                && (blob.frame_complete()?..blob.stubs_start()?).contains(&frame.pc);
            let position = match (is_in_body, frame.is_interrupted()) {
                (false, _) => Position::OutsideBody,
                (true, true) => Position::Interrupted,
                (true, false) => Position::AtCall,
            };
            match caller.filter(|_| self.seeks_awaiters && site.may_run_async(self.layout)) {
                Some(caller) => {
                    // A slow path may have pushed registers below the frame.
                    let mut body = *frame;
                    body.sp = caller.sp.wrapping_sub(site.frame_size);
                    self.push_with_awaiters(&site, position, &body);
                }
                None => self.stack.push(site.frame(position)),
            }
        }
        if site.role == Role::Yields {
            self.freezing = caller.map(|caller| (self.stack.depth(), caller.pc));
        }
        caller.map(Next::Settled)
    }

    /// Intrinsics such as `String.indexOf` move the stack pointer for long stretches. It is the
    /// frame's own again at any safepoint, and at the return.
    #[cold]
    fn caller_of_intrinsic(
        &self,
        frame: &Cursor,
        blob: Blob,
        frame_size: usize,
    ) -> Option<(Cursor, bool)> {
        let body = blob.frame_complete()?..blob.stubs_start()?;
        let is_safepoint = |pc: usize| scopes::at_safepoint(blob, (pc - blob.1) as u32).is_some();
        let caller = match code::sp_at_call(frame, body.clone(), &is_safepoint) {
            Some(sp) if sp >= frame.sp => caller_by_size(sp, frame_size)?,
            _ => frame.inferred_caller(&body)?,
        };
        self.is_return_point(&caller).then_some((caller, caller.sp >= frame.sp + frame_size))
    }

    /// The caller, and whether the frame is still there at the pc.
    ///
    /// A frame's unused slots are full of old return addresses, so a guess at the wrong stack
    /// pointer can look right. Slow paths push registers, and so the body's is the highest.
    fn caller_ahead(
        &self,
        frame: &Cursor,
        blob: Blob,
        frame_size: usize,
        branches: Branches,
    ) -> Option<(Cursor, bool)> {
        let (own, body, stubs) = (blob.range()?, blob.frame_complete()?, blob.stubs_start()?);
        let mut ahead = Lookahead::new(frame, own.clone(), branches);
        let (mut sp, mut body_sp, mut quiet, mut has_called) = (frame.sp, frame.sp, 0, false);
        for _ in 0..MOST_STEPS {
            let is_in_prologue = ahead.pc < body;
            let stop = ahead.run(&mut 1);
            let now = ahead.register(Register::SP)?;
            quiet = if now == sp && !is_in_prologue { quiet + 1 } else { 0 };
            // On-stack replacement builds a frame in the middle of the code.
            let has_built_frame = now < sp && has_built_frame(ahead.pc, sp - now, frame_size);
            body_sp = if is_in_prologue || has_built_frame { now } else { body_sp.max(now) };
            sp = now;
            let leaves = match stop {
                Stop::Return => true,
                // After a call that never returns comes any code. The handlers at the end of the
                // method jump away with the frame intact, unlike its trampolines.
                Stop::TailJump(_) if ahead.pc >= stubs => {
                    !has_called && ahead.caller().is_some_and(|caller| own.contains(&caller.pc))
                }
                Stop::TailJump(_) => !has_called || ahead.left_frame,
                Stop::ComputedJump(_) => frame_size == 0,
                _ => false,
            };
            if leaves {
                let caller = ahead.caller().filter(|caller| self.is_return_point(caller))?;
                return Some((caller, caller.sp == frame.sp + frame_size));
            }
            match stop {
                Stop::OutOfSteps | Stop::Entered if quiet < QUIET_STEPS => {}
                Stop::Call => has_called = ahead.pass_call().is_some(),
                _ if is_in_prologue => return None,
                _ if ahead.may_use_scratch || !body_sp.is_multiple_of(FRAME_ALIGNMENT) => {
                    return None;
                }
                _ => {
                    let caller = ahead.frame_at(body_sp, frame_size).filter(|_| frame_size > 0)?;
                    return self.is_return_point(&caller).then_some((caller, true));
                }
            }
        }
        None
    }
}
