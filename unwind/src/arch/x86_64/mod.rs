mod control;
mod copies;
mod decode;
pub(crate) mod go;
mod inference;
mod lookahead;
mod paths;
mod prologue;

pub use control::{Control, Skid, callee, is_signal_return, receiver_of_result};
pub use copies::{AtCall, Home, trace_variable};
pub use decode::{call_target, decoder_address, follows_call};
pub use inference::sp_at_call;
pub(crate) use inference::{Inference, infer};
pub use lookahead::{Branches, Lookahead, Stop};
pub(crate) use prologue::frame_pointer_height;
pub use stacktick_sys::arch::*;
