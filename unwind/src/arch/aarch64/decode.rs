//! Decodes an instruction's effect on control and on the general registers.

use crate::arch::Register;
use crate::code::{Effect, Transfer};
use stacktick_sys::memory::read;

pub const SIZE: usize = 4;
const NOP: u32 = 0xd503_201f;
/// `stp x16, x30, [sp, #-16]!`
const LAZY_PUSH: u32 = 0xa9bf_7bf0;

#[derive(Clone, Copy)]
pub(super) struct Instruction(pub u32);

/// The effect of the instruction at `pc`, and the address of the next.
#[inline(never)]
pub fn decode(pc: usize) -> Option<(Effect, usize)> {
    let instruction = Instruction::at(pc)?;
    let effect = match instruction.bits(25, 4) {
        0b0000 if instruction.0 >> 16 == 0 => Effect::Trap,
        0b0010 => instruction.scalable(),
        0b1000 | 0b1001 => instruction.with_immediate(),
        0b1010 | 0b1011 => instruction.branch_or_system(pc),
        0b0101 | 0b1101 => instruction.with_registers(pc),
        0b0111 | 0b1111 => instruction.vector(),
        0b0000 | 0b0001 | 0b0011 => Effect::None,
        _ => instruction.memory(),
    };
    Some((effect, pc + SIZE))
}

/// Where the decoder's code starts, for a prefetch.
pub fn decoder_address() -> usize {
    decode as *const () as usize
}

pub fn is_padding(pc: usize) -> bool {
    read(pc) == Some(NOP)
}

/// Where a jump or a call through a register leads, as far as the instructions before it say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    At(usize),
    /// A slot that the loader fills in.
    InSlot(usize),
}

/// A branch reaches only 128 MiB, so the way to anything further is spelt out just before it.
pub(super) fn far_target(pc: usize) -> Option<Target> {
    const AUTHENTICATE_X17: u32 = 0xd503_219f;
    let register = Instruction::at(pc)?.bits(5, 5);
    let pc = if read(pc.wrapping_sub(SIZE)) == Some(AUTHENTICATE_X17) { pc - SIZE } else { pc };
    let address = |back: usize| pc.wrapping_sub(back * SIZE);
    let before =
        |back, mask, pattern| Instruction::at(address(back)).filter(|it| it.is(mask, pattern));
    let page = |back, register| {
        let adrp = before(back, 0x9f00_001f, 0x9000_0000 | register)?;
        let pages = adrp.signed(5, 19) << 2 | adrp.bits(29, 2) as i32;
        Some((address(back) & !0xfff).wrapping_add((pages as usize) << 12))
    };
    // adrp x16; ldr x17, [x16, ...]; add x16, x16, ...
    if let Some(load) = before(2, 0xffc0_03ff, 0xf940_0211).filter(|_| register == 17) {
        return Some(Target::InSlot(page(3, 16)? + 8 * load.bits(10, 12) as usize));
    }
    if let Some(add) = before(1, 0xffc0_03ff, 0x9100_0000 | register << 5 | register) {
        return Some(Target::At(page(2, register)? + add.bits(10, 12) as usize));
    }
    if let Some(literal) = before(1, 0xff00_001f, 0x5800_0000 | register) {
        return read(literal.relative(address(1), 5, 19)).map(Target::At);
    }
    // movz, and two movk.
    let part = |back, opcode: u32| {
        Some(before(back, 0xffe0_001f, opcode | register)?.bits(5, 16) as usize)
    };
    Some(Target::At(
        part(1, 0xf2c0_0000)? << 32 | part(2, 0xf2a0_0000)? << 16 | part(3, 0xd280_0000)?,
    ))
}

/// A large frame's size is put in a register by `movz`, with at most the saving or the restoring of
/// other registers in between.
fn constant_before(pc: usize, register: u32) -> Option<u32> {
    const FURTHEST: usize = 12;
    let mut earlier =
        (1..=FURTHEST).map_while(|back| Instruction::at(pc.wrapping_sub(back * SIZE)));
    let is_branch = |it: Instruction| it.bits(26, 3) == 0b101 && it.0 >> 24 != 0xd5;
    let may_write = |it: Instruction| {
        it.bits(0, 5) == register || it.is(0x3e40_7c00, 0x2840_0000 | register << 10)
    };
    let last = earlier.find(|&it| is_branch(it) || may_write(it))?;
    last.is(0x7fe0_0000, 0x5280_0000).then(|| last.bits(5, 16))
}

impl Instruction {
    pub fn at(pc: usize) -> Option<Self> {
        pc.is_multiple_of(SIZE).then(|| read(pc).map(Self))?
    }

    pub fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    pub fn bits(self, lowest: u32, count: u32) -> u32 {
        self.0 >> lowest & ((1 << count) - 1)
    }

