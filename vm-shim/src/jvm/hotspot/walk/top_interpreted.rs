//! The innermost frame, when the pc is in the interpreter.
//!
//! The frame pointer is a method's own from early in its entry to late in its exit. Before and
//! after that it is still, or again, the caller's, which for a compiled caller is any number.

use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{LINK, Register};
use stacktick_unwind::code::{Branches, Lookahead, Stop};

use super::callers::interpreted_caller;
use super::frame_building::{ENTRY_STEPS, caller_at_entry, caller_just_entered};
use super::{BROKEN, Next, Walk};
use crate::jvm::hotspot::views::cpu::{self, BYTECODE, METHOD, METHOD_SLOT};
use crate::jvm::hotspot::views::frames::JavaFrame;
use crate::jvm::hotspot::views::method::Method;

const MOST_STEPS: u32 = 40;
/// Locals and the expression stack are each limited to 65,535 words.
const LARGEST_FRAME: usize = 1 << 20;

impl Walk<'_, '_> {
    pub(super) fn top_interpreted(&mut self, frame: &Cursor) -> Next {
        let between = if frame.is_interrupted() { self.between_frames(frame) } else { None };
        between.or_else(|| self.in_frame(frame)).or_else(|| self.frameless(frame)).unwrap_or(BROKEN)
    }

    pub(super) fn is_interpreter_frame(&self, fp: usize, sp: usize) -> bool {
        self.interpreted_at(fp, sp).is_some()
    }

    /// The method and bytecode pointer of a frame that is fully built.
    fn interpreted_at(&self, fp: usize, sp: usize) -> Option<(Method, usize)> {
        (self.layout.bytecode_slot..LARGEST_FRAME).contains(&fp.wrapping_sub(sp)).then_some(())?;
        let method = Method(self.layout, read(fp - METHOD_SLOT)?);
        let (bytecode, code) = (read(fp - self.layout.bytecode_slot)?, method.bytecodes()?);
        // A native method has none, and JDK 8 turns them into indexes during a collection.
        let is_valid = code.contains(&bytecode)
            || (bytecode <= code.len() || bytecode == code.start) && method.is_valid();
        is_valid.then_some((method, bytecode))
    }

    fn in_frame(&mut self, frame: &Cursor) -> Option<Next> {
        let Some((method, saved)) = self.interpreted_at(frame.fp, frame.sp) else {
            return self.half_built(frame);
        };
        let live = frame
            .register(BYTECODE)
            .filter(|live| method.bytecodes().is_some_and(|code| code.contains(live)));
        self.stack
            .push(JavaFrame::Interpreted { method: method.1, bytecode: live.unwrap_or(saved) });
        interpreted_caller(frame.fp).map(Next::Settled)
    }

    pub(super) fn entering(&mut self, method: Option<usize>, caller: Cursor) -> Option<Next> {
        self.is_return_point(&caller).then_some(())?;
        if let Some(method) = method.filter(|&method| Method(self.layout, method).is_valid()) {
            self.stack.push(JavaFrame::Interpreted { method, bytecode: 0 });
        }
        Some(Next::Settled(caller))
    }

    fn between_frames(&mut self, frame: &Cursor) -> Option<Next> {
        // Taking the branches skips the stack-overflow path and the loop that clears the locals.
        let mut ahead = Lookahead::new(frame, self.code.interpreter.clone(), Branches::TakeForward);
        let sender_sp = cpu::sender_sp(self.layout.release);
        if let Some(mut caller) = caller_just_entered(frame, sender_sp) {
            caller.sp = frame.register(sender_sp)?;
            return self.entering(frame.register(METHOD), caller);
        }
        let stop = ahead.run(&mut { ENTRY_STEPS });
        if let Some(mut caller) = caller_at_entry(frame, &ahead, stop) {
            caller.sp = ahead.register(sender_sp)?;
            return self.entering(frame.register(METHOD), caller);
        }
        let target = match stop {
            _ if ahead.left_frame => return None,
            Stop::ComputedJump(target) => target?,
            Stop::Return => ahead.register(LINK?)?,
            _ => return None,
        };
        let caller = Cursor::at_return(target, ahead.register(Register::SP)?, frame.fp);
        let is_elsewhere = !self.code.interpreter.contains(&caller.pc);
        (is_elsewhere && self.is_return_point(&caller)).then_some(Next::Settled(caller))
    }

    /// An intrinsic's entry, or a frame that has been left for an exception or for compiled code.
    fn frameless(&mut self, frame: &Cursor) -> Option<Next> {
        [Branches::TakeForward, Branches::FallThrough].into_iter().find_map(|branches| {
            let mut ahead = Lookahead::new(frame, self.code.interpreter.clone(), branches);
            let mut steps = MOST_STEPS;
            let stop = loop {
                match ahead.run(&mut steps) {
                    Stop::Call => ahead.pass_call()?,
                    stop => break stop,
                }
            };
            let caller = match stop {
                Stop::ComputedJump(Some(target))
                    if !ahead.moved_stack()
                        || LINK.is_some()
                        || ahead.caller().is_none_or(|on_top| !self.is_return_point(&on_top)) =>
                {
                    Cursor::at_return(target, ahead.register(Register::SP)?, frame.fp)
                }
                Stop::Return | Stop::ComputedJump(_) | Stop::TailJump(_) => ahead.caller()?,
                _ => return None,
            };
            self.entering(None, caller)
        })
    }
}
