//! The thread that turns a process's raw samples into a recording, and the calls that steer it.
//!
//! Internal to stacktick: any release may change it.

pub mod children;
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

pub use clock::StartUp;
pub use control::{StartError, Started, failure, flush, flush_at_exit, hold_library, options};
pub use control::{restart_after_fork, start, stop, without_collector};
pub use events::*;
pub use options::{OptionError, Options, Run, VARIABLE};
pub use remote::protocol;
pub use rotation::{Begun, Keep, begin_run, follow_links, numbered};
pub use stacktick_vm_shim::java::WalkerChoice;
pub use thread::{
    has_other_capabilities, has_thread, is_out_of_memory, on_failed_allocation, report_escape,
};
