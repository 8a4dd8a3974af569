//! HotSpot's conventions on x86-64, and what only its generated code can tell.

use core::ops::Range;

use stacktick_sys::memory::read;
use stacktick_unwind::arch::{Register, WORD};
use stacktick_unwind::code::Home;

use super::release::Release;

pub const IS_ASGCT_SAFE: bool = true;
pub const GENERAL_REGISTERS: u8 = 16;
/// Compiled Java passes `this` in `rsi`.
pub const RECEIVER: Home = Home::Register(6);
/// As the interpreter enters a method.
pub const METHOD: Register = Register::RBX;
pub const BYTECODE: Register = Register::R13;
pub const EXCEPTION_PC: Register = Register::RDX;

/// Below an interpreter frame's pointer.
pub const SENDER_SP_SLOT: usize = WORD;
pub const METHOD_SLOT: usize = 3 * WORD;
pub const LOCALS_SLOT: usize = 7 * WORD;
/// Below the frame pointer of the stub through which native code calls Java.
pub const CALL_WRAPPER_SLOT: usize = 6 * WORD;

/// Where adapters leave a compiled caller's stack pointer for the interpreter.
pub fn sender_sp(_: Release) -> Register {
    Register::R13
}

/// The address in a pointer of generational ZGC.
pub fn without_colour(word: usize) -> usize {
    /// Exactly one of four bits is set from here on, and the address follows it.
    const FIRST_REMAP_BIT: u32 = 12;
    word >> (FIRST_REMAP_BIT + 1 + (word >> FIRST_REMAP_BIT).trailing_zeros().min(3))
}

/// From an interpreter frame's pointer down to its bytecode pointer.
pub fn bytecode_slot(has_mirror_slot: bool) -> usize {
    if has_mirror_slot { 8 * WORD } else { 7 * WORD }
}

/// Where a thread keeps the stack pointer of its `Continuation.enterSpecial` frame. JDK 21's tables
/// do not say, but the return barrier among these stubs starts by loading it.
pub fn continuation_entry_field(mut stubs: Range<usize>) -> Option<usize> {
    /// `mov rsp, [r15+...]`, with a displacement of 32 bits.
    const LOAD: u32 = 0xa7_8b_49;
    let load = stubs.find(|&at| read::<u32>(at).is_some_and(|code| code & 0xff_ff_ff == LOAD))?;
    Some(read::<u32>(load + 3)? as usize)
}

/// Where a thread keeps its polling word. The tables leave it out, so it is read from the
/// instruction with which the interpreter tests it on every return.
pub fn polling_word_field(interpreter: Range<usize>) -> Option<u32> {
    let mut offsets = interpreter.filter_map(|at| tested_offset(read::<u64>(at)?.to_le_bytes()));
    offsets.next().filter(|&first| offsets.all(|other| other == first))
}

/// `cmp rbp, [r15 + offset]`, and the first byte of a `ja`.
fn tested_offset(code: [u8; 8]) -> Option<u32> {
    match code {
        [0x49, 0x3b, 0x6f, offset, 0x77, ..] | [0x49, 0x3b, 0x6f, offset, 0x0f, 0x87, ..] => {
            Some(offset.into())
        }
        [0x49, 0x3b, 0xaf, low, high, 0, 0, 0x77 | 0x0f] => {
            Some(u16::from_le_bytes([low, high]).into())
        }
        _ => None,
    }
}
