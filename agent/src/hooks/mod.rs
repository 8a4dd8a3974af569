//! The C library functions that we stand in for. docs/safety.md says why each is needed.
//!
//! A hook has the contract of the function whose name it bears: that is what makes it sound to
//! pass its arguments on, and to follow those that are pointers.

/// Declares the real functions behind a module's hooks, and lists the hooks.
macro_rules! hooks {
    ($($name:ident: $signature:ty),* $(,)?) => {
        #[allow(non_snake_case, non_upper_case_globals, dead_code)]
        mod real {
            #[allow(unused_imports)]
            use super::*;
            pub mod address {
                $(pub static $name: crate::hooks::Real =
                    crate::hooks::Real::new(concat!(stringify!($name), "\0"));)*
            }
            $(pub fn $name() -> $signature {
                // SAFETY: the function has this signature, and so has `Real`'s stand-in for none.
                unsafe { std::mem::transmute::<usize, $signature>(address::$name.get()) }
            })*
        }

        pub fn list() -> impl Iterator<Item = (&'static crate::hooks::Real, usize)> {
            [$((&real::address::$name, $name as *const () as usize)),*].into_iter()
        }
    };
}

mod exec;
mod identity;
mod loader;
mod processes;
mod signals;
mod threads;
mod waits;

use std::ffi::{CStr, c_int};
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use stacktick_sys::symbols::{self, Dlsym, Scope};

/// Hooks that run before the constructor can only have been preloaded.
static IS_PRELOADED: AtomicBool = AtomicBool::new(true);
static IS_AHEAD_OF_LIBJSIG: AtomicBool = AtomicBool::new(false);

fn is_ahead_of_libjsig() -> bool {
    IS_AHEAD_OF_LIBJSIG.load(Relaxed)
}

pub struct Real {
    /// With its terminator.
    name: &'static str,
    address: AtomicUsize,
}

impl Real {
    const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    fn get(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            // Either way, this finds what the host would have called without us.
            let scope = if IS_PRELOADED.load(Relaxed) { Scope::Next } else { Scope::Default };
            let name = CStr::from_bytes_with_nul(self.name.as_bytes()).unwrap_or_default();
            let address = symbols::find_with(real_dlsym(), scope, name);
            self.address.store(address.unwrap_or(missing as *const () as usize), Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// For a program that finds our hook, though its C library has no such function.
extern "C" fn missing() -> isize {
    set_errno(libc::ENOSYS);
    -1
}

pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        let libcs = symbols::libc_dlsym().expect("the C library exports dlsym");
        // Another preloaded library may hook it too.
        let next = symbols::find_with(libcs, Scope::Next, c"dlsym");
        ADDRESS.store(next.unwrap_or(libcs as usize), Relaxed);
    }
    // SAFETY: either is a `dlsym`.
    unsafe { mem::transmute::<usize, Dlsym>(ADDRESS.load(Relaxed)) }
}

fn all() -> impl Iterator<Item = (&'static Real, usize)> {
    exec::list()
        .chain(identity::list())
        .chain(loader::list())
        .chain(processes::list())
        .chain(signals::list())
        .chain(threads::list())
        .chain(waits::list())
}

/// Looking a function up is not safe in a signal handler, and many of these are called there.
pub fn find_real_functions(is_preloaded: bool) {
    IS_PRELOADED.store(is_preloaded, Relaxed);
    let has_libjsig = || symbols::find(c"JVM_begin_signal_setting").is_some();
    IS_AHEAD_OF_LIBJSIG.store(!is_preloaded && has_libjsig(), Relaxed);
    all().for_each(|(real, _)| _ = real.get());
    threads::find_mask_getter();
}

pub fn named(name: &[u8]) -> Option<usize> {
    all()
        .find(|(real, _)| real.name.as_bytes().strip_suffix(b"\0") == Some(name))
        .map(|(_, hook)| hook)
}

pub fn errno() -> c_int {
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = value }
}
