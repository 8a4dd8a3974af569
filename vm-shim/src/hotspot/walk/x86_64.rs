//! What only the VM's generated code can tell.

use std::ops::Range;

use stacktick_unwind::memory::read;

/// Where a thread keeps the stack pointer of its `Continuation.enterSpecial` frame. JDK 21's tables
/// do not say, but the return barrier among these stubs starts by loading it.
pub fn continuation_entry_field(mut stubs: Range<usize>) -> Option<usize> {
    /// `mov rsp, [r15+...]`, with a displacement of 32 bits.
    const LOAD: u32 = 0xa7_8b_49;
    let load = stubs.find(|&at| read::<u32>(at).is_some_and(|code| code & 0xff_ff_ff == LOAD))?;
    Some(read::<u32>(load + 3)? as usize)
}
