//! The registers of a thread that is blocked in the kernel, which tells only its pc and stack pointer.

mod leaf;
#[cfg(test)]
mod tests;

use crate::arch::{self, Context, LINK, Register};
use crate::eh_frame::{Cfa, Found, Saved};
use crate::{Cursor, Step, code, modules, rule};
use stacktick_sys::memory::read;

/// No frame pointer is odd.
const UNKNOWN: usize = 1;
const MOST_STEPS: usize = 4096;

/// Beside those two, only the frame pointer and a link register are filled in, if the walk needs them.
pub fn blocked_context(pc: usize, sp: usize) -> Context {
    let mut context = Context::of_frame(pc, sp, UNKNOWN);
    if let Some((link, (address, fp))) = LINK.and_then(|link| Some((link, leaf::caller(pc, sp)?))) {
        context.set(link, address);
        context.set(Register::FP, fp.unwrap_or(UNKNOWN));
    }
    if let Some(fp) = frame_pointer(Cursor::at_signal(&context)) {
        context.set(Register::FP, fp);
    }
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
    let found = rules_at(frame.address())?;
    let (Cfa::Register(Register::FP, offset), Saved::At(at)) =
        (found.row.cfa, found.row.return_address)
    else {
        return None;
    };
    let height = code::frame_pointer_height(found.function_start, frame.pc)?;
    let fp = frame.sp.checked_add(height)?;
    let return_address = read(fp.wrapping_add_signed(offset as isize + at as isize))?;
    arch::follows_call(arch::unsigned(return_address)).then_some(fp)
}

fn rules_at(address: usize) -> Option<Found> {
    rule::row_in(modules::containing(address)?.module, address)
}
