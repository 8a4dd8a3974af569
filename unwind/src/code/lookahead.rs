//! Finds the caller of code that has no unwind rules by following its instructions forward, on
//! paper, until the state of its frame is beyond doubt.
//!
//! This reads prologues, epilogues and stubs of any shape, where matching byte patterns would
//! have to know each version of each compiler.

use core::ops::Range;

use super::{Effect, Place, Transfer};
use crate::Cursor;
use crate::arch::{LINK, Register, WORD, decode};
use stacktick_sys::memory::read;

const REMEMBERED_STORES: usize = 24;

/// Any path leads to the same caller, but only some lead there soon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branches {
    FallThrough,
    TakeForward,
}

/// The pc is left at the instruction that stopped the run, except after `Entered`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Return,
    /// A jump out of the bounds, to this address.
    TailJump(usize),
    ImportJump,
    /// With the target, if it is in a register whose value is known.
    ComputedJump(Option<usize>),
    Call,
    /// The frame pointer has just been pointed at a new frame.
    Entered,
    OutOfSteps,
    /// A trap, or an instruction that we cannot follow.
    Lost,
}

pub struct Lookahead<'a> {
    start: &'a Cursor,
    bounds: Range<usize>,
    branches: Branches,
    pub pc: usize,
    /// Whether the caller's frame pointer or return address was restored on the way.
    pub left_frame: bool,
    /// Whether it has met code of a kind that takes scratch space below its frame.
    pub may_use_scratch: bool,
    values: [Option<usize>; Register::COUNT],
    /// A bit for each register whose value is in `values` rather than in `start`.
    written: u32,
    /// The latest stores, which shadow memory.
    stores: [(usize, Option<usize>); REMEMBERED_STORES],
    store_count: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(start: &'a Cursor, bounds: Range<usize>, branches: Branches) -> Self {
        Self {
            start,
            bounds,
            branches,
            pc: start.pc,
            left_frame: false,
            may_use_scratch: false,
            values: [None; Register::COUNT],
            written: 0,
            stores: [(0, None); REMEMBERED_STORES],
            store_count: 0,
        }
    }

    /// Runs on, and takes what it used from `steps`.
    pub fn run(&mut self, steps: &mut u32) -> Stop {
        while *steps > 0 {
            *steps -= 1;
            let Some((effect, next)) = decode(self.pc) else { return Stop::Lost };
            if let Err(stop) = self.apply(effect, next) {
                return stop;
            }
        }
        Stop::OutOfSteps
    }

    pub fn register(&self, register: Register) -> Option<usize> {
        if self.written >> (register.0 % 32) & 1 == 0 {
            return self.start.register(register);
        }
        *self.values.get(usize::from(register.0))?
    }

    pub fn moved_stack(&self) -> bool {
        self.written >> Register::SP.0 & 1 != 0
    }

    pub fn load(&self, address: usize) -> Option<usize> {
        let age = 1..=self.store_count.min(REMEMBERED_STORES);
        let mut stores =
            age.filter_map(|age| self.stores.get((self.store_count - age) % REMEMBERED_STORES));
        stores.find(|store| store.0 == address).map_or_else(|| read(address), |store| store.1)
    }

    /// The caller, given that its return address is now where its call left it.
    pub fn caller(&self) -> Option<Cursor> {
        let sp = self.register(Register::SP)?;
        let fp = self.register(Register::FP).unwrap_or(0);
        Some(match LINK {
            Some(link) => Cursor::at_return(self.register(link)?, sp, fp),
            None => Cursor::at_return(self.load(sp)?, sp.wrapping_add(WORD), fp),
        })
    }

    /// The caller, given that a frame of `size` bytes starts at `sp`.
    pub fn frame_at(&self, sp: usize, size: usize) -> Option<Cursor> {
        let sp = sp.wrapping_add(size);
        let [pc, fp] = [WORD, 2 * WORD].map(|below| self.load(sp.wrapping_sub(below)));
        Some(Cursor::at_return(pc?, sp, fp.unwrap_or(0)))
    }

    /// Goes on after [`Stop::Call`], as if the call had returned.
    pub fn pass_call(&mut self) -> Option<()> {
        self.pc = decode(self.pc)?.1;
        self.set(Register::RESULT, None);
        LINK.into_iter().for_each(|link| self.set(link, None));
        Some(())
    }

    /// The caller, after [`Stop::Entered`].
    pub fn caller_of_entered(&self) -> Option<Cursor> {
        let fp = self.register(Register::FP)?;
        let pc = self.load(fp.wrapping_add(WORD))?;
        Some(Cursor::by_record(fp, pc, self.load(fp)?))
    }

    fn apply(&mut self, effect: Effect, mut next: usize) -> Result<(), Stop> {
        match effect {
            Effect::None => {}
            Effect::OldFloat => self.may_use_scratch = true,
            Effect::Clobber(register) => self.set(register, None),
            Effect::Push(register) => {
                let value = register.and_then(|register| self.register(register));
                let top = self.address(Some((Register::SP, -(WORD as i32))));
                self.set(Register::SP, top);
                self.store(top, value);
            }
            Effect::Pop(register) => self.pop(register),
            Effect::Leave => {
                self.set(Register::SP, self.register(Register::FP));
                self.pop(Some(Register::FP));
            }
            Effect::Address(register, place) => {
                self.set(register, self.address(place));
                if effect.enters_frame().is_some() {
                    self.pc = next;
                    return Err(Stop::Entered);
                }
            }
            Effect::Load(register, place) => {
                // Any other address may be null or stale on a path that would not be taken.
                let is_stack = matches!(place, Some((Register::SP | Register::FP, _)));
                let address = self.address(place).filter(|&at| is_stack && self.is_near_stack(at));
                self.set(register, address.and_then(|address| self.load(address)));
                self.left_frame |= is_stack && Some(register) == LINK;
            }
            Effect::Store(place @ Some((Register::SP, _)), register) => {
                self.store(self.address(place), self.register(register));
            }
            Effect::Store(..) => {}
            Effect::Mask(register, from, mask) => {
                self.set(register, self.register(from).map(|value| value & mask as usize));
            }
            Effect::Transfer(transfer) => self.transfer(transfer, next),
            Effect::Jump(target) if self.bounds.contains(&target) => next = target,
            Effect::Branch(target) => {
                if self.branches == Branches::TakeForward
                    && (next..self.bounds.end).contains(&target)
                {
                    next = target;
                }
            }
            Effect::Jump(target) => return Err(Stop::TailJump(target)),
            Effect::JumpToRegister(register) => {
                return Err(Stop::ComputedJump(self.register(register)));
            }
            Effect::JumpThroughMemory => return Err(Stop::ComputedJump(None)),
            Effect::JumpToImport => return Err(Stop::ImportJump),
            Effect::Return => return Err(Stop::Return),
            Effect::Call => return Err(Stop::Call),
            Effect::Trap => return Err(Stop::Lost),
        }
        self.pc = next;
        if self.bounds.contains(&next) { Ok(()) } else { Err(Stop::Lost) }
    }

    #[inline(never)]
    fn transfer(&mut self, transfer: Transfer, next: usize) {
        transfer.parts().into_iter().for_each(|part| _ = self.apply(part, next));
    }

    fn is_near_stack(&self, address: usize) -> bool {
        const REACH: usize = 1 << 16;
        address.abs_diff(self.start.sp) < REACH
    }

    fn address(&self, place: Place) -> Option<usize> {
        let (base, displacement) = place?;
        Some(self.register(base)?.wrapping_add(displacement as usize))
    }

    fn set(&mut self, register: Register, value: Option<usize>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value;
            self.written |= 1 << register.0;
        }
    }

    fn store(&mut self, address: Option<usize>, value: Option<usize>) {
        if let Some((address, slot)) =
            address.zip(self.stores.get_mut(self.store_count % REMEMBERED_STORES))
        {
            *slot = (address, value);
            self.store_count += 1;
        }
    }

    fn pop(&mut self, into: Option<Register>) {
        let top = self.register(Register::SP).filter(|&top| self.is_near_stack(top));
        self.set(Register::SP, top.map(|top| top + WORD));
        if let Some(register) = into {
            self.set(register, top.and_then(|top| self.load(top)));
            self.left_frame |= register == Register::FP;
        }
    }
}
