//! pprof: a gzipped protobuf message.

mod columns;
mod fields;
mod read;
mod wire;
mod write;

pub use fields::recognizes;
pub use read::read;
pub use write::{write_pprof, write_pprof_with_period_type};

/// The keys of the labels that tell where and how a sample was taken.
mod key {
    pub const THREAD: &str = "thread";
    pub const TID: &str = "tid";
    pub const PROCESS: &str = "process";
    pub const PID: &str = "pid";
    pub const STATE: &str = "thread_state";
    /// What one of the samples in a row measures, on average, or -1 if that is unknown. Unlike a
    /// count, this stays true when pprof merges rows.
    pub const SAMPLE_SIZE: &str = "sample_size";
}

const SLEEPING: &str = "sleeping";
const RUNNING: &str = "running";
/// Starts a comment that holds one of the profile's warnings.
const WARNING: &str = "warning: ";

fn damaged(problem: impl ToString) -> crate::Error {
    crate::Error::damaged("pprof", problem)
}
