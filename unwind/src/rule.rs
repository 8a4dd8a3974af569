//! How to leave the frame at one pc, packed into a word for the cache.

use stacktick_sys::{library, loader};

use crate::arch::{self, Inference, Register, WORD};
use crate::eh_frame::{self, Cfa, Row, Saved};
use crate::modules::{self, Module, ModuleId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The CFA is the stack pointer plus an offset.
    FromSp,
    FromFp,
    /// The row does not fit in a word, and is worked out again each time.
    Complex,
    /// The kernel's saved registers follow.
    SignalReturn,
    Root,
    /// A root whose address was planted as a return address, as `makecontext` does.
    PlantedRoot,
    /// There are no unwind rules, and the code proves nothing.
    Uncovered,
    /// The rest are for such code too, by what [`arch::infer`] made of it.
    InferredFromSp,
    InferredFromFp,
    InferredEachTime,
    Preemption,
}

/// From the low end: the way (4 bits), a flag, the module (15), the two saved registers as words
/// below the CFA or 0 if unchanged (8 each), and the offset (28).
#[derive(Clone, Copy)]
pub struct Rule(pub u64);

const WAY: u64 = 15;
const MAY_BE_UNLOADED: u64 = 16;
const MODULE_SHIFT: u32 = 5;
const MODULE: u64 = 0x7fff << MODULE_SHIFT;
/// About the size of the code that reads `.eh_frame`, in cache lines.
const PARSER_LINES: usize = 32;
const OFFSET_LIMIT: i32 = 1 << 28;

impl Rule {
    /// `address` lies in the instruction at which the frame stands.
    #[inline(never)]
    pub fn find(address: usize, is_caller: bool) -> Option<Self> {
        arch::prefetch_lines(row_in as *const () as usize, PARSER_LINES);
        let modules::Found { id, module, is_pinned } = modules::containing(address)?;
        let next = address + 1;
        let is_planted = is_caller && !arch::follows_call(next);
        let bits = match row_in(module, address) {
            Some(found) if found.is_signal_frame => Way::SignalReturn as u64,
            _ if is_planted && row_in(module, next).is_some_and(|f| f.function_start == next) => {
                Way::PlantedRoot as u64
            }
            Some(found) if found.row.return_address == Saved::Undefined => Way::Root as u64,
            Some(found) => pack(&found.row).unwrap_or(Way::Complex as u64),
            // The loader's entry point, which runs constructors, is all that it leaves uncovered.
            None if is_caller && (loader::is_loader(module.bias) || is_in_entry_point(address)) => {
                Way::Root as u64
            }
            None if is_caller && arch::is_signal_return(next) => Way::SignalReturn as u64,
            None if is_caller && is_in_musl_start(module, next) => Way::Root as u64,
            None => Way::Uncovered as u64,
        };
        Some(Self(
            bits | if is_pinned { 0 } else { MAY_BE_UNLOADED } | u64::from(id.0) << MODULE_SHIFT,
        ))
    }

    /// In place of this one, which is [`Way::Uncovered`].
    pub fn inferred(self, inference: &Inference) -> Self {
        let packed = match inference {
            Inference::Row(row) | Inference::Preemption(row) => pack(row).map(Self),
            _ => None,
        };
        let way = match (inference, packed.map(Self::way)) {
            (Inference::Preemption(_), Some(Way::FromSp)) => Way::Preemption,
            (_, Some(Way::FromSp)) => Way::InferredFromSp,
            (_, Some(Way::FromFp)) => Way::InferredFromFp,
            _ => Way::InferredEachTime,
        };
        Self((self.0 | packed.map_or(0, |packed| packed.0)) & !WAY | way as u64)
    }

    #[inline(always)]
    pub fn way(self) -> Way {
        match self.0 & WAY {
            0 => Way::FromSp,
            1 => Way::FromFp,
            2 => Way::Complex,
            3 => Way::SignalReturn,
            4 => Way::Root,
            5 => Way::PlantedRoot,
            7 => Way::InferredFromSp,
            8 => Way::InferredFromFp,
            9 => Way::InferredEachTime,
            10 => Way::Preemption,
            _ => Way::Uncovered,
        }
    }

    pub fn may_be_unloaded(self) -> bool {
        self.0 & MAY_BE_UNLOADED != 0
    }

