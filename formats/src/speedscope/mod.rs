//! speedscope's JSON.

mod read;
mod write;

pub use read::read;
pub use write::write_speedscope;

/// How the field `exporter` starts in our own files.
const EXPORTER: &str = "stacktick@";
