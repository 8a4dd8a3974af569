//! What stacks are made of: locations in code, and the frames that each stands for.

use crate::{CompiledAddress, Id};

/// One machine frame. It stands for several [`Frame`]s where calls were inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub address: Option<NativeAddress>,
    /// For JIT code, which may or may not be among the profile's compilations.
    pub compiled: Option<CompiledAddress>,
    /// Outermost first, and never empty.
    pub frames: Vec<Frame>,
    /// The symbolizer has yet to see this address. Its one frame holds the raw symbol-table
    /// name, or `library+0xoffset`.
    pub needs_symbols: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NativeAddress {
    pub module: Id<Module>,
    /// The ELF virtual address, without the load bias. For a caller it lies inside the call
    /// instruction: one less than the return address.
    pub offset: u64,
}

/// An executable or shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: String,
    /// Empty if the file has none.
    pub build_id: Vec<u8>,
    /// Without a build id, the file's size and modification time (Unix nanoseconds) tell whether
    /// it is still the one that ran.
    pub file_stamp: Option<(u64, u64)>,
}

impl Module {
    pub const KERNEL: &str = "[kernel]";

    /// Its build id is the id of this boot.
    pub fn of_running_kernel() -> Self {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self { path: Self::KERNEL.into(), build_id: boot.trim_ascii().into(), file_stamp: None }
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The name of a function that no symbol covers, and that starts at `offset`.
    pub fn unnamed_frame(&self, offset: u64) -> String {
        format!("{}+{offset:#x}", self.file_name())
    }

    /// The offset in a name that [`Self::unnamed_frame`] made.
    pub fn unnamed_start(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(name.strip_prefix(self.file_name())?.strip_prefix("+0x")?, 16).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Id<Function>,
    pub line: Line,
    pub kind: FrameKind,
    /// Inlined into the frame before it. `kind` is then that of the enclosing code.
    pub inlined: bool,
    /// VM plumbing, such as a lambda form, that is shown only on request.
    pub hidden: bool,
    pub bytecode_index: Option<u32>,
}

impl Frame {
    pub fn new(function: Id<Function>, kind: FrameKind) -> Self {
        let line = Line::Unknown;
        Self { function, line, kind, inlined: false, hidden: false, bytecode_index: None }
    }
}

/// Both strings come from the profiled program: escape them wherever they are shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// `java.util.HashMap.get`, `parse_row` or `[truncated]`.
    pub name: String,
    /// A path from debug information, or a Java source file's bare name. Empty if unknown.
    pub file: String,
    /// A Java method's descriptor, such as `(I)V`. Otherwise empty.
    pub signature: String,
}

impl Function {
    pub fn has_jvm_source(&self) -> bool {
        [".java", ".kt", ".scala", ".groovy", ".clj"].iter().any(|end| self.file.ends_with(end))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Line {
    #[default]
    Unknown,
    /// A Java method that is implemented in native code.
    NativeMethod,
    Number(u32),
}

impl Line {
    /// AsyncGetCallTrace's convention, which recordings and pprof files share.
    const NATIVE_METHOD_CODE: i64 = -3;

    pub fn code(self) -> i64 {
        match self {
            Self::Unknown => 0,
            Self::NativeMethod => Self::NATIVE_METHOD_CODE,
            Self::Number(number) => number.into(),
        }
    }

    pub fn from_code(code: i64) -> Self {
        match u32::try_from(code) {
            Ok(number @ 1..) => Self::Number(number),
            _ if code == Self::NATIVE_METHOD_CODE => Self::NativeMethod,
            _ => Self::Unknown,
        }
    }
}

/// The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum FrameKind {
    /// From a format that does not say.
    Unknown = 0,
    /// Not code: a [`Marker`], or a thread's name.
    Marker = 1,
    Native = 2,
    /// A VM's own C++.
    Vm = 3,
    /// Code that a VM generated and that belongs to no method.
    Stub = 4,
    Interpreted = 5,
    C1 = 6,
    C2 = 7,
    /// A Java method whose tier is unknown, or a native method.
    Java = 8,
    Kernel = 9,
    Dart = 10,
    /// Not code: the class that a sample allocates, or whose lock it waits for.
    Class = 11,
}

impl FrameKind {
    /// Whether it is a Java method's, in any tier.
    pub fn is_java(self) -> bool {
        matches!(self, Self::Interpreted | Self::C1 | Self::C2 | Self::Java)
    }
}

/// The marker of time that belongs to a method, or to one of those that are inlined in it.
pub struct Doubt;

impl Doubt {
    const ENDING: &str = " or inlined]";

    /// It names the method, so that a table of functions does not lump all doubt into one row.
    pub fn about(method: &str) -> String {
        format!("[{method}{}", Self::ENDING)
    }

    pub fn is_named(name: &str) -> bool {
        name.starts_with('[') && name.ends_with(Self::ENDING)
    }
}

/// A frame that says why a stack is not whole, or that sets off an awaiter chain. The numbers are
/// those of AsyncGetCallTrace's error codes, negated, followed by our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Marker {
    NoJavaFrame = 0,
    NoClassLoad = 1,
    GcActive = 2,
    UnknownNotJava = 3,
    NotWalkableNotJava = 4,
    UnknownJava = 5,
    NotWalkableJava = 6,
    UnknownState = 7,
    ThreadExit = 8,
    Deopt = 9,
    Safepoint = 10,
    /// Stands for the middle of a stack that is too deep to keep.
    Truncated = 32,
    /// Stands at the outer end of a stack whose walk failed.
    Broken = 33,
    /// Stands for a frame whose code was gone before it could be named.
    Unloaded = 34,
    /// Stands for the whole stack of a sample that could not be kept.
    Lost = 35,
    /// Stands for the whole stack of a lock's holder that could not be found.
    UnknownHolder = 36,
    /// Stands between the event loop's frames and the outermost awaiting frame. No output has it.
    Awaiters = 64,
    /// Stands between the innermost awaiting frame and the running frames.
    AsyncGap = 65,
    /// Stands for the outer part of a chain that is too long, circular or unreadable.
    AwaitersCut = 66,
    /// Follows a chain that was read while the VM may have been moving it.
    AwaitersUncertain = 67,
    /// Stands for a lock's holder while it has none: the next one has yet to wake.
    BetweenHolders = 68,
}

impl Marker {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoJavaFrame => "[no_java_frame]",
            Self::NoClassLoad => "[no_class_load]",
            Self::GcActive => "[gc_active]",
            Self::UnknownNotJava => "[unknown_not_java]",
            Self::NotWalkableNotJava => "[not_walkable_not_java]",
            Self::UnknownJava => "[unknown_java]",
            Self::NotWalkableJava => "[not_walkable_java]",
            Self::UnknownState => "[unknown_state]",
            Self::ThreadExit => "[thread_exit]",
            Self::Deopt => "[deopt]",
            Self::Safepoint => "[safepoint]",
            Self::Truncated => "[truncated]",
            Self::Broken => "[broken]",
            Self::Unloaded => "[unloaded]",
            Self::Lost => "[lost]",
            Self::UnknownHolder => "[unknown holder]",
            Self::Awaiters => "[awaiters]",
            Self::AsyncGap => "[async gap]",
            Self::AwaitersCut => "[awaiters cut]",
            Self::AwaitersUncertain => "[awaiters uncertain]",
            Self::BetweenHolders => "[between holders]",
        }
    }

    /// These say nothing against the machine stack.
    pub fn is_of_awaiters(self) -> bool {
        matches!(
            self,
            Self::Awaiters | Self::AsyncGap | Self::AwaitersCut | Self::AwaitersUncertain
        )
    }
}
