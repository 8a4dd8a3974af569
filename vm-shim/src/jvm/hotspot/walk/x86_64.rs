//! The states that a frame passes through as x86-64 code builds it.

use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{Register, WORD};
use stacktick_unwind::code::{Lookahead, Stop};

use super::{Next, Walk};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::{self, METHOD, METHOD_SLOT, SENDER_SP_SLOT};

/// From the interpreter's entry to where it sets the frame pointer.
pub const ENTRY_STEPS: u32 = 40;

/// Whether the instruction that ends at `_end` has made a whole frame, by taking so many bytes.
pub fn has_built_frame(_end: usize, taken: usize, frame_size: usize) -> bool {
    taken > WORD && (taken + WORD == frame_size || taken + 2 * WORD == frame_size)
}

/// Whether the stub may be entered without a return address.
pub fn lacks_return_address(_: Blob) -> bool {
    false
}

/// The caller, but for its stack pointer, if the interpreter is entering a method. `ahead` has run
/// from `_top`.
pub fn caller_at_entry(_top: &Cursor, ahead: &Lookahead, stop: Stop) -> Option<Cursor> {
    (stop == Stop::Entered).then(|| ahead.caller_of_entered())?
}

/// The same, if it has set the frame pointer, and the frame would pass for a whole one. Here the
/// stack pointer always shows that it is not.
pub fn caller_just_entered(_top: &Cursor, _sender_sp: Register) -> Option<Cursor> {
    None
}

impl Walk<'_, '_> {
    /// The frame pointer is set, and the slots below it are being pushed.
    pub(super) fn half_built(&mut self, frame: &Cursor) -> Option<Next> {
        let pushed =
            frame.fp.checked_sub(frame.sp).filter(|&pushed| pushed < self.layout.bytecode_slot)?;
        let slot = |slot: usize, register| {
            if pushed >= slot { read(frame.fp - slot) } else { frame.register(register) }
        };
        let sender_sp = slot(SENDER_SP_SLOT, cpu::sender_sp(self.layout.release))?;
        let caller = Cursor::at_return(read(frame.fp + WORD)?, sender_sp, read(frame.fp)?);
        self.entering(slot(METHOD_SLOT, METHOD), caller)
    }
}
