//! Finds a variable at any instruction of compiled code, when the compiler says where it is only
//! at calls and at safepoint polls.
//!
//! A compiler keeps its variables right on every path, whether or not it is taken. So any path
//! from here to such a place will do: the copies on it, undone in turn, lead from where the variable
//! is there to where it is now.

use core::ops::Range;

use super::Effect;
use crate::Cursor;
use crate::arch::moves::{self as arch_moves, is_poll};
use crate::arch::{Context, Register, decode};
use stacktick_sys::memory::read;

const MOST_STEPS: usize = 2000;
const MOST_COPIES: usize = 512;
const MOST_BRANCHES: usize = 48;

/// Where a frame keeps a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Numbered as instructions encode them.
    Register(u8),
    Vector(u8),
    /// In bytes from the stack pointer.
    Stack(i16),
}

impl Home {
    /// The word that is there, of which a narrower value is the low part.
    pub fn read(self, frame: &Cursor) -> Option<usize> {
        match self {
            Self::Register(number) if usize::from(number) >= Register::COUNT => None,
            Self::Register(number) => frame.register(Register(number)),
            Self::Vector(number) => read(Context::vector_slot(frame.context()?, number)?),
            Self::Stack(offset) => read(frame.sp.wrapping_add(offset as usize)),
        }
    }
}

/// What a compiler says of the variable at a return address, or at a poll.
pub enum AtCall {
    /// Nothing at all: it is a plain call, which returns, perhaps with a result.
    Silent,
    Absent,
    In(Home),
}

/// Its destination, and its source unless the value is a new one.
pub type Move = (Home, Option<Home>);
/// Those of one instruction, in an order in which neither overwrites the other's source.
pub type Moves = [Option<Move>; 2];

/// Where the variable is at `pc`. Its latest answer from `ask` is the one that was traced.
pub fn trace_variable(
    pc: usize,
    code: Range<usize>,
    mut ask: impl FnMut(usize) -> AtCall,
) -> Option<Home> {
    let mut moves: [Move; MOST_COPIES] = [(Home::Stack(0), None); MOST_COPIES];
    // Each branch that was met, its other way if that is untried, and the moves up to it.
    let mut branches = [(0, None, 0); MOST_BRANCHES];
    let (mut at, mut move_count, mut branch_count) = (Some(pc), 0, 0);
    for _ in 0..MOST_STEPS {
        let pc = match at.take().filter(|pc| code.contains(pc)) {
            Some(pc) => pc,
            None => {
                let untried = branches.iter_mut().rfind(|branch| branch.1.is_some())?;
                (at, move_count) = (untried.1.take(), untried.2);
                continue;
            }
        };
        let Some((effect, next)) = decode(pc) else { continue };
        if is_poll(pc)
            && let AtCall::In(home) = ask(pc)
            && let Some(home) = undo(moves.get(..move_count)?, home)
        {
            return Some(home);
        }
        at = match effect {
            Effect::Jump(target) => Some(target),
            Effect::Branch(_) if branches.iter().any(|branch| branch.0 == pc) => None,
            Effect::Branch(target) => {
                // Slow paths, which soon make a call, are at the end.
                *branches.get_mut(branch_count)? = (pc, Some(target.min(next)), move_count);
                branch_count += 1;
                Some(target.max(next))
            }
            Effect::Call => match ask(next) {
                AtCall::Silent => moves.get_mut(move_count).map(|slot| {
                    (*slot, move_count) =
                        ((Home::Register(Register::RESULT.0), None), move_count + 1);
                    next
                }),
                AtCall::Absent => None,
                AtCall::In(home) => match undo(moves.get(..move_count)?, home) {
                    Some(home) => return Some(home),
                    None => None,
                },
            },
            _ => arch_moves::of(pc, effect).and_then(|found| {
                for copy in found.into_iter().flatten() {
                    (copy.0 != Home::Register(Register::SP.0)).then_some(())?;
                    (*moves.get_mut(move_count)?, move_count) = (copy, move_count + 1);
                }
                Some(next)
            }),
        };
    }
    None
}

fn undo(moves: &[Move], home: Home) -> Option<Home> {
    moves.iter().try_rfold(home, |home, &(to, from)| if to == home { from } else { Some(home) })
}
