//! What `/proc` says of processes and threads.

mod areas;
mod files;
mod pages;
mod process;
mod room;
mod task;

pub use areas::{Area, Backing, areas};
pub use files::{each_name_in, numbers_in, own};
pub use pages::resident_pages;
pub use process::{Mapping, Stat, anonymous_memory, command_line, executable, mapping_at};
pub use room::{MemoryLimit, available_memory};
pub use task::{Scheduling, Task, Tasks, scheduling, sleep, thread_name};
