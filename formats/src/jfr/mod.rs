//! Java Flight Recorder files, as the JDK and async-profiler write them.
//!
//! A file is a series of chunks. Each holds events, of which two kinds are special: metadata
//! describes the fields of every type, and checkpoints hold the constants that events refer to.

mod class_name;
mod header;
mod read;
mod write;

pub use header::MAGIC;
pub use read::read;
pub use write::write_jfr;

const METADATA_EVENT: u64 = 0;
const CHECKPOINT_EVENT: u64 = 1;

/// The byte that starts a string.
mod encoding {
    pub const NULL: u8 = 0;
    pub const EMPTY: u8 = 1;
    pub const CONSTANT: u8 = 2;
    pub const UTF8: u8 = 3;
    pub const UTF16: u8 = 4;
    pub const LATIN1: u8 = 5;
}

/// The first four are the JDK's, and the rest async-profiler's.
mod frame_type {
    pub const INTERPRETED: &str = "Interpreted";
    pub const COMPILED: &str = "JIT compiled";
    pub const INLINED: &str = "Inlined";
    pub const NATIVE: &str = "Native";
    pub const CPP: &str = "C++";
    pub const KERNEL: &str = "Kernel";
    pub const C1: &str = "C1 compiled";
}

/// async-profiler makes a native function a method of its library, with this descriptor.
const NATIVE_DESCRIPTOR: &str = "()L;";
/// `ACC_NATIVE` among a method's modifiers.
const NATIVE_MODIFIER: u64 = 0x100;
/// The label that holds the class of an allocated object or of a lock.
const CLASS_LABEL: &str = "class";

fn damaged(problem: impl ToString) -> crate::Error {
    crate::Error::damaged("JFR", problem)
}
