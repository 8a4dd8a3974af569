//! Folded stacks: a line for each stack, with its frames joined by semicolons, and a count.

mod counts;
mod read;
mod write;

pub use read::read;
pub use write::write_folded;
