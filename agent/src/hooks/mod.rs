//! The C library functions that we stand in for. agent/README.md says why each is needed.
//!
//! A hook has the contract of the function whose name it bears: that is what makes it sound to
//! pass its arguments on, and to follow those that are pointers.

#[macro_use]
mod real;

mod exec;
mod identity;
mod jvm;
mod loader;
mod processes;
mod signals;
mod threads;
mod waits;

use std::sync::atomic::Ordering::Relaxed;

use stacktick_sys::symbols::{self, Scope};

use self::real::Real;
use crate::state::AGENT;

fn all() -> impl Iterator<Item = &'static Real> {
    let groups = [
        exec::ALL,
        identity::ALL,
        loader::ALL,
        processes::ALL,
        signals::ALL,
        threads::ALL,
        waits::ALL,
    ];
    groups.into_iter().flatten()
}

/// Looking a function up is not safe in a signal handler, and many of these are called there.
pub fn find_real_functions(is_preloaded: bool) {
    let has_libjsig = || symbols::find(Scope::Default, c"JVM_begin_signal_setting").is_some();
    AGENT.is_ahead_of_libjsig.store(!is_preloaded && has_libjsig(), Relaxed);
    all().for_each(|real| _ = real.get());
}

pub fn named(name: &[u8]) -> Option<usize> {
    all().find(|real| real.name.as_bytes().strip_suffix(b"\0") == Some(name)).map(|it| (it.hook)())
}
