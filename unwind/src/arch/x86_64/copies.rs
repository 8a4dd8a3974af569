//! Finds a variable at any instruction of compiled code, when the compiler says where it is only
//! at calls.
//!
//! A compiler keeps its variables right on every path, whether or not it is taken. So any path
//! from here to such a call will do: the copies on it, undone in turn, lead from where the variable
//! is there to where it is now.

use core::ops::Range;

use super::Register;
use super::decode::{Effect, decode};
use crate::Cursor;
use crate::memory::read;

const MOST_STEPS: usize = 1000;
const MOST_COPIES: usize = 256;
const MOST_BRANCHES: usize = 48;

/// Where a frame keeps a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Numbered as instructions encode them.
    Register(u8),
    /// In bytes from the stack pointer.
    Stack(i16),
}

impl Home {
    /// The word that is there, of which a narrower value is the low part.
    pub fn read(self, frame: &Cursor) -> Option<usize> {
        match self {
            Self::Register(number @ ..16) => frame.register(Register(number)),
            Self::Register(_) => None,
            Self::Stack(offset) => read(frame.sp.wrapping_add(offset as usize)),
        }
    }
}

/// What a compiler says of the variable at a return address.
pub enum AtCall {
    /// Nothing at all: it is a plain call, which returns.
    Silent,
    Absent,
    In(Home),
}

/// Its destination, and its source unless the value is a new one.
type Move = (Home, Option<Home>);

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
                AtCall::Silent => Some(next),
                AtCall::Absent => None,
                AtCall::In(home) => match undo(moves.get(..move_count)?, home) {
                    Some(home) => return Some(home),
                    None => None,
                },
            },
            _ => match (step(pc, effect), moves.get_mut(move_count)) {
                (Some(None), _) => Some(next),
                (Some(Some(copy)), Some(slot)) => {
                    (*slot, move_count) = (copy, move_count + 1);
                    Some(next)
                }
                _ => None,
            },
        };
    }
    None
}

fn undo(moves: &[Move], home: Home) -> Option<Home> {
    moves.iter().try_rfold(home, |home, &(to, from)| if to == home { from } else { Some(home) })
}

/// `None` if the path cannot go on. Instructions that cannot carry a pointer need not be known: a
/// compiler does not let them overwrite one that it still needs.
fn step(pc: usize, effect: Effect) -> Option<Option<Move>> {
    let found = match effect {
        Effect::None | Effect::Store(..) => parse_move(pc),
        Effect::Clobber(to)
        | Effect::Address(to, _)
        | Effect::Load(to, _)
        | Effect::Mask(to, _) => parse_move(pc).or(Some((Home::Register(to.0), None))),
        _ => return None,
    };
    found.is_none_or(|found| found.0 != Home::Register(Register::SP.0)).then_some(found)
}