    pub fn has(self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    pub fn signed(self, lowest: u32, count: u32) -> i32 {
        (self.0 << (32 - lowest - count)) as i32 >> (32 - count)
    }

    pub fn relative(self, pc: usize, lowest: u32, count: u32) -> usize {
        pc.wrapping_add((self.signed(lowest, count) as usize).wrapping_mul(SIZE))
    }

    /// For a field in which 31 is the stack pointer.
    fn or_sp(self, lowest: u32) -> Register {
        Register(self.bits(lowest, 5) as u8)
    }

    /// For a field in which 31 is the zero register.
    fn or_zero(self, lowest: u32) -> Option<Register> {
        Some(self.or_sp(lowest)).filter(|&register| register != Register::SP)
    }

    fn clobber(self, lowest: u32) -> Effect {
        self.or_zero(lowest).map_or(Effect::None, Effect::Clobber)
    }

    /// An instruction that sets the flags cannot write the stack pointer.
    fn destination(self, sets_flags: bool) -> Option<Register> {
        if sets_flags { self.or_zero(0) } else { Some(self.or_sp(0)) }
    }

    fn sum(self, amount: Option<u32>) -> Effect {
        let Some(to) = self.destination(self.has(29)) else { return Effect::None };
        let amount = amount.and_then(|amount| i32::try_from(amount).ok()).filter(|_| self.has(31));
        match amount {
            Some(by) => {
                Effect::Address(to, Some((self.or_sp(5), if self.has(30) { -by } else { by })))
            }
            None => Effect::Clobber(to),
        }
    }

    fn with_immediate(self) -> Effect {
        match self.bits(23, 3) {
            0b010 => self.sum(Some(self.bits(10, 12) << (12 * self.bits(22, 1)))),
            0b011 if !self.has(22) => Effect::Clobber(self.or_sp(0)),
            0b100 => {
                let Some(to) = self.destination(self.bits(29, 2) == 3) else { return Effect::None };
                let (zeros, is_and) = (63 - self.bits(10, 6), self.is(0xffc0_0000, 0x9240_0000));
                let aligns = is_and && zeros < 31 && self.bits(16, 6) == 64 - zeros;
                let from = self.or_zero(5).filter(|_| aligns);
                from.map_or(Effect::Clobber(to), |from| Effect::Mask(to, from, -1 << zeros))
            }
            _ => self.clobber(0),
        }
    }

    fn with_registers(self, pc: usize) -> Effect {
        if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            let (to, from) = (self.or_zero(0), self.or_zero(16));
            return to.map_or(Effect::None, |to| Effect::Address(to, from.map(|from| (from, 0))));
        }
        if self.is(0x1fe0_0000, 0x0b20_0000) {
            let is_plain = self.bits(10, 6) == 0b011_000 && self.or_sp(5) == Register::SP;
            return self.sum(is_plain.then(|| constant_before(pc, self.bits(16, 5))).flatten());
        }
        let is_comparison = self.is(0x1fe0_0000, 0x1a40_0000);
        let moves_flags = self.is(0x1fe0_0000, 0x1a00_0000) && self.bits(10, 6) != 0;
        if is_comparison || moves_flags { Effect::None } else { self.clobber(0) }
    }

