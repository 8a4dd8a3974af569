//! Finds a variable at any instruction of compiled code, when the compiler says where it is only
//! at calls and at safepoint polls.
//!
//! A compiler keeps its variables right on every path, whether or not it is taken. So any path
//! from here to such a place will do: the copies on it, undone in turn, lead from where the variable
//! is there to where it is now.

use core::ops::Range;

use super::decode::{Effect, decode};
use super::{Context, Register};
use crate::Cursor;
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
            Self::Register(number @ ..16) => frame.register(Register(number)),
            Self::Register(_) => None,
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
                    (*slot, move_count) = ((Home::Register(Register::RAX.0), None), move_count + 1);
                    next
                }),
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

/// `test [address], eax`, which faults when the VM wants the thread to stop.
fn is_poll(pc: usize) -> bool {
    let code = read::<u32>(pc).map(u32::to_le_bytes);
    matches!(code, Some([0x85, 0..8 | 0x45, ..] | [0x41, 0x85, 0..8 | 0x45, _]))
}

fn undo(moves: &[Move], home: Home) -> Option<Home> {
    moves.iter().try_rfold(home, |home, &(to, from)| if to == home { from } else { Some(home) })
}

/// `None` if the path cannot go on. Instructions that cannot carry a pointer need not be known: a
/// compiler does not let them overwrite one that it still needs.
fn step(pc: usize, effect: Effect) -> Option<Option<Move>> {
    let found = match effect {
        Effect::OldFloat => None,
        Effect::None | Effect::Store(..) => parse_move(pc),
        Effect::Clobber(to)
        | Effect::Address(to, _)
        | Effect::Load(to, _)
        | Effect::Mask(to, _) => parse_move(pc).or(Some((Home::Register(to.0), None))),
        _ => return None,
    };
    found.is_none_or(|found| found.0 != Home::Register(Register::SP.0)).then_some(found)
}

/// What comes before an instruction's operands.
#[derive(Default)]
struct Opening {
    opcode: u8,
    is_vector: bool,
    /// One of `PREFIXES`.
    prefix: u8,
    /// The high bits of the register operand, and of the other if that is a register too.
    high: [u8; 2],
    /// Whether an address has a base or an index from the upper eight registers.
    has_high_address: bool,
    /// What a short displacement is multiplied by.
    scale: i32,
}

impl Opening {
    fn read(bytes: &mut impl Iterator<Item = u8>) -> Option<Self> {
        const PREFIXES: [u8; 4] = [0, 0x66, 0xf3, 0xf2];
        let (mut own, mut rex) = (Self { scale: 1, ..Self::default() }, 0);
        let mut implied = None;
        own.opcode = loop {
            match bytes.next()? {
                prefix @ (0x66 | 0xf2 | 0xf3) => own.prefix = prefix,
                byte @ 0x40..0x50 => rex = byte,
                escape @ (0x0f | 0xc5 | 0xc4 | 0x62) => {
                    if escape == 0xc5 {
                        let only = bytes.next()?;
                        (rex, implied) = (!only >> 5 & 4, Some(only));
                    } else if escape != 0x0f {
                        let first = bytes.next().filter(|first| first & 7 == 1)?;
                        let second = bytes.next()?;
                        (rex, implied) = (!first >> 5, Some(second));
                        if escape == 0x62 {
                            own.high = [!first & 16, !first >> 2 & 16];
                            own.scale = bytes.next().map(|_| 4 << (second >> 7))?;
                        }
                    }
                    own.is_vector = true;
                    break bytes.next()?;
                }
                opcode => break opcode,
            }
        };
        if let Some(byte) = implied {
            own.prefix = *PREFIXES.get(usize::from(byte & 3))?;
        }
        own.high = [own.high[0] | (rex & 4) << 1, own.high[1] | (rex & 1) << 3];
        Some(Self { has_high_address: rex & 3 != 0, ..own })
    }
}

