//! What the command and the agent share: the options, the files of a run, and the messages by which
//! the command steers a running agent. It is the command's only link to the in-process half.
//!
//! Internal to stacktick: any release may change it.

mod events;
pub mod messages;
mod options;
pub mod relay;
pub mod rotation;
mod sizes;

pub use events::{EventKind, EventOptions};
pub use options::{OptionError, Options, Run, VARIABLE, WalkerChoice};
pub use sizes::Keep;
/// Both sides must judge alike whether a program can hold the agent, and what it has cost.
pub use stacktick_sys::{limits, proc, program, time};
