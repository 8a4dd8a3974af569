//! How to leave the frame at one pc, packed into a word for the cache.

use stacktick_sys::{library, loader};

use crate::arch::{self, LINK, PUSHED_BY_CALL, Register, WORD};
use crate::code::Inference;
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
    /// The rest are for such code too, by what [`crate::code::infer`] made of it.
    InferredFromSp,
    InferredFromFp,
    InferredEachTime,
    Preemption,
}

/// From the low end: the way (4 bits), a flag, the module (15), the frame pointer and the auxiliary
/// register as words below the CFA or 0 if unchanged (14 each), and the offset in words (16).
#[derive(Clone, Copy)]
pub struct Rule(pub u64);

const WAY: u64 = 15;
const MAY_BE_UNLOADED: u64 = 16;
const MODULE_SHIFT: u32 = 5;
const MODULE: u64 = 0x7fff << MODULE_SHIFT;
/// About the size of the code that reads `.eh_frame`, in cache lines.
const PARSER_LINES: usize = 32;
const SLOT_LIMIT: u64 = 1 << 14;
const OFFSET_LIMIT: u64 = 1 << 16;

impl Rule {
    /// `address` lies in the instruction at which the frame stands.
    #[inline(never)]
    pub fn find(address: usize, is_caller: bool) -> Option<Self> {
        arch::prefetch_lines(row_in as *const () as usize, PARSER_LINES);
        let modules::Found { id, module, is_pinned } = modules::containing(address)?;
        let next = address + 1;
        let is_planted = is_caller && !arch::follows_call(next);
        let bits = match row_in(module, address) {
            // Not every library and kernel has rules for it, and the function before it may.
            _ if arch::is_signal_return(if is_caller { next } else { address }) => {
                Way::SignalReturn as u64
            }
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
        ((self.0 >> 20) % SLOT_LIMIT) as usize * WORD
    }

    pub fn auxiliary_below(self) -> usize {
        ((self.0 >> 34) % SLOT_LIMIT) as usize * WORD
    }

    /// 0 if the return address is still in the link register.
    #[inline(always)]
    pub fn return_below(self) -> usize {
        if LINK.is_some() { self.auxiliary_below() } else { WORD }
    }

    pub fn offset(self) -> usize {
        (self.0 >> 48) as usize * WORD
    }
}

/// How a frame is left, in words: what [`Rule`] packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub is_from_fp: bool,
    pub offset: u64,
    pub fp_below: u64,
    pub auxiliary_below: u64,
}

impl Exit {
    pub fn of(row: &Row) -> Option<Self> {
        let words =
            |bytes: i32| u64::try_from(bytes).ok().filter(|it| it % 8 == 0).map(|it| it / 8);
        let words_below = |saved| match saved {
            Saved::Unchanged | Saved::Undefined => Some(0),
            Saved::At(at @ ..0) => words(at.checked_neg()?).filter(|&words| words < SLOT_LIMIT),
            _ => None,
        };
        let Cfa::Register(from @ (Register::SP | Register::FP), offset) = row.cfa else {
            return None;
        };
        let return_below =
            words_below(row.return_address).filter(|_| row.return_address != Saved::Undefined)?;
        let fits = (PUSHED_BY_CALL as u64 / 8..OFFSET_LIMIT).contains(&words(offset)?);
        (fits && (LINK.is_some() || return_below == 1)).then_some(Self {
            is_from_fp: from == Register::FP,
            offset: words(offset)?,
            fp_below: words_below(row.fp)?,
            auxiliary_below: if LINK.is_some() {
                return_below
            } else {
                words_below(row.auxiliary)?
            },
        })
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        let way = if self.is_from_fp { Way::FromFp } else { Way::FromSp };
        way as u64 | self.fp_below << 20 | self.auxiliary_below << 34 | self.offset << 48
    }
}

/// A rule of one of the few forms that code with frame pointers has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(pub u16);

impl Shape {
    pub const BITS: u32 = 6;
    pub const OTHER: Self = Self(0);

    pub fn of(row: &Row) -> Self {
        Exit::of(row).and_then(arch::shapes::number).map_or(Self::OTHER, Self)
    }

    /// For a module that is never unloaded.
    #[inline(always)]
    pub fn rule(self, module: ModuleId) -> Option<Rule> {
        Some(Rule(arch::shapes::exit(self.0)?.bits() | u64::from(module.0) << MODULE_SHIFT))
    }
}

/// An old C library's `_start` has no rules, and calls within its first few instructions.
fn is_in_entry_point(address: usize) -> bool {
    address.wrapping_sub(loader::entry_point()) < arch::START_SIZE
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
    Exit::of(row).map(Exit::bits)
}

/// musl has no `.eh_frame`, and its functions that call `main` or a thread's routine never return,
/// so their code proves no caller. They call through a pointer, and exit with the result.
fn is_in_musl_start(module: &Module, return_address: usize) -> bool {
    let Some(exits) = library::get().and_then(|library| library.musl_exits) else { return false };
    arch::receiver_of_result(return_address)
        .is_some_and(|callee| module.range().contains(&callee) && exits.contains(&Some(callee)))
}
