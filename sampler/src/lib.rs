//! Timers, threads, the signal handler and its rings. It knows no VM: see [`Walker`].
//!
//! The `handler` module is what runs when a timer fires. The crate has neither `std` nor `alloc`,
//! so nothing here can allocate or use `thread_local!`.
//!
//! Internal to stacktick: any release may change it.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]
#![cfg_attr(not(test), deny(clippy::panic, clippy::unreachable))]

pub mod doorbell;
pub mod dump;
mod handler;
pub mod signals;
mod sys;
pub mod threads;

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use handler::fine::FineClock;
pub use handler::here::{capture_here, sample_here, submit, walk_from};
pub use handler::labels::{LABEL_BYTES, LabelList, pop_label, push_label};
pub use handler::lanes::{Header, Record, drain, has_records};
pub use handler::losses::{Loss, forget_losses, take_losses};
pub use handler::resting::{Rest, Unsampled, ask_resting, sample_native_part, sample_resting};
pub use handler::sample::Event;
pub use handler::stack::{MAX_FRAMES, Marker, RawFrame, Stack};
pub use handler::walk::{Walker, set_walker, walk_native};
pub use sys::{random_below, tick};

static OWNER: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    OldLibc,
    NoMemory,
    NoThreadKey,
    Signal(c_int),
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        match self {
            Self::OldLibc => write!(f, "the program's C library is older than glibc 2.35"),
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
    stacktick_unwind::modules::initialize().then_some(()).ok_or(Error::OldLibc)?;
    handler::lanes::allocate().ok_or(Error::NoMemory)?;
    threads::initialize().ok_or(Error::NoThreadKey)?;
    signals::install(signal)?;
    OWNER.store(sys::process_id(), Relaxed);
    threads::enter(signals::open_inherited_mask());
    Ok(())
}

pub fn is_installed() -> bool {
    OWNER.load(Relaxed) != 0
}

/// False before [`install`], and in a child of `vfork` or `clone` that shares or has copied our
/// memory without our knowledge. It costs a system call.
pub fn is_own_process() -> bool {
    is_installed() && OWNER.load(Relaxed) == sys::process_id()
}

/// Starts afresh in the child of a `fork`, with one thread and no timer.
pub fn restart_after_fork() {
    OWNER.store(sys::process_id(), Relaxed);
    handler::lanes::clear();
    forget_losses();
    handler::fine::forget_after_fork();
    doorbell::close();
    signals::restart_after_fork();
    threads::restart_after_fork();
}
