//! The states that a frame passes through as AArch64 code builds it.

use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{Register, WORD, decode};
use stacktick_unwind::code::{Branches, Effect, Lookahead, Stop, Transfer};

use super::{Next, Walk};
use crate::jvm::hotspot::views::code::Blob;

/// From the interpreter's entry to where it sets the frame pointer.
pub const ENTRY_STEPS: u32 = 64;
const INSTRUCTION: usize = 4;
const RECORD: usize = 2 * WORD;

fn effect_at(pc: usize) -> Option<Effect> {
    decode(pc).map(|decoded| decoded.0)
}

/// Where the instruction stores a frame record, from the stack pointer as it was.
fn record_stored_at(pc: usize) -> Option<isize> {
    const SAVED: [Option<Register>; 2] = [Some(Register::FP), Some(Register::LR)];
    match effect_at(pc)? {
        Effect::Transfer(Transfer {
            is_load: false,
            registers: SAVED,
            base: Register::SP,
            at,
            ..
        }) => Some(at.into()),
        _ => None,
    }
}

/// Whether the instruction that ends at `end` has made a whole frame, by taking so many bytes. A
/// small frame gets its record afterwards, and a large one before.
pub fn has_built_frame(end: usize, taken: usize, frame_size: usize) -> bool {
    let is_pushed =
        |back: usize| record_stored_at(end - back * INSTRUCTION) == Some(-(RECORD as isize));
    taken == frame_size && record_stored_at(end) == Some(frame_size as isize - RECORD as isize)
        || taken + RECORD == frame_size && (2..=4).any(is_pushed)
}

/// Whether the stub may be entered without a return address. A poll's fault leads to this one, with
/// a link register that an earlier call has left.
pub fn lacks_return_address(stub: Blob) -> bool {
    stub.name_starts_with(b"SafepointBlob") || stub.name_contains(b"polling_page")
}

/// A method's record lies above its other slots, unlike that of a barrier's call.
fn follows_methods_entry(pc: usize) -> bool {
    effect_at(pc - INSTRUCTION).and_then(Effect::enters_frame).is_some_and(|height| height > 0)
}

/// The caller, but for its stack pointer, if the interpreter is entering a method. `ahead` has run
/// from `top`.
pub fn caller_at_entry(top: &Cursor, ahead: &Lookahead, stop: Stop) -> Option<Cursor> {
    (stop == Stop::Entered && follows_methods_entry(ahead.pc)).then_some(())?;
    Some(Cursor::at_return(ahead.register(Register::LR)?, 0, top.fp))
}

/// The same, if it has set the frame pointer, and has yet to store `sender_sp`. The frame would pass
/// for a whole one.
pub fn caller_just_entered(top: &Cursor, sender_sp: Register) -> Option<Cursor> {
    const LONGEST_GAP: usize = 16;
    let follows_store = |pc: usize| match effect_at(pc - INSTRUCTION) {
        Some(Effect::Transfer(it)) => it.registers.contains(&Some(sender_sp)),
        Some(Effect::Store(_, register)) => register == sender_sp,
        _ => false,
    };
    let earlier = (0..LONGEST_GAP).map(|back| top.pc - back * INSTRUCTION);
    earlier.take_while(|&pc| !follows_store(pc)).find(|&pc| follows_methods_entry(pc))?;
    Some(Cursor::at_return(read(top.fp + WORD)?, 0, read(top.fp)?))
}

impl Walk<'_, '_> {
    /// The frame pointer is not a method's. A GC's barrier has a frame of its own for a while.
    pub(super) fn half_built(&mut self, frame: &Cursor) -> Option<Next> {
        const LARGEST_BARRIER: usize = 4096;
        const MOST_STEPS: u32 = 8;
        let mut ahead = Lookahead::new(frame, self.code.interpreter.clone(), Branches::TakeForward);
        let is_returning = ahead.run(&mut { MOST_STEPS }) == Stop::Return;
        (!is_returning && frame.fp.wrapping_sub(frame.sp) < LARGEST_BARRIER).then_some(())?;
        let own = Cursor::at_return(frame.pc, frame.fp + RECORD, read(frame.fp)?);
        self.is_interpreter_frame(own.fp, own.sp).then_some(Next::Settled(own))
    }
}
