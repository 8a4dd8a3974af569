//! Code that a JIT compiler made. No file has it, so a recording keeps a copy of the hottest.

use crate::{Function, Id, Line, Table};

/// It means the same in every profile, so merging need not translate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CompilationId {
    /// That of the process in its recording.
    pub stream: u64,
    /// The VM's own, which is never 0.
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CompiledAddress {
    pub compilation: CompilationId,
    /// From the first instruction. For a caller it lies inside the call.
    pub offset: u32,
}

/// One method as it was compiled once, with all that is inlined in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compilation {
    /// As in [`Process`](crate::Process).
    pub architecture: String,
    /// Its constants are blanked, but for the smallest: see [`Self::BLANK`] and [`ConstantField`].
    pub code: Vec<u8>,
    /// The compiled method is the first. These are the ids that `scopes` use.
    pub functions: Table<Function>,
    /// A caller comes before what is inlined in it.
    pub scopes: Table<InlinedScope>,
    /// The offsets at which the instructions end that the compiler has described, in order, each
    /// with its innermost scope.
    pub described: Vec<(u32, Option<Id<InlinedScope>>)>,
}

impl Compilation {
    /// A constant may be the program's data, such as one character of a key in a `static final`
    /// field. On x86-64 this takes the place of each of its bytes.
    pub const BLANK: u8 = b'?';
    /// No printable character is this small.
    pub const LARGEST_KEPT: u32 = 31;
    pub const DEEPEST_INLINING: usize = 128;
}

/// The ways in which an AArch64 instruction holds a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstantField {
    Move,
    Arithmetic,
    Bitmask,
    ScaledOffset,
    SignedOffset,
    VectorMove,
}

impl ConstantField {
    pub fn of(instruction: u32) -> Option<Self> {
        let encodings = [
            (0x1f80_0000, 0x1280_0000, Self::Move),
            (0x1f80_0000, 0x1100_0000, Self::Arithmetic),
            (0x1f80_0000, 0x1200_0000, Self::Bitmask),
            (0x3b00_0000, 0x3900_0000, Self::ScaledOffset),
            (0x3b20_0000, 0x3800_0000, Self::SignedOffset),
            (0x9ff8_0400, 0x0f00_0400, Self::VectorMove),
        ];
        encodings.into_iter().find(|it| instruction & it.0 == it.1).map(|it| it.2)
    }

    /// The instruction with its constant replaced by a valid one that is never kept.
    pub fn blank(self, instruction: u32) -> u32 {
        let (mask, blank) = match self {
            Self::Move => (0xffff << 5, 0x3f3f << 5),
            Self::Arithmetic | Self::ScaledOffset => (0xfff << 10, 0xf3f << 10),
            Self::Bitmask => (0x1fff << 10, 0xd9 << 10),
            Self::SignedOffset => (0x1ff << 12, 0x13f << 12),
            Self::VectorMove => (7 << 16 | 0x1f << 5, 1 << 16 | 0x1f << 5),
        };
        instruction & !mask | blank
    }
}

/// A line of the compiled method, or of one that is inlined in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlinedScope {
    pub caller: Option<Id<InlinedScope>>,
    pub function: Id<Function>,
    pub line: Line,
}
