//! Events other than CPU time, and intervals below the kernel's tick.

#[path = "../common/mod.rs"]
mod common;
mod fine;
#[path = "../hosts/programs.rs"]
mod programs;
mod wall;
