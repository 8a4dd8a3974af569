//! The functions that the host would have called without us.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stacktick_sys::symbols::{self, Scope};
use stacktick_sys::{errno, library};

use crate::state::AGENT;

/// Declares the real functions behind a module's hooks, and lists the hooks.
macro_rules! hooks {
    ($group:ident; $($name:ident: $signature:ty),* $(,)?) => {
        #[allow(non_snake_case, non_camel_case_types, dead_code)]
        mod real {
            #[allow(unused_imports)]
            use super::*;
            use crate::hooks::real::{ADDRESSES, Group, Real};

            enum Index { $($name),* }

            pub const ALL: &[Real] = &[$(Real {
                name: concat!(stringify!($name), "\0"),
                hook: || super::$name as *const () as usize,
                address: &ADDRESSES[Group::$group as usize][Index::$name as usize],
            }),*];

            $(pub fn $name() -> $signature {
                // SAFETY: the function has this signature, and so has `Real`'s stand-in for none.
                unsafe { stacktick_sys::symbols::as_function(ALL[Index::$name as usize].get()) }
            })*
        }
        pub use real::ALL;
    };
}

pub enum Group {
    Exec,
    Identity,
    Loader,
    Processes,
    Signals,
    Threads,
    Waits,
}

pub static ADDRESSES: [[AtomicUsize; 16]; Group::Waits as usize + 1] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

pub struct Real {
    /// With its terminator.
    pub name: &'static str,
    pub hook: fn() -> usize,
    pub address: &'static AtomicUsize,
}

impl Real {
    pub fn get(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            let address = self.find().unwrap_or(missing as *const () as usize);
            self.address.store(address, Relaxed);
        }
        self.address.load(Relaxed)
    }

    fn find(&self) -> Option<usize> {
        let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
        let library = library::get();
        // A hook that runs before the constructor can only have been preloaded.
        let is_preloaded = AGENT.preloaded_as.get().is_none_or(Option::is_some);
        if library.is_some_and(|library| !library.may_have(name)) {
            return None;
        }
        if let Some(version) = library.and_then(|library| library.misleading_version(name)) {
            return symbols::find_version(name, version);
        }
        symbols::find(if is_preloaded { Scope::Next } else { Scope::Default }, name)
    }
}

/// For a program that finds our hook, though its C library has no such function.
extern "C" fn missing() -> isize {
    errno::set(libc::ENOSYS);
    -1
}
