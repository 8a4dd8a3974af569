//! Works out the size of a frame from the instructions that built it.

use super::Effect;
use crate::arch::{Register, WORD, decode};

const LONGEST_FUNCTION: usize = 256 << 10;

/// How far the frame pointer is above the stack pointer at the call or system call that ends at
/// `pc`, in the function at `start`. `None` if that depends on more than the code.
pub fn frame_pointer_height(start: usize, pc: usize) -> Option<usize> {
    let (body, height) = entry(start, pc)?;
    Some(height + height_from(body, pc)?)
}

/// Whether the function at `start` has pointed the frame pointer at its own frame by `pc`.
pub fn sets_frame_pointer(start: usize, pc: usize) -> bool {
    entry(start, pc).is_some()
}

/// Whether the code from `start` up to `pc` makes no call, and leaves the stack pointer alone.
pub fn is_frameless(start: usize, pc: usize) -> bool {
    fn is_harmless(effect: Effect) -> bool {
        match effect {
            Effect::Transfer(transfer) => transfer.parts().into_iter().all(is_harmless),
            Effect::Clobber(to)
            | Effect::Address(to, _)
            | Effect::Load(to, _)
            | Effect::Mask(to, ..) => {
                ![Register::SP, Register::FP, Register::AUXILIARY].contains(&to)
            }
            Effect::Call | Effect::Push(_) | Effect::Pop(_) | Effect::Leave => false,
            _ => true,
        }
    }
    let mut decoded = core::iter::successors(decode(start), |&(_, next)| decode(next));
    decoded
        .find(|&(effect, next)| next > pc || !is_harmless(effect))
        .is_some_and(|last| last.1 > pc)
}

/// The end of the instruction that sets the frame pointer, and how far above the stack pointer.
fn entry(start: usize, pc: usize) -> Option<(usize, usize)> {
    (pc.checked_sub(start)? < LONGEST_FUNCTION).then_some(())?;
    let mut at = start;
    while at < pc {
        let (effect, next) = decode(at)?;
        at = next;
        if let Some(height) = effect.enters_frame() {
            return Some((at, height));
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
            Effect::Address(Register::SP, Some((Register::FP, _))) => {}
            Effect::Clobber(Register::SP)
            | Effect::Address(Register::SP, _)
            | Effect::Mask(Register::SP, ..) => return None,
            Effect::Call | Effect::Branch(_) | Effect::Jump(_) | Effect::Return if at < pc => {
                (is_prologue, arguments) = (false, 0);
            }
            _ => {}
        }
    }
    (at == pc).then_some(frame + arguments)
}
