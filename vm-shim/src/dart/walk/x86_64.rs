//! Leaving the Dart frames that the frame pointer does not describe.

use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, Context, Register, WORD};
use stacktick_unwind::code::{Branches, Lookahead, Stop};

use super::code::Code;

const LOOKAHEAD_STEPS: u32 = 256;
/// `push rbp; mov rbp, rsp`
const PROLOGUE: u32 = 0xe5_89_48_55;
/// `push rax; mov eax, 0; mov r11d, ...`, with which a callback's trampoline goes on in Dart 3.11.
const AFTER_CALLBACK: u64 = 0xbb41_0000_0000_b850;

/// The caller of interrupted code that has no frame: a leaf, a stub, a prologue or an epilogue.
/// The word on top of the stack cannot tell, as frames leave old return addresses in their slots.
pub fn caller_of_frameless(top: &Cursor, has_prologue: impl Fn() -> bool) -> Option<Cursor> {
    for branches in [Branches::TakeForward, Branches::FallThrough] {
        let mut ahead = Lookahead::new(top, 0..usize::MAX, branches);
        let caller = match ahead.run(&mut { LOOKAHEAD_STEPS }) {
            Stop::Call => return None,
            _ if ahead.left_frame => return None,
            Stop::Entered => ahead.caller_of_entered(),
            Stop::Return => ahead.caller(),
            Stop::ComputedJump(_) | Stop::ImportJump if !has_prologue() => ahead.caller(),
            _ => None,
        };
        if let Some(caller) = caller.filter(|it| it.sp > top.sp && arch::follows_call(it.pc)) {
            return Some(caller);
        }
    }
    None
}

pub fn is_prologue(address: usize) -> bool {
    read(address) == Some(PROLOGUE)
}

/// Where the JIT's code for an interrupted frame may be, if not in the frame: in the register
/// through which it was called, or in the frame that it has just left.
pub fn codes_outside_frame(top: &Cursor, context: Option<&Context>) -> impl Iterator<Item = Code> {
    let slots = [
        context.map(|it| Context::slot(it.address(), Register::R12)),
        top.sp.checked_sub(2 * WORD),
    ];
    slots.into_iter().flatten().filter_map(Code::at)
}

/// The native caller of an FFI callback. Before Dart 3.12 the trampoline between them saves one
/// register and makes no frame.
pub fn caller_of_trampoline(at: &Cursor) -> Option<Cursor> {
    (!at.is_interrupted() && read(at.pc) == Some(AFTER_CALLBACK)).then_some(())?;
    let pc = read(at.sp + WORD).filter(|&pc| arch::follows_call(pc))?;
    Some(Cursor::at_return(pc, at.sp + 2 * WORD, at.fp))
}
