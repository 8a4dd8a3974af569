//! Code objects, and the maps that tell which functions the JIT inlined at an address.

use super::function::Function;
use super::heap::BuiltIn;
use super::object::{Object, key_of};

const INSTRUCTIONS: usize = 48;
const OWNER: usize = 56;
const INLINED_FUNCTIONS: usize = 96;
const SOURCE_MAP: usize = 104;

/// Above two flags.
const INSTRUCTIONS_SIZE: usize = 8;
const INSTRUCTIONS_START: usize = 16;

const MAP_LENGTH: usize = 8;
const MAP_DATA: usize = 16;
const LONGEST_MAP: usize = 1 << 18;
/// The VM's "in the prologue", which a function's positions count from.
const FIRST_POSITION: i32 = -12;
/// Well beyond the compiler's own limit.
pub const MOST_SCOPES: usize = 32;

#[derive(Clone, Copy)]
pub struct Code(pub Object);

/// A function, by its index among the code's inlined ones, and a position in its script.
#[derive(Clone, Copy)]
pub struct Inlined {
    pub index: u32,
    /// The latest real one. The compiler's own instructions have negative positions.
    pub position: i32,
    latest: i32,
}

impl Inlined {
    pub const fn at_start(index: u32) -> Self {
        Self { index, position: FIRST_POSITION, latest: FIRST_POSITION }
    }
}

impl Code {
    pub fn new(object: Object) -> Option<Self> {
        object.only(BuiltIn::Code).map(Self)
    }

    pub fn at(slot: usize) -> Option<Self> {
        Self::new(Object::at(slot)?)
    }

    /// A stub has none.
    pub fn function(self) -> Option<Function> {
        Function::new(self.0.field(OWNER)?)
    }

    /// Tells this from earlier code for the same function, even at the same address.
    pub fn stamp(self) -> usize {
        let word = |offset| self.0.raw(offset).unwrap_or(0);
        key_of([self.0.address, word(INSTRUCTIONS), word(SOURCE_MAP)]) as usize
    }

    pub fn inlined_function(self, index: u32) -> Option<Function> {
        Function::new(self.0.field(INLINED_FUNCTIONS)?.element(index as usize)?)
    }

    /// How far `address` is into the instructions, if it is among them. Only for the JIT's code.
    pub fn offset_of(self, address: usize) -> Option<usize> {
        let instructions = self.0.field(INSTRUCTIONS)?;
        let size = instructions.raw::<u32>(INSTRUCTIONS_SIZE)? as usize >> 2;
        address.checked_sub(instructions.address + INSTRUCTIONS_START).filter(|&it| it < size)
    }

    /// Outermost first. The first is the code's own function, and its index means nothing.
    pub fn scopes_at(self, offset: usize, into: &mut [Inlined]) -> Option<&[Inlined]> {
        let map = self.0.field(SOURCE_MAP)?.only(BuiltIn::CodeSourceMap)?;
        let length = map.raw::<u32>(MAP_LENGTH)? as usize;
        let mut bytes = (0..length.min(LONGEST_MAP)).map_while(|at| map.raw::<u8>(MAP_DATA + at));
        let (mut depth, mut reached) = (0_usize, 0_usize);
        *into.first_mut()? = Inlined::at_start(0);
        while reached <= offset {
            let number = signed_number(&mut bytes)?;
            let argument = number >> 3;
            match number & 7 {
                0 => {
                    let scope = into.get_mut(depth)?;
                    scope.latest = scope.latest.wrapping_add(argument);
                    if scope.latest >= 0 {
                        scope.position = scope.latest;
                    }
                }
                1 => reached = reached.wrapping_add(argument as usize),
                2 => {
                    depth += 1;
                    *into.get_mut(depth)? = Inlined::at_start(argument as u32);
                }
                3 => depth = depth.checked_sub(1)?,
                // The name for a failed null check.
                4 => {}
                _ => return None,
            }
        }
        into.get(..=depth)
    }
}

/// Seven bits a byte, lowest first. The last byte has its top bit set, and counts from 192.
fn signed_number(bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        match i32::from(bytes.next()?) {
            last @ 128.. => return Some(number | (last - 192) << shift),
            byte => number |= byte << shift,
        }
    }
    None
}
