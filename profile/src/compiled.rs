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
    /// Each byte of a constant that is wider than 16 bits is [`Self::BLANK`].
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
    /// A constant may be the program's data, such as a key in a `static final` field.
    pub const BLANK: u8 = b'?';
    pub const DEEPEST_INLINING: usize = 128;
}

/// A line of the compiled method, or of one that is inlined in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlinedScope {
    pub caller: Option<Id<InlinedScope>>,
    pub function: Id<Function>,
    pub line: Line,
}
