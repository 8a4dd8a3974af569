//! The two places where Go's runtime links frames in ways of its own.

use super::decode::{SIZE, decode};
use crate::Cursor;
use crate::arch::{Register, WORD};
use crate::code::Effect;
use stacktick_sys::memory::read;

/// `mov x9, x0; ldr x28, [sp]`, with which `asmcgocall` goes on.
const BACK_FROM_C: u64 = 0xf940_03fc_aa00_03e9;

/// No return shows a preemption here: see [`preempted`].
pub fn starts_preemption(_pc: usize) -> bool {
    false
}

pub fn ends_preemption(_pc: usize) -> bool {
    false
}

/// Go preempts a goroutine by a signal whose handler pushes the link register and feigns a call of
/// `asyncPreempt`. If that has yet to run, this gives the preempted frame, and where its link
/// register is.
pub fn preempted(top: &Cursor) -> Option<(Cursor, usize)> {
    let effect = |index: usize| decode(top.pc + index * SIZE).map(|decoded| decoded.0);
    // It alone stores its return address below the stack pointer, and then moves that there.
    let (at, lowering) = match effect(0).filter(|_| top.is_interrupted())? {
        Effect::Store(Some((Register::SP, at)), Register::LR) => (at, 1),
        Effect::Address(scratch, Some((Register::SP, at)))
            if effect(1)? == Effect::Store(Some((scratch, 0)), Register::LR) =>
        {
            (at, 2)
        }
        _ => return None,
    };
    let is_it =
        at < 0 && effect(lowering)? == Effect::Address(Register::SP, Some((Register::SP, at)));
    let resumed = Cursor::at_return(top.register(Register::LR)?, top.sp + 2 * WORD, top.fp);
    is_it.then_some((resumed, top.sp))
}

/// The Go caller of a frame that has called C on the thread's own stack. The frame pointer will
/// not do: the goroutine's stack moves if it grows during a callback.
pub fn caller_of_c_call(frame: &Cursor) -> Option<Cursor> {
    (read(frame.pc) == Some(BACK_FROM_C)).then_some(())?;
    let (goroutine, depth): (usize, usize) = (read(frame.sp)?, read(frame.sp + WORD)?);
    let sp = read::<usize>(goroutine.wrapping_add(WORD))?.wrapping_sub(depth);
    Some(Cursor::at_return(read(sp)?, sp.wrapping_add(2 * WORD), read(sp.wrapping_sub(WORD))?))
}
