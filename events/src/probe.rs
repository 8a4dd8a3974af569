//! Probes in the C library's allocator and locks. The agent exports none of them, so that a run
//! without their events pays nothing: they are written into GOTs while they are wanted.
//!
//! A probe has the contract of the function that it stands in for.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use stacktick_protocol::EventOptions;
use stacktick_sampler::{Stack, walk_from};
use stacktick_unwind::Cursor;

use crate::Subject;

/// Declares a module's probes. `real()` in a body is the function that the host meant to call.
macro_rules! probes {
    ($($role:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
        = |$real:ident| $body:expr;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($name,)* Count }
        static REAL: [std::sync::atomic::AtomicUsize; Index::Count as usize] =
            [const { std::sync::atomic::AtomicUsize::new(0) }; _];

        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;
            pub const PROBE: Probe = Probe {
                name: concat!(stringify!($name), "\0"),
                role: crate::probe::Role::$role,
                hook: || probe as *const () as usize,
                real: &REAL[Index::$name as usize],
            };

            unsafe extern "C-unwind" fn probe($($argument: $type),*) $(-> $result)? {
                type Real = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
                // SAFETY: the real function is found before its probe is put anywhere, and these
                // are the host's own arguments.
                let $real = || unsafe { stacktick_sys::symbols::as_function::<Real>(PROBE.real())($($argument),*) };
                $body
            }
        })*

        pub const ALL: &[Probe] = &[$($name::PROBE),*];
    };
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub allocations: bool,
    pub frees: bool,
    pub mappings: bool,
    pub locks: bool,
}

/// They take effect with the next pass over the GOTs.
struct Wishes {
    /// The mean number of bytes between samples, or 0 for none.
    interval: AtomicU64,
    frees: AtomicBool,
    /// It stands for the event `nativemem`, which a VM does not take over.
    mappings: AtomicBool,
    locks: AtomicBool,
    is_left_to_vm: AtomicBool,
}

static WISHES: Wishes = Wishes {
    interval: AtomicU64::new(0),
    frees: AtomicBool::new(false),
    mappings: AtomicBool::new(false),
    locks: AtomicBool::new(false),
    is_left_to_vm: AtomicBool::new(false),
};

#[inline]
pub fn allocation_interval() -> u64 {
    WISHES.interval.load(Relaxed)
}

pub fn wanted() -> Wanted {
    let [frees, mappings, locks] =
        [&WISHES.frees, &WISHES.mappings, &WISHES.locks].map(|flag| flag.load(Relaxed));
    let wanted = Wanted { allocations: allocation_interval() != 0, frees, mappings, locks };
    match is_left_to_vm() {
        false => wanted,
        true if mappings && stacktick_sampler::signals::sees_faults_first() => {
            Wanted { locks: false, ..wanted }
        }
        true => Wanted::default(),
    }
}

/// `None` takes the wish back.
pub fn want_allocations(options: Option<&EventOptions>) {
    WISHES.interval.store(options.map_or(0, EventOptions::alloc_interval), Relaxed);
    WISHES.frees.store(options.is_some_and(|it| it.is_live), Relaxed);
    WISHES.mappings.store(options.is_some_and(EventOptions::has_nativemem), Relaxed);
}

#[inline]
pub fn wants_frees() -> bool {
    WISHES.frees.load(Relaxed)
}

pub fn wants_mappings() -> bool {
    WISHES.mappings.load(Relaxed)
}

pub fn want_locks(is_wanted: bool) {
    WISHES.locks.store(is_wanted, Relaxed);
}

pub fn leave_to_vm() {
    WISHES.is_left_to_vm.store(true, Relaxed);
}

pub fn is_left_to_vm() -> bool {
    WISHES.is_left_to_vm.load(Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Allocate,
    Free,
    /// C++'s operators, which need a probe only where the allocator has its own.
    New,
    Delete,
    Map,
    /// For a library whose blocks are sampled, so that its mappings must not count as well.
    AllocatorsMap,
    Lock,
}

pub struct Probe {
    /// With its terminator.
    pub name: &'static str,
    pub role: Role,
    pub hook: fn() -> usize,
    /// 0 if the process has no such function, or it needs no probe.
    pub real: &'static AtomicUsize,
}

impl Probe {
    pub fn name(&self) -> &'static str {
        self.name.trim_end_matches('\0')
    }

    pub fn c_name(&self) -> &'static CStr {
        CStr::from_bytes_with_nul(self.name.as_bytes()).unwrap_or_default()
    }

    #[inline(always)]
    pub fn real(&self) -> usize {
        self.real.load(Relaxed)
    }

    pub fn is_of_heap(&self) -> bool {
        matches!(self.role, Role::Allocate | Role::New | Role::Free | Role::Delete)
    }

    pub fn is_in(&self, wanted: Wanted) -> bool {
        match self.role {
            Role::Allocate | Role::New => wanted.allocations,
            Role::Free | Role::Delete => wanted.frees,
            Role::Map | Role::AllocatorsMap => wanted.mappings,
            Role::Lock => wanted.locks,
        }
    }

    /// How to push the calling thread's frames. The caller's frame must outlive it.
    #[inline(always)]
    pub fn walk(&self) -> impl FnOnce(&mut Stack) {
        let name = match self.role {
            Role::New if self.name.starts_with("_Zna") => "operator new[]",
            Role::New => "operator new",
            _ => self.name(),
        };
        walk_under(name)
    }
}

/// As [`Probe::walk`], for a call of the function with this name.
#[inline(always)]
pub fn walk_under(name: &'static str) -> impl FnOnce(&mut Stack) {
    let here = Cursor::here();
    move |stack| {
        Subject::Plain(name.as_bytes()).push(stack);
        walk_from(here, stack);
    }
}

/// Not in a child that we do not follow, and not while a guarded read would be fatal.
pub fn may_walk() -> bool {
    stacktick_sampler::is_own_process()
        && !stacktick_sys::limits::has_run_out()
        && stacktick_sampler::signals::sees_faults_first()
}
