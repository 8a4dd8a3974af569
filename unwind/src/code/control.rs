//! Where control goes from an instruction.

use super::Effect;
use crate::arch::{decode, direct_target, is_padding, plain_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// A no-op, as compilers put before an aligned target.
    Padding,
    /// With its target, if it is a direct call.
    Call(Option<usize>),
    Jump(usize),
    Branch(usize),
    IndirectJump,
    Return,
    Trap,
}

impl Control {
    /// What the instruction at `pc` does, and the address of the next.
    #[inline]
    pub fn at(pc: usize) -> Option<(Self, usize)> {
        plain_length(pc).map(|length| (Self::Next, pc + length)).or_else(|| Self::decoded(pc))
    }

    pub(crate) fn decoded(pc: usize) -> Option<(Self, usize)> {
        let (effect, next) = decode(pc)?;
        let control = match effect {
            Effect::None if is_padding(pc) => Self::Padding,
            Effect::Call => Self::Call(direct_target(pc, next)),
            Effect::Jump(target) => Self::Jump(target),
            Effect::Branch(target) => Self::Branch(target),
            Effect::JumpToRegister(_) | Effect::JumpToImport | Effect::JumpThroughMemory => {
                Self::IndirectJump
            }
            Effect::Return => Self::Return,
            Effect::Trap => Self::Trap,
            _ => Self::Next,
        };
        Some((control, next))
    }

    pub fn may_fall_through(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::IndirectJump | Self::Return | Self::Trap)
    }
}
