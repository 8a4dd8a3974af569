//! The [`Runtime`], which owns a process's state, and its thread, which turns raw samples into a
//! recording.
//!
//! Internal to stacktick: any release may change it.

mod children;
mod clock;
mod futexes;
mod labels;
mod native;
mod perf_map;
mod process;
mod recorder;
mod remote;
mod runtime;
mod shared;
mod stacks;
mod thread;
mod threads;

pub use children::{Note, ProgramName};
pub use clock::StartUp;
pub use process::report_escape;
pub use remote::{OwnRequest, RequestError};
pub use runtime::{Runtime, StartError, Started};
pub use shared::State;
pub use stacktick_profile::recording::Ending;
