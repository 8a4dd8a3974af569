//! What machine code tells of its frame, on any CPU. `arch` decodes the instructions.

mod control;
mod copies;
mod effect;
mod inference;
mod lookahead;
mod paths;
mod prologue;
#[cfg(test)]
#[cfg_attr(target_arch = "aarch64", path = "tests/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "tests/x86_64.rs")]
mod tests;

pub use control::Control;
pub use copies::{AtCall, Home, trace_variable};
pub(crate) use copies::{Move, Moves};
pub use effect::{Effect, Place, Transfer};
pub use inference::sp_at_call;
pub(crate) use inference::{Inference, infer};
pub use lookahead::{Branches, Lookahead, Stop};
pub(crate) use prologue::{frame_pointer_height, is_frameless, sets_frame_pointer};
