//! The thread that turns a process's raw samples into a recording, and the calls that steer it.
//!
//! Internal to stacktick: any release may change it.

mod clock;
mod control;
mod events;
mod labels;
mod native;
mod options;
mod perf_map;
mod process;
mod recorder;
mod remote;
mod rotation;
mod scheduler;
mod stacks;
mod tasks;
mod thread;
mod threads;

pub use control::{StartError, failure, flush, flush_at_exit, hold_library, options};
pub use control::{restart_after_fork, start, stop, without_collector};
pub use events::*;
pub use options::{OptionError, Options, VARIABLE};
pub use remote::protocol;
pub use rotation::{Keep, begin_run};
pub use stacktick_vm_shim::java::WalkerChoice;
pub use thread::{halt_if_collector, has_other_capabilities, has_thread};
