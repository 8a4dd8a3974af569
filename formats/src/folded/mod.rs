//! Folded stacks: a line for each stack, with its frames joined by semicolons, and a count.

mod write;

pub use write::write_folded;
