//! What differs between JDK releases in ways that their tables do not show.

/// Each has the value of the first release that has it.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Change {
    /// There are several code heaps, interpreter frames gain a slot, strings may have a byte for
    /// each character, and the pool keeps a class's name apart from the class.
    Modules = 9,
    /// The time that it takes to reach a safepoint no longer counts as time at one.
    SafepointTracing = 13,
    /// The index of the source file's name moves from the class to its pool.
    SourceFileInPool = 15,
    /// So is a monitor's object.
    ThreadBehindHandle = 16,
    /// A thread's state is a field of its `holder`.
    ThreadHolder = 19,
    /// Compressed numbers avoid the byte 0. Also, on AArch64 a caller's stack pointer moves from r13
    /// to r19.
    NonZeroStreams = 20,
    /// Also, `@Hidden` is a flag of a method's constant part.
    VirtualThreads = 21,
    /// Elements narrower than a word follow an array's length without padding.
    UnpaddedArrays = 23,
    /// No flag turns compressed class pointers off.
    AlwaysCompressedClasses = 27,
    /// The interpreter's own bytecodes have other numbers.
    ValueFields = 28,
}

#[derive(Clone, Copy)]
pub struct Release(pub u32);

impl Release {
    #[inline(always)]
    pub fn has(self, change: Change) -> bool {
        self.0 >= change as u32
    }
}
