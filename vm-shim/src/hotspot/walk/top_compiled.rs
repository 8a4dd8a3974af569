//! The innermost frame, when it is a compiled method's.

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{Branches, Lookahead, Register, Stop};

use super::frames::Position;
use super::sites::{Role, Site};
use super::{Next, Walk, caller_by_size};
use crate::hotspot::code::Blob;

/// An epilogue, a slow path's saving of registers and an on-stack entry all touch the stack
/// pointer within fewer instructions than this.
const QUIET_STEPS: u32 = 10;
const MOST_STEPS: u32 = 160;

impl Walk<'_, '_> {
    pub(super) fn top_compiled(&mut self, frame: &Cursor, blob: Blob) -> Option<Next> {
        let site = Site::of(blob, frame.pc)?;
        let found = [Branches::FallThrough, Branches::TakeForward]
            .into_iter()
            .find_map(|branches| self.caller_ahead(frame, blob, site.frame_size, branches));
        let plain = || Some((self.caller_of_whole_frame(frame.sp, site.frame_size)?, true));
        let (caller, is_whole) = found.or_else(plain).unzip();
        // A trampoline at the end of the method was called by the method itself.
        let is_trampoline = frame.pc >= blob.stubs_start()?
            && caller.is_some_and(|caller| {
                blob.range().is_some_and(|own| own.contains(&caller.pc)) && is_whole == Some(false)
            });
        if !is_trampoline {
            let is_in_body = is_whole != Some(false)
                && (blob.frame_complete()?..blob.stubs_start()?).contains(&frame.pc);
            self.stack.push(site.frame(match (is_in_body, frame.is_interrupted()) {
                (false, _) => Position::OutsideBody,
                (true, true) => Position::Interrupted,
                (true, false) => Position::AtCall,
            }));
        }
        if site.role == Role::Yields {
            self.freezing = caller.map(|caller| (self.stack.depth(), caller.pc));
        }
        caller.map(Next::Settled)
    }

    fn caller_of_whole_frame(&self, sp: usize, frame_size: usize) -> Option<Cursor> {
        caller_by_size(sp, frame_size)
            .filter(|caller| frame_size > 0 && self.is_return_point(caller))
    }

    /// The caller, and whether the frame is still there at the pc.
    fn caller_ahead(
        &self,
        frame: &Cursor,
        blob: Blob,
        frame_size: usize,
        branches: Branches,
    ) -> Option<(Cursor, bool)> {
        let body = blob.frame_complete()?;
        let mut ahead = Lookahead::new(frame, blob.range()?, branches);
        let (mut sp, mut quiet) = (frame.sp, 0);
        for _ in 0..MOST_STEPS {
            let stop = ahead.run(&mut 1);
            let now = ahead.register(Register::SP)?;
            quiet = if std::mem::replace(&mut sp, now) == now && ahead.pc >= body {
                quiet + 1
            } else {
                0
            };
            let leaves = matches!(stop, Stop::Return | Stop::TailJump(_))
                || frame_size == 0 && matches!(stop, Stop::ComputedJump(_));
            if leaves {
                let caller = ahead.caller().filter(|caller| self.is_return_point(caller))?;
                return Some((caller, caller.sp == frame.sp + frame_size));
            }
            if (quiet == QUIET_STEPS || !matches!(stop, Stop::OutOfSteps | Stop::Entered))
                && let Some(caller) = ahead
                    .caller_by_size(frame_size)
                    .filter(|caller| frame_size > 0 && self.is_return_point(caller))
            {
                return Some((caller, true));
            }
            match stop {
                Stop::OutOfSteps | Stop::Entered => {}
                Stop::Call => ahead.pass_call()?,
                _ => return None,
            }
        }
        None
    }
}
