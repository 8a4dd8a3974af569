//! Sharing signals with the host, which must get its own and only those.
//!
//! We chain four signals: the two faults, the sampling signal and a spare. The host's actions for
//! them are shown to it on request, and carried out by our handlers.

mod actions;
mod chaining;
mod masks;

pub(crate) use actions::{chain_again, follow_timers, install, usable_despite};
pub use actions::{host_handles_faults, is_chained, leave_faults, notice_profiling_timer};
pub use actions::{regain_faults, sees_faults_first, with_faults_open};
pub use actions::{swap_for_host, swap_unchained_for_host};
pub use masks::{around_exec, change_mask_for_host, swap_signal_stack_for_host};
