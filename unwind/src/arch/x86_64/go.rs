//! The two places where Go's runtime links frames in ways of its own.

use crate::Cursor;
use crate::arch::WORD;
use stacktick_sys::memory::read;

/// `push rbp; mov rbp, rsp; pushfq`, with which `asyncPreempt` starts.
const PREEMPTION: [u8; 5] = [0x55, 0x48, 0x89, 0xe5, 0x9c];
/// `popfq; pop rbp; ret`
const END_OF_PREEMPTION: [u8; 3] = [0x9d, 0x5d, 0xc3];
/// `mov rdi, [rsp+8]; mov rsi, [rdi+8]; sub rsi, [rsp]`, with which `asmcgocall` goes on.
const BACK_FROM_C: [u8; 13] =
    [0x48, 0x8b, 0x7c, 0x24, 0x08, 0x48, 0x8b, 0x77, 0x08, 0x48, 0x2b, 0x34, 0x24];

fn has_code(pc: usize, code: &[u8]) -> bool {
    (pc..).zip(code).all(|(at, &byte)| read(at) == Some(byte))
}

/// Go preempts a goroutine by a signal whose handler feigns a call of this function.
pub fn starts_preemption(pc: usize) -> bool {
    has_code(pc, &PREEMPTION)
}

pub fn ends_preemption(pc: usize) -> bool {
    has_code(pc, &END_OF_PREEMPTION)
}

/// The feigned call pushes its return address, so the usual step finds the preempted frame.
pub fn preempted(_top: &Cursor) -> Option<(Cursor, usize)> {
    None
}

/// The Go caller of a frame that has called C on the thread's own stack. The frame pointer will
/// not do: the goroutine's stack moves if it grows during a callback.
pub fn caller_of_c_call(frame: &Cursor) -> Option<Cursor> {
    if !has_code(frame.pc, &BACK_FROM_C) {
        return None;
    }
    let (depth, goroutine): (usize, usize) = (read(frame.sp)?, read(frame.sp + WORD)?);
    let record = read::<usize>(goroutine.wrapping_add(WORD))?.wrapping_sub(depth);
    Some(Cursor::at_return(read(record.wrapping_add(WORD))?, record + 2 * WORD, read(record)?))
}
