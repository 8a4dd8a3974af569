//! The registers of a thread that is blocked in the kernel, which tells only its pc and stack pointer.

use crate::arch::{self, Context, Register, WORD};
use crate::eh_frame::Cfa;
use crate::{Cursor, Step, modules, rule};
use stacktick_sys::memory::read;

/// No frame pointer is odd.
const UNKNOWN: usize = 1;
const MOST_STEPS: usize = 4096;

/// Only the frame pointer is filled in beside those two, and only if the walk needs it.
pub fn blocked_context(pc: usize, sp: usize) -> Context {
    let mut context = Context::of_frame(pc, sp, UNKNOWN);
    let fp = frame_pointer(Cursor::at_signal(&context));
    context.set(Register::FP, fp.unwrap_or(UNKNOWN));
    context
}

/// The innermost functions that leave the register alone have the value of the first that uses it.
fn frame_pointer(mut cursor: Cursor) -> Option<usize> {
    for _ in 0..MOST_STEPS {
        let before = cursor;
        match cursor.step().1 {
            Step::Caller if cursor.fp == UNKNOWN => {}
            Step::Failed => return by_prologue(&before),
            _ => break,
        }
    }
    None
}

fn by_prologue(frame: &Cursor) -> Option<usize> {
    let found = rule::row_in(modules::containing(frame.address())?.module, frame.address())?;
    let usual = Cfa::Register(Register::FP, 2 * WORD as i32);
    (found.row.cfa == usual).then_some(())?;
    let fp = frame.sp.checked_add(arch::frame_pointer_height(found.function_start, frame.pc)?)?;
    arch::follows_call(read(fp.wrapping_add(WORD))?).then_some(fp)
}
