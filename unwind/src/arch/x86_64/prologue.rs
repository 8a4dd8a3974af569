//! Works out the size of a frame from the instructions that built it.

use super::decode::{Effect, decode};
use super::{Register, WORD};

const LONGEST_FUNCTION: usize = 256 << 10;

/// How far the frame pointer is above the stack pointer at the call or system call that ends at
/// `pc`, in the function at `start`. `None` if that depends on more than the code.
pub fn frame_pointer_height(start: usize, pc: usize) -> Option<usize> {
    (pc.checked_sub(start)? < LONGEST_FUNCTION).then_some(())?;
    let mut at = start;
    while at < pc {
        let (effect, next) = decode(at)?;
        at = next;
        if effect == Effect::Address(Register::FP, Some((Register::SP, 0))) {
            return height_from(at, pc);
        }
    }
    None
}

fn height_from(mut at: usize, pc: usize) -> Option<usize> {
    // What the prologue took, and what the arguments of the coming call take.
    let (mut frame, mut arguments) = (0usize, 0usize);
    let (mut is_prologue, mut has_locals) = (true, false);
    while at < pc {
        let (effect, next) = decode(at)?;
        at = next;
        match effect {
            Effect::Push(_) if is_prologue && !has_locals => frame += WORD,
            Effect::Push(_) => arguments += WORD,
            Effect::Address(Register::SP, Some((Register::SP, by))) => {
                // A compiler adds -128, since it cannot subtract 128 in so short an instruction.
                let taken = by.min(0).unsigned_abs() as usize;
                *if is_prologue { &mut frame } else { &mut arguments } += taken;
                has_locals = true;
            }
            Effect::Clobber(Register::SP) | Effect::Mask(Register::SP, _) => return None,
            Effect::Call | Effect::Branch(_) | Effect::Jump(_) | Effect::Return if at < pc => {
                (is_prologue, arguments) = (false, 0);
            }
            _ => {}
        }
    }
    (at == pc).then_some(frame + arguments)
}
