//! Timers, threads, signal chaining, the handler and its rings. It knows no VM: see [`Walker`].
//!
//! The `handler` module is what runs when a timer fires. The crate has neither `std` nor `alloc`,
//! so nothing here can allocate or use `thread_local!`.
//!
//! Internal to stacktick: any release may change it.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::panic, clippy::unreachable))]

pub mod blocked;
mod choice;
pub mod doorbell;
pub mod dump;
pub mod errand;
mod handler;
mod process;
pub mod signals;
mod slot;
pub mod spans;
pub mod threads;

use core::ffi::c_int;

pub use handler::here::{capture_here, sample_here, submit, submit_here, submit_parked, walk_from};
pub use handler::labels::virtual_threads as virtual_labels;
pub use handler::labels::{LABEL_BYTES, LabelList, pop_label, push_label};
pub use handler::lanes::{Header, Record, drain, has_records};
pub use handler::losses::{Loss, take_losses};
pub use handler::perf_clock::PerfClock;
pub use handler::sample::Event;
pub use handler::stack::{MAX_FRAMES, Marker, RawFrame, STACK_SLOTS, Stack};
pub use handler::walk::{Walker, set_walker, walk_native};
pub use process::{is_installed, is_own_process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NoLoader,
    NoMemory,
    NoThreadKey,
    Signal(c_int),
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        match self {
            Self::NoLoader => write!(f, "the program is statically linked"),
            Self::NoMemory => write!(f, "there is no memory for the sample buffers"),
            Self::NoThreadKey => write!(f, "the program has used up its thread-specific keys"),
            Self::Signal(signal) => write!(f, "signal {signal} cannot be handled; choose another"),
        }
    }
}

impl core::error::Error for Error {}

/// Prepares the process, once, and takes in the calling thread. No timer runs until
/// [`threads::set_interval`].
pub fn install(signal: c_int) -> Result<(), Error> {
    if !stacktick_unwind::modules::initialize() {
        return Err(Error::NoLoader);
    }
    handler::lanes::allocate().ok_or(Error::NoMemory)?;
    threads::initialize().ok_or(Error::NoThreadKey)?;
    signals::install(signal).map_err(Error::Signal)?;
    process::claim();
    threads::enter_with_own_mask();
    Ok(())
}

/// The collector's part, after each drain.
pub fn tend() -> threads::Census {
    let census = threads::tend();
    signals::follow_timers();
    census
}

/// Forgets the samples and the losses that came after the last recording.
///
/// # Safety
/// As for [`drain`].
pub unsafe fn discard_leftovers() {
    // SAFETY: the caller's promise.
    unsafe { drain(|_| ()) };
    take_losses().for_each(drop);
}

/// Starts afresh in the child of a `fork`, with no timer, no sample and no collector.
///
/// # Safety
/// The calling thread must be the only one that has used the sampler since the `fork`.
pub unsafe fn restart_after_fork() {
    process::claim();
    doorbell::close();
    errand::clear();
    spans::set_open(false);
    take_losses().for_each(drop);
    // SAFETY: the caller's promise.
    unsafe {
        handler::lanes::clear();
        handler::mailbox::clear(|_| true);
        handler::perf_clock::clear();
        choice::CHOICE.lock.reset(());
        threads::keep_only_current();
    }
    // The host's fork handlers have run before us, and may have replaced our actions.
    signals::chain_again();
}