/// A move of 32 or 64 bits. C2 parks values in vector registers when it runs out of others.
fn parse_move(pc: usize) -> Option<Move> {
    let mut bytes = (pc..).map_while(read::<u8>);
    let opening = Opening::read(&mut bytes)?;
    let modrm = bytes.next()?;
    let (own, is_direct) = (modrm >> 3 & 7 | opening.high[0], modrm >> 6 == 3);
    let mut other = |register: fn(u8) -> Home| {
        if is_direct {
            return Some(register(modrm & 7 | opening.high[1]));
        }
        (modrm & 7 == 4 && !opening.has_high_address && bytes.next()? & 0x3f == 0x24)
            .then_some(())?;
        let offset = match modrm >> 6 {
            0 => 0,
            1 => i32::from(bytes.next()? as i8) * opening.scale,
            _ => i32::from_le_bytes([bytes.next()?, bytes.next()?, bytes.next()?, bytes.next()?]),
        };
        offset.try_into().ok().map(Home::Stack)
    };
    let (general, vector) = (Home::Register(own), Home::Vector(own));
    match (opening.is_vector, opening.prefix, opening.opcode) {
        (false, 0, 0x89) => Some((other(Home::Register)?, Some(general))),
        (false, 0, 0x8b) => Some((general, other(Home::Register))),
        (false, ..) => None,
        (_, 0x66, 0x6e) => Some((vector, other(Home::Register))),
        (_, 0x66, 0x7e) => Some((other(Home::Register)?, Some(vector))),
        (_, 0xf2 | 0xf3, 0x10) | (_, 0xf3, 0x7e) | (_, 0x66, 0x12) => {
            Some((vector, other(Home::Vector)))
        }
        (_, 0xf2 | 0xf3, 0x11) | (_, 0x66, 0xd6) => Some((other(Home::Vector)?, Some(vector))),
        (_, _, 0x10 | 0x28 | 0x6f) if is_direct => Some((vector, other(Home::Vector))),
        (_, _, 0x11 | 0x29 | 0x7f) if is_direct => Some((other(Home::Vector)?, Some(vector))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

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
        // mov eax, [rsi+12]; shl rax, 3; sub rsp, 8
        for maker in [&[0x8b, 0x46, 12][..], &[0x48, 0xc1, 0xe0, 3], &[0x48, 0x83, 0xec, 8]] {
            assert_eq!(traced(&[maker, &store].concat()), None, "{maker:x?}");
        }
    }

    #[test]
    fn a_poll_serves_as_well_as_a_call() {
        // mov r8, rbx; test [r10], eax
        let code = black_box([0x49_u8, 0x89, 0xd8, 0x41, 0x85, 0x02, 0xf4, 0xf4]);
        let start = code.as_ptr() as usize;
        let home = trace_variable(start, start..start + 6, |pc| {
            if pc == start + 3 { AtCall::In(Home::Register(8)) } else { AtCall::Absent }
        });
        assert_eq!(home, Some(Home::Register(3)));
    }

    #[test]
    fn the_result_of_a_plain_call_is_not_traced() {
        let trace = |source: u8| {
            // call; mov [rsp+8], SOURCE; call
            let code = [&CALL[..], &[0x48, 0x89, 0x44 | source << 3, 0x24, 8], &CALL].concat();
            let start = code.as_ptr() as usize;
            let end = start + code.len();
            trace_variable(start, start..end, |pc| {
                if pc == end { AtCall::In(SLOT) } else { AtCall::Silent }
            })
        };
        assert_eq!((trace(0), trace(3)), (None, Some(Home::Register(3))));
    }

    #[test]
    fn a_value_is_followed_through_vector_registers() {
        let store = [0x48, 0x89, 0x44, 0x24, 8];
        let cases: [(&[u8], Home); 5] = [
            // movq rax, xmm1
            (&[0x66, 0x48, 0x0f, 0x7e, 0xc8], Home::Vector(1)),
            // vmovd eax, xmm9
            (&[0xc5, 0x79, 0x7e, 0xc8], Home::Vector(9)),
            // vmovq rax, xmm17
            (&[0x62, 0xe1, 0xfd, 0x08, 0x7e, 0xc8], Home::Vector(17)),
            // vmovd xmm0, r10d; vmovaps xmm1, xmm0; vmovd eax, xmm1
            (
                &[0xc4, 0xc1, 0x79, 0x6e, 0xc2, 0xc5, 0xf8, 0x28, 0xc8, 0xc5, 0xf9, 0x7e, 0xc8],
                Home::Register(10),
            ),
            // vmovsd xmm1, [rsp+16]; vmovd eax, xmm1
            (&[0xc5, 0xfb, 0x10, 0x4c, 0x24, 16, 0xc5, 0xf9, 0x7e, 0xc8], Home::Stack(16)),
        ];
        for (code, home) in cases {
            assert_eq!(traced(&[code, &store].concat()), Some(home), "{code:x?}");
        }
        // vmovsd [rsp+8], xmm16
        assert_eq!(traced(&[0x62, 0xe1, 0xff, 0x08, 0x11, 0x44, 0x24, 1]), Some(Home::Vector(16)));
    }

    #[test]
    fn loops_and_dead_ends_are_left() {
        // top: je +7; jne end; call; jmp top; end:
        let code = [&[0x74, 2, 0x75, 7][..], &CALL, &[0xeb, 0xf5]].concat();
        assert_eq!(traced(&code), Some(SLOT));
        assert_eq!(traced(&[0xeb, 0xfe]), None);
    }
}
