//! What the unwinder knows of each CPU's instructions.

mod x86_64;

pub use x86_64::*;