    pub fn module(self) -> ModuleId {
        ModuleId(((self.0 & MODULE) >> MODULE_SHIFT) as u16)
    }

    pub fn fp_below(self) -> usize {
        usize::from((self.0 >> 20) as u8) * WORD
    }

    pub fn base_below(self) -> usize {
        usize::from((self.0 >> 28) as u8) * WORD
    }

    pub fn offset(self) -> usize {
        (self.0 >> 36) as usize
    }
}

/// A rule of one of the few forms that code with frame pointers has. From the low end: the frame
/// address (2 bits), whether the frame pointer is saved (1), and where the base register is (3).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(pub u16);

impl Shape {
    pub const BITS: u32 = 6;
    pub const OTHER: Self = Self(0);

    pub fn of(row: &Row) -> Self {
        let Some(rule) = pack(row).map(Rule) else { return Self::OTHER };
        let frame = match (rule.way(), rule.offset()) {
            (Way::FromSp, 8) => 1,
            (Way::FromSp, 16) => 2,
            (Way::FromFp, 16) => 3,
            _ => return Self::OTHER,
        };
        match (rule.fp_below() / WORD, rule.base_below() / WORD) {
            (fp @ (0 | 2), base @ 0..8) => Self((frame | fp << 1 | base << 3) as u16),
            _ => Self::OTHER,
        }
    }

    /// For a module that is never unloaded.
    #[inline(always)]
    pub fn rule(self, module: ModuleId) -> Option<Rule> {
        let (shape, frame) = (u64::from(self.0), self.0 & 3);
        let way = if frame == 3 { Way::FromFp } else { Way::FromSp };
        let bits = bits(way, if frame == 1 { 8 } else { 16 }, shape >> 1 & 2, shape >> 3);
        (frame != 0).then_some(Rule(bits | u64::from(module.0) << MODULE_SHIFT))
    }
}

#[inline(always)]
fn bits(way: Way, offset: u64, fp_words: u64, base_words: u64) -> u64 {
    way as u64 | fp_words << 20 | base_words << 28 | offset << 36
}

/// An old C library's `_start` has no rules, and calls within its first few instructions.
fn is_in_entry_point(address: usize) -> bool {
    const START_SIZE: usize = 42;
    address.wrapping_sub(loader::entry_point()) < START_SIZE
}

#[inline(never)]
pub fn row_in(module: &Module, address: usize) -> Option<eh_frame::Found> {
    eh_frame::find_row(module.eh_frame_header, module.range(), address)
        .or_else(|| row_in_debug_frame(module, address))
}

pub fn row_in_debug_frame(module: &Module, address: usize) -> Option<eh_frame::Found> {
    let rules = module.debug_frame()?;
    let shift = rules.wrapping_sub(module.bias);
    let found = eh_frame::find_row(rules, rules..usize::MAX, address.wrapping_add(shift))?;
    Some(eh_frame::Found { function_start: found.function_start.wrapping_sub(shift), ..found })
}

pub fn pack(row: &Row) -> Option<u64> {
    let (way, offset) = match row.cfa {
        Cfa::Register(Register::SP, offset @ 1..OFFSET_LIMIT) => (Way::FromSp, offset),
        Cfa::Register(Register::FP, offset @ 1..OFFSET_LIMIT) => (Way::FromFp, offset),
        _ => return None,
    };
    let words_below = |saved| match saved {
        Saved::Unchanged | Saved::Undefined => Some(0),
        Saved::At(at @ ..0) if at % WORD as i32 == 0 => u8::try_from(at / -(WORD as i32)).ok(),
        _ => None,
    };
    (words_below(row.return_address)? == 1).then_some(())?;
    let (fp, base) = (words_below(row.fp)?, words_below(row.base)?);
    Some(bits(way, offset as u64, fp.into(), base.into()))
}

/// musl has no `.eh_frame`, and its functions that call `main` or a thread's routine never return,
/// so their code proves no caller. They call through a pointer, and exit with the result.
fn is_in_musl_start(module: &Module, return_address: usize) -> bool {
    let Some(exits) = library::get().and_then(|library| library.musl_exits) else { return false };
    arch::receiver_of_result(return_address)
        .is_some_and(|callee| module.range().contains(&callee) && exits.contains(&Some(callee)))
}