    fn branch_or_system(self, pc: usize) -> Effect {
        const ALWAYS: u32 = 14;
        match self.0 >> 24 {
            0x14..=0x17 => Effect::Jump(self.relative(pc, 0, 26)),
            0x94..=0x97 => Effect::Call,
            0x54 if self.bits(0, 4) >= ALWAYS => Effect::Jump(self.relative(pc, 5, 19)),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Effect::Branch(self.relative(pc, 5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Effect::Branch(self.relative(pc, 5, 14)),
            0x74 | 0x75 | 0xf4 => Effect::Branch(self.relative(pc, 5, 9)),
            0xd4 if self.is(0xffe0_001f, 0xd400_0001) => Effect::Clobber(Register::RESULT),
            0xd5 if self.has(21) => self.clobber(0),
            0xd5 => Effect::None,
            0xd6 | 0xd7 => self.through_register(pc),
            // A return that checks a signature which depends on the pc.
            0x55 => Effect::Return,
            _ => Effect::Trap,
        }
    }

    fn through_register(self, pc: usize) -> Effect {
        match (self.bits(21, 3), self.or_zero(5)) {
            (1, _) => Effect::Call,
            (0 | 2, None | Some(Register::LR)) => Effect::Return,
            (0 | 2, Some(register)) => match far_target(pc) {
                Some(Target::At(target)) => Effect::Jump(target),
                // The way to the loader leaves more on the stack than a tail call does.
                Some(Target::InSlot(_)) if read(pc - 4 * SIZE) == Some(LAZY_PUSH) => {
                    Effect::JumpThroughMemory
                }
                Some(Target::InSlot(_)) => Effect::JumpToImport,
                None => Effect::JumpToRegister(register),
            },
            _ => Effect::Trap,
        }
    }

    /// Conversions and moves to a general register.
    fn vector(self) -> Effect {
        let is_conversion =
            self.is(0x5f20_fc00, 0x1e20_0000) && !self.has(17) || self.is(0x5f27_fc00, 0x1e26_0000);
        let is_fixed_point = self.is(0x5f26_0000, 0x1e00_0000);
        let is_element = self.is(0xbfe0_ec00, 0x0e00_2c00);
        if is_conversion || is_fixed_point || is_element { self.clobber(0) } else { Effect::None }
    }

    /// The few of SVE that write a general register: they count or take elements.
    fn scalable(self) -> Effect {
        const COUNTING: [(u32, u32); 5] = [
            (0xffff_f800, 0x04bf_5000),
            (0xff20_e000, 0x0420_e000),
            (0xff2e_e000, 0x0520_a000),
            (0xff3f_c000, 0x2520_8000),
            (0xff38_f800, 0x2528_8800),
        ];
        if self.is(0xffa0_f000, 0x0420_5000) {
            return Effect::Clobber(self.or_sp(0));
        }
        let counts = COUNTING.iter().any(|&(mask, pattern)| self.is(mask, pattern));
        if counts { self.clobber(0) } else { Effect::None }
    }

    fn memory(self) -> Effect {
        let is_vector = self.has(26);
        match self.bits(28, 2) {
            0b10 => self.pair(),
            0b11 => self.single(),
            0b00 if is_vector => self.structure(),
            // A store reports its success, and a swap what it found, in another register.
            0b00 if self.has(23) && self.has(21) || !self.has(23) && !self.has(22) => {
                self.clobber(16)
            }
            0b00 if self.has(22) => self.clobber(0),
            0b01 if is_vector => Effect::None,
            // A literal, unless it is only prefetched.
            0b01 if !self.has(24) && self.bits(30, 2) != 3 => self.clobber(0),
            0b01 if self.has(24) && self.is(0x0020_0c00, 0) && self.bits(22, 2) != 0 => {
                self.clobber(0)
            }
            _ => Effect::None,
        }
    }

    fn transfer(
        self,
        registers: [Option<Register>; 2],
        is_load: bool,
        at: i32,
        step: i32,
    ) -> Transfer {
        let registers = if self.has(26) { [None; 2] } else { registers };
        let (base, has_words) = (self.or_sp(5), false);
        Transfer { is_load, has_words, registers, base, at: at as i16, step: step as i16 }
    }

    fn pair(self) -> Effect {
        let (kind, is_load) = (self.bits(30, 2), self.has(22));
        let unit = match kind {
            _ if self.has(26) => 4 << kind,
            1 if !is_load => 16,
            2 => 8,
            _ => 4,
        };
        let offset = self.signed(15, 7) * unit;
        let (at, step) = match self.bits(23, 2) {
            0b01 => (0, offset),
            0b11 => (offset, offset),
            _ => (offset, 0),
        };
        let transfer = self.transfer([self.or_zero(0), self.or_zero(10)], is_load, at, step);
        Effect::Transfer(Transfer { has_words: kind == 2, ..transfer })
    }

    fn single(self) -> Effect {
        let (size, operation) = (self.bits(30, 2), self.bits(22, 2));
        let is_atomic = !self.has(24) && self.has(21) && self.bits(10, 2) != 0b10;
        let is_prefetch = (size, operation) == (3, 2) && !is_atomic;
        let register = self.or_zero(0).filter(|_| !self.has(26) && !is_prefetch);
        let (is_load, has_words) = (operation != 0 || is_atomic, size == 3 && !is_atomic);
        let offset = match (self.has(24), self.has(21), self.bits(10, 2)) {
            (true, ..) => Some(8 * self.bits(10, 12) as i32),
            (_, true, _) => None,
            (.., mode @ (0b01 | 0b11)) => {
                let step = self.signed(12, 9);
                let at = if mode == 0b11 { step } else { 0 };
                let transfer = self.transfer([register, None], is_load, at, step);
                return Effect::Transfer(Transfer { has_words, ..transfer });
            }
            _ => Some(self.signed(12, 9)),
        };
        let place = offset.map(|offset| (self.or_sp(5), offset));
        match register {
            Some(register) if is_load && has_words => Effect::Load(register, place),
            Some(register) if is_load => Effect::Clobber(register),
            Some(register) if has_words => Effect::Store(place, register),
            _ => Effect::None,
        }
    }

    /// Of vectors, which may move their base by what they transfer.
    fn structure(self) -> Effect {
        if !self.has(23) {
            return Effect::None;
        }
        let vectors = match self.bits(12, 4) {
            _ if self.has(24) || self.or_zero(16).is_some() => {
                return Effect::Clobber(self.or_sp(5));
            }
            0b0111 => 1,
            0b1000 | 0b1010 => 2,
            0b0100 | 0b0110 => 3,
            _ => 4,
        };
        Effect::Address(self.or_sp(5), Some((self.or_sp(5), vectors << (3 + self.bits(30, 1)))))
    }
}
