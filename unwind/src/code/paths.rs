//! Searches the branches of code for ways to a return.

use core::ops::Range;

use super::Effect;
use crate::arch::{LINK, decode};

/// For a whole search, of which an unrolled kernel takes a thousand or two.
const MOST_STEPS: u32 = 4096;
const MOST_UNTRIED: usize = 32;
const SEEN_WORDS: usize = 32;

/// A way from an instruction to a return, to a tail call through an import, or to a call.
#[derive(Clone, Copy)]
pub struct Path {
    start: usize,
    pub end: usize,
    /// A bit for each conditional branch on the way, which is set if it is taken.
    taken: u128,
}

/// An instruction on a path.
pub struct Instruction {
    pub pc: usize,
    pub effect: Effect,
    pub next: usize,
}

impl Path {
    /// All but the one at the end.
    pub fn instructions(mut self) -> impl Iterator<Item = Instruction> {
        let step = move || {
            let (pc, (effect, next)) = (self.start, decode(self.start)?);
            self.start = match effect {
                _ if pc == self.end => return None,
                Effect::Jump(target) => target,
                Effect::Branch(target) => {
                    let is_taken = self.taken & 1 == 1;
                    self.taken >>= 1;
                    if is_taken { target } else { next }
                }
                _ => next,
            };
            Some(Instruction { pc, effect, next })
        };
        core::iter::from_fn(step).take(MOST_STEPS as usize)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    Avoid,
    Pass,
    /// A path may end at one.
    Seek,
}

/// A depth-first search, which goes on from each jump only once.
pub struct Paths {
    path: Path,
    bounds: Range<usize>,
    calls: Calls,
    steps: u32,
    untried: [Untried; MOST_UNTRIED],
    untried_count: usize,
    /// A bit for each hash of a jump's address. A collision only hides a path.
    seen: [u64; SEEN_WORDS],
}

/// The other way from a branch.
#[derive(Clone, Copy)]
struct Untried {
    from_start: i32,
    /// How many branches lie before it, with its own.
    branches: u8,
    has_lost_link: bool,
}

impl Paths {
    pub fn new(start: usize, bounds: Range<usize>, calls: Calls) -> Self {
        Self {
            path: Path { start, end: start, taken: 0 },
            bounds,
            calls,
            steps: MOST_STEPS,
            untried: [Untried { from_start: 0, branches: 0, has_lost_link: false }; MOST_UNTRIED],
            untried_count: 1,
            seen: [0; SEEN_WORDS],
        }
    }

    /// `None` at a dead end.
    fn follow(&mut self, mut pc: usize, mut branches: u8, mut has_lost_link: bool) -> Option<Path> {
        while self.bounds.contains(&pc) {
            self.steps = self.steps.checked_sub(1)?;
            let (effect, next) = decode(pc)?;
            // Only another function would save or use a link register that a call has overwritten.
            match effect.loads_link() {
                Some(true) => has_lost_link = false,
                Some(false) if has_lost_link => return None,
                _ => has_lost_link |= LINK.is_some() && effect == Effect::Call,
            }
            pc = match effect {
                Effect::Return | Effect::JumpToImport => {
                    return (!has_lost_link).then_some(Path { end: pc, ..self.path });
                }
                Effect::Call if self.calls == Calls::Seek => {
                    return Some(Path { end: pc, ..self.path });
                }
                Effect::Jump(target) if self.is_new(pc) => target,
                Effect::Branch(target) if self.is_new(pc) => {
                    let bit = 1_u128.checked_shl(branches.into())?;
                    branches += 1;
                    self.path.taken &= bit - 1;
                    self.path.taken |= if target > next { bit } else { 0 };
                    self.put_off(target.min(next), branches, has_lost_link);
                    // Going forward leaves loops, and skips what need not be done.
                    target.max(next)
                }
                Effect::Call if self.calls == Calls::Pass => next,
                Effect::Call
                | Effect::Jump(_)
                | Effect::Branch(_)
                | Effect::JumpToRegister(_)
                | Effect::JumpThroughMemory
                | Effect::Trap => return None,
                _ => next,
            };
        }
        None
    }

    fn is_new(&mut self, pc: usize) -> bool {
        let bit = 1 << (pc % 64);
        let hash = (pc / 64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let Some(word) = self.seen.get_mut(hash % SEEN_WORDS) else { return false };
        core::mem::replace(word, *word | bit) & bit == 0
    }

    fn put_off(&mut self, pc: usize, branches: u8, has_lost_link: bool) {
        let from_start = i32::try_from(pc.wrapping_sub(self.path.start) as isize);
        if let (Some(slot), Ok(from_start)) = (self.untried.get_mut(self.untried_count), from_start)
        {
            *slot = Untried { from_start, branches, has_lost_link };
            self.untried_count += 1;
        }
    }
}

impl Iterator for Paths {
    type Item = Path;

    fn next(&mut self) -> Option<Path> {
        loop {
            self.untried_count = self.untried_count.checked_sub(1)?;
            let Untried { from_start, branches, has_lost_link } =
                *self.untried.get(self.untried_count)?;
            if let Some(last) = branches.checked_sub(1) {
                self.path.taken ^= 1 << last;
            }
            let pc = self.path.start.wrapping_add_signed(from_start as isize);
            if let Some(path) = self.follow(pc, branches, has_lost_link) {
                return Some(path);
            }
        }
    }
}
