//! The instructions that copy a value from one home to another.

use crate::code::{Effect, Home, Move, Moves};
use stacktick_sys::memory::read;

/// `test [address], eax`, which faults when the VM wants the thread to stop.
pub fn is_poll(pc: usize) -> bool {
    let code = read::<u32>(pc).map(u32::to_le_bytes);
    matches!(code, Some([0x85, 0..8 | 0x45, ..] | [0x41, 0x85, 0..8 | 0x45, _]))
}

/// `None` if the path cannot go on. Instructions that cannot carry a pointer need not be known: a
/// compiler does not let them overwrite one that it still needs.
pub fn of(pc: usize, effect: Effect) -> Option<Moves> {
    let found = match effect {
        Effect::OldFloat => None,
        Effect::None | Effect::Store(..) => parse_move(pc),
        Effect::Clobber(to)
        | Effect::Address(to, _)
        | Effect::Load(to, _)
        | Effect::Mask(to, ..) => parse_move(pc).or(Some((Home::Register(to.0), None))),
        _ => return None,
    };
    Some([found, None])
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