/// A move of 32 or 64 bits. What comes out of a vector register counts as a new value.
fn parse_move(pc: usize) -> Option<Move> {
    let mut bytes = (pc..).map_while(read::<u8>);
    let (mut rex, mut prefix, mut is_evex) = (0, 0, false);
    let (is_vector, opcode) = loop {
        match bytes.next()? {
            byte @ (0x66 | 0xf2 | 0xf3) => prefix = byte,
            byte @ 0x40..0x50 => rex = byte,
            0x0f => break (true, bytes.next()?),
            0xc5 => break (true, bytes.nth(1)?),
            byte @ (0xc4 | 0x62) => {
                let first = bytes.next().filter(|first| first & 7 == 1)?;
                (rex, is_evex) = (!first >> 5, byte == 0x62);
                break (true, bytes.nth(1 + usize::from(is_evex))?);
            }
            opcode => break (false, opcode),
        }
    };
    let modrm = bytes.next()?;
    let register = Home::Register(modrm >> 3 & 7 | (rex & 4) << 1);
    let mut operand = |scale: i32| {
        if modrm >> 6 == 3 {
            return Some(Home::Register(modrm & 7 | (rex & 1) << 3));
        }
        (modrm & 7 == 4 && rex & 3 == 0 && bytes.next()? & 0x3f == 0x24).then_some(())?;
        let offset = match modrm >> 6 {
            0 => 0,
            1 => i32::from(bytes.next()? as i8) * scale,
            _ => i32::from_le_bytes([bytes.next()?, bytes.next()?, bytes.next()?, bytes.next()?]),
        };
        offset.try_into().ok().map(Home::Stack)
    };
    // EVEX scales a short displacement by the operand's size, which its W bit gives.
    let is_wide = || read::<u8>(pc + 2).is_some_and(|second| second & 0x80 != 0);
    let scale = if is_evex { 4 << u8::from(is_wide()) } else { 1 };
    match (is_vector, opcode) {
        (false, 0x89) if prefix == 0 => Some((operand(1)?, Some(register))),
        (false, 0x8b) if prefix == 0 => Some((register, operand(1))),
        (true, 0x7e) => Some((operand(scale)?, None)),
        (true, 0x11 | 0xd6) if modrm >> 6 != 3 => Some((operand(scale)?, None)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: [u8; 5] = [0xe8, 0, 0, 0, 0];
    const SLOT: Home = Home::Stack(8);

    /// The variable is in `SLOT` at a call that follows `code`, and absent at any other.
    fn traced(code: &[u8]) -> Option<Home> {
        let code = [code, &CALL, &[0xf4; 16]].concat();
        let (start, end) = (code.as_ptr() as usize, code.as_ptr() as usize + code.len() - 16);
        trace_variable(
            start,
            start..end,
            |pc| {
                if pc == end { AtCall::In(SLOT) } else { AtCall::Absent }
            },
        )
    }

    #[test]
    fn copies_are_undone() {
        assert_eq!(traced(&[]), Some(SLOT));
        // mov r10d, r9d; mov [rsp+8], r10d
        assert_eq!(traced(&[0x45, 0x8b, 0xd1, 0x44, 0x89, 0x54, 0x24, 8]), Some(Home::Register(9)));
        // mov rax, [rsp+0x100]; mov [rsp+8], rax; xor eax, eax
        let code = [0x48, 0x8b, 0x84, 0x24, 0, 1, 0, 0, 0x48, 0x89, 0x44, 0x24, 8, 0x33, 0xc0];
        assert_eq!(traced(&code), Some(Home::Stack(0x100)));
    }

    #[test]
    fn a_value_that_is_made_on_the_way_is_not_traced() {
        let store = [0x48, 0x89, 0x44, 0x24, 8];
        let makers: [&[u8]; 6] = [
            &[0x8b, 0x46, 12],                     // mov eax, [rsi+12]
            &[0x48, 0xc1, 0xe0, 3],                // shl rax, 3
            &[0x66, 0x48, 0x0f, 0x7e, 0xc8],       // movq rax, xmm1
            &[0xc5, 0xf9, 0x7e, 0xc8],             // vmovd eax, xmm1
            &[0x62, 0xe1, 0xfd, 0x08, 0x7e, 0xc8], // vmovq rax, xmm17
            &[0x48, 0x83, 0xec, 8],                // sub rsp, 8
        ];
        for maker in makers {
            assert_eq!(traced(&[maker, &store].concat()), None, "{maker:x?}");
        }
        // vmovsd [rsp+8], xmm0; and the same from xmm16
        assert_eq!(traced(&[0xc5, 0xfb, 0x11, 0x44, 0x24, 8]), None);
        assert_eq!(traced(&[0x62, 0xe1, 0xff, 0x08, 0x11, 0x44, 0x24, 1]), None);
    }

    #[test]
    fn loops_and_dead_ends_are_left() {
        // top: je +7; jne end; call; jmp top; end:
        let code = [&[0x74, 2, 0x75, 7][..], &CALL, &[0xeb, 0xf5]].concat();
        assert_eq!(traced(&code), Some(SLOT));
        assert_eq!(traced(&[0xeb, 0xfe]), None);
    }
}
