//! Where each kind of frame keeps its caller's registers.

use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::WORD;

use crate::jvm::hotspot::views::cpu::SENDER_SP_SLOT;

#[inline(always)]
pub fn caller_by_size(sp: usize, frame_size: usize) -> Option<Cursor> {
    let sp = sp.wrapping_add(frame_size);
    Some(Cursor::at_return(read(sp.wrapping_sub(WORD))?, sp, read(sp.wrapping_sub(2 * WORD))?))
}

/// An interpreter frame keeps its caller's stack pointer, since it extends the caller's frame.
#[inline(always)]
pub fn interpreted_caller(fp: usize) -> Option<Cursor> {
    Some(Cursor::at_return(
        read(fp.wrapping_add(WORD))?,
        read(fp.wrapping_sub(SENDER_SP_SLOT))?,
        read(fp)?,
    ))
}

pub fn caller_by_frame_pointer(frame: &Cursor) -> Option<Cursor> {
    const LARGEST_STUB_FRAME: usize = 64 << 10;
    (frame.fp.wrapping_sub(frame.sp) < LARGEST_STUB_FRAME)
        .then(|| caller_by_size(frame.fp, 2 * WORD))?
}
