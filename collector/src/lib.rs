//! The thread that turns a process's raw samples into a recording, and the calls that steer it.

mod clock;
mod control;
mod native;
mod options;
mod process;
mod recorder;
mod stacks;
mod thread;
mod threads;

pub use control::{StartError, failure, flush, hold_library, options};
pub use control::{restart_after_fork, start, without_collector};
pub use options::{OptionError, Options, VARIABLE};
pub use thread::halt_if_collector;
