//! What `/proc` says of processes and threads.

mod files;
mod process;
mod task;

pub use files::{each_name_in, numbers_in, own};
pub use process::{Mapping, Stat, anonymous_memory, command_line, executable, mapping_at};
pub use task::{Scheduling, Task, Tasks, scheduling, sleep, thread_name};
