//! Probes in the C library's allocator and locks. The agent exports none of them, so that a run
//! without their events pays nothing: they are written into import tables while they are wanted.
//!
//! A probe has the contract of the function that it stands in for.

/// Declares a module's probes. `real()` in a body is the function that the host meant to call.
macro_rules! probes {
    ($($role:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
        = |$real:ident| $body:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;
            pub static PROBE: crate::probes::Probe = crate::probes::Probe {
                name: concat!(stringify!($name), "\0"),
                role: crate::probes::Role::$role,
                hook: || probe as *const () as usize,
                real: std::sync::atomic::AtomicUsize::new(0),
            };

            unsafe extern "C-unwind" fn probe($($argument: $type),*) $(-> $result)? {
                type Real = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
                // SAFETY: the real function is found before its probe is put anywhere, and these
                // are the host's own arguments.
                let $real = || unsafe { std::mem::transmute::<usize, Real>(PROBE.real())($($argument),*) };
                $body
            }
        })*

        pub static ALL: &[&crate::probes::Probe] = &[$(&$name::PROBE),*];
    };
}

mod heap;
mod locks;
mod patches;
mod real;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use patches::{note_deep_binding, patch_new_objects};
pub use patches::{put_in_place, restart_after_fork};
pub use real::find_real_functions;
use stacktick_collector::native_probes::Wanted;
use stacktick_sampler::{Stack, walk_from};
use stacktick_unwind::Cursor;
use stacktick_vm_shim::probes::Subject;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Allocate,
    Free,
    /// C++'s operators, which need a probe only where the allocator has its own.
    New,
    Delete,
    Lock,
}

pub struct Probe {
    /// With its terminator.
    name: &'static str,
    role: Role,
    hook: fn() -> usize,
    /// 0 if the process has no such function, or it needs no probe.
    real: AtomicUsize,
}

fn all() -> impl Iterator<Item = &'static Probe> {
    heap::ALL.iter().chain(locks::ALL).copied()
}

impl Probe {
    fn name(&self) -> &'static str {
        self.name.trim_end_matches('\0')
    }

    #[inline(always)]
    fn real(&self) -> usize {
        self.real.load(Relaxed)
    }

    fn is_in(&self, wanted: Wanted) -> bool {
        match self.role {
            Role::Allocate | Role::New => wanted.allocations,
            Role::Free | Role::Delete => wanted.frees,
            Role::Lock => wanted.locks,
        }
    }

    /// How to push the calling thread's frames. The caller's frame must outlive it.
    #[inline(always)]
    fn walk(&self) -> impl FnOnce(&mut Stack) {
        let name = match self.role {
            Role::New if self.name.starts_with("_Zna") => "operator new[]",
            Role::New => "operator new",
            _ => self.name(),
        };
        let here = Cursor::here();
        move |stack| {
            Subject::Plain(name).push(stack);
            walk_from(here, stack);
        }
    }
}

/// Not in a child that we do not follow, and not while a guarded read would be fatal.
fn may_walk() -> bool {
    stacktick_sampler::is_own_process()
        && !stacktick_collector::is_out_of_memory()
        && stacktick_sampler::signals::is_in_front_of_faults()
}
