//! What each CPU does in its own way: registers, system calls, and loads that survive a fault.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("stacktick runs on x86-64 Linux only");

mod x86_64;

pub use x86_64::*;
