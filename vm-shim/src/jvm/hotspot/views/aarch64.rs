//! HotSpot's conventions on AArch64, and what only its generated code can tell.

use core::ops::Range;

use stacktick_sys::memory::read;
use stacktick_unwind::arch::{Register, WORD, decode};
use stacktick_unwind::code::{Effect, Home};

use super::release::{Change, Release};

/// AsyncGetCallTrace takes stale slots for frames here, and has crashed JDK 25 under javac.
pub const IS_ASGCT_SAFE: bool = false;
pub const GENERAL_REGISTERS: u8 = 31;
/// Compiled Java passes `this` in x1.
pub const RECEIVER: Home = Home::Register(1);
/// As the interpreter enters a method.
pub const METHOD: Register = Register(12);
pub const BYTECODE: Register = Register(22);
pub const EXCEPTION_PC: Register = Register(3);
const THREAD: Register = Register(28);
const SCRATCH: Register = Register(8);

/// Below an interpreter frame's pointer.
pub const SENDER_SP_SLOT: usize = WORD;
pub const METHOD_SLOT: usize = 3 * WORD;
pub const LOCALS_SLOT: usize = 8 * WORD;
/// Below the frame pointer of the stub through which native code calls Java.
pub const CALL_WRAPPER_SLOT: usize = 8 * WORD;

/// Where adapters leave a compiled caller's stack pointer for the interpreter.
pub fn sender_sp(release: Release) -> Register {
    Register(if release.has(Change::NonZeroStreams) { 19 } else { 13 })
}

/// The address in a pointer of generational ZGC.
pub fn without_colour(word: usize) -> usize {
    word >> 16
}

/// From an interpreter frame's pointer down to its bytecode pointer. Slots come in pairs.
pub fn bytecode_slot(has_mirror_slot: bool) -> usize {
    if has_mirror_slot { 9 * WORD } else { 7 * WORD }
}

/// Where a thread keeps the stack pointer of its `Continuation.enterSpecial` frame. JDK 21's tables
/// do not say, but the return barrier among these stubs starts by loading it.
pub fn continuation_entry_field(stubs: Range<usize>) -> Option<usize> {
    /// `mov sp, x8`
    const MOVE: u32 = 0x9100_011f;
    Some(fields_loaded_before(stubs, MOVE).next()? as usize)
}

/// Where a thread keeps its polling word. The tables leave it out, so it is read from the
/// instructions with which the interpreter tests it on every return.
pub fn polling_word_field(interpreter: Range<usize>) -> Option<u32> {
    /// `cmp x29, x8`
    const COMPARISON: u32 = 0xeb08_03bf;
    let mut offsets = fields_loaded_before(interpreter, COMPARISON);
    offsets.next().filter(|&first| offsets.all(|other| other == first))
}

/// The offset in each `ldr x8, [x28, offset]` that `instruction` follows.
fn fields_loaded_before(code: Range<usize>, instruction: u32) -> impl Iterator<Item = u32> {
    (code.start.next_multiple_of(4)..code.end).step_by(4).filter_map(move |pc| match decode(pc)? {
        (Effect::Load(SCRATCH, Some((THREAD, offset))), next)
            if read(next) == Some(instruction) =>
        {
            offset.try_into().ok()
        }
        _ => None,
    })
}
