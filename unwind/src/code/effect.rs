//! What an instruction does to control and to the general registers.

use crate::arch::{LINK, Register, WORD};

/// A base register plus a displacement. Any other address is of no use to us, and is `None`.
pub type Place = Option<(Register, i32)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    None,
    /// Of the x87 unit, which moves values only through memory.
    OldFloat,
    /// The register gets a value that we do not follow.
    Clobber(Register),
    Push(Option<Register>),
    Pop(Option<Register>),
    /// The register gets the place's address, which covers moves and additions too.
    Address(Register, Place),
    Load(Register, Place),
    Store(Place, Register),
    /// The first register gets the bits of the second that are in the mask.
    Mask(Register, Register, i32),
    Transfer(Transfer),
    Leave,
    Return,
    Call,
    Jump(usize),
    Branch(usize),
    JumpToRegister(Register),
    /// Through a slot at a fixed address, as in a PLT.
    JumpToImport,
    JumpThroughMemory,
    Trap,
}

impl Effect {
    /// Whether it loads the link register from memory, if it loads or stores it.
    #[inline(always)]
    pub fn loads_link(self) -> Option<bool> {
        let link = LINK?;
        match self {
            Self::Load(register, _) => (register == link).then_some(true),
            Self::Store(_, register) => (register == link).then_some(false),
            Self::Transfer(it) => it.registers.contains(&Some(link)).then_some(it.is_load),
            _ => None,
        }
    }

    /// If it points the frame pointer at a new frame, how far above the stack pointer. Where a call
    /// pushes its return address, the frame's record can only be on top.
    #[inline(always)]
    pub fn enters_frame(self) -> Option<usize> {
        let Self::Address(Register::FP, Some((Register::SP, height))) = self else { return None };
        usize::try_from(height).ok().filter(|&height| height == 0 || LINK.is_some())
    }
}

/// A load or a store of up to two registers, which may move its base as well.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub is_load: bool,
    /// Narrower ones hold no address.
    pub has_words: bool,
    pub registers: [Option<Register>; 2],
    pub base: Register,
    /// From the base as it is before the instruction.
    pub at: i16,
    pub step: i16,
}

impl Transfer {
    /// The same, one register at a time.
    pub fn parts(self) -> [Effect; 3] {
        let Self { is_load, has_words, registers: [first, second], base, at, step } = self;
        let part = |register: Option<Register>, offset: usize| {
            let place = Some((base, i32::from(at) + offset as i32));
            match register {
                Some(register) if is_load && has_words => Effect::Load(register, place),
                Some(register) if is_load => Effect::Clobber(register),
                Some(register) if has_words => Effect::Store(place, register),
                _ => Effect::None,
            }
        };
        let (low, high) = (part(first, 0), part(second, WORD));
        let moved = match step {
            0 => Effect::None,
            _ => Effect::Address(base, Some((base, step.into()))),
        };
        if first == Some(base) { [high, low, moved] } else { [low, high, moved] }
    }
}
