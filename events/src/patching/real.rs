//! Finds the functions that the host's calls go to without us.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

use stacktick_sys::library;
use stacktick_sys::loader::{self, LinkMap};
use stacktick_sys::symbols::{self, Scope};

use crate::probe::{Probe, Role};
use crate::{alloc, lock, memory};

const OWN_LOCKS: &str = "a program or library stands in for some of the C library's lock functions, \
    and lock lacks the waits in those";
const OWN_ALLOCATOR: &str = "a program has its own malloc, whose direct calls cannot be seen: \
    alloc has only those of its libraries, and live may hold blocks that the program has freed";

/// What each kind of probe misses, as a warning.
#[derive(Clone, Copy)]
pub struct Gaps {
    pub allocations: Option<&'static str>,
    pub locks: Option<&'static str>,
}

impl Gaps {
    pub const NO_PROBES: Self = Self {
        allocations: Some("alloc needs a JVM, or the agent in LD_PRELOAD"),
        locks: Some("lock needs a JVM, or the agent in LD_PRELOAD"),
    };
}

#[derive(Clone, Copy)]
pub struct Found {
    /// An address in each.
    pub libc: usize,
    pub allocator: usize,
    /// The loader is sure to bind a slot to the function that was found.
    pub is_certain: bool,
    pub gaps: Gaps,
}

pub fn all() -> impl Iterator<Item = &'static Probe> {
    alloc::native::ALL.iter().chain(memory::all_probes()).chain(lock::native::ALL)
}

fn link_map(address: usize) -> Option<LinkMap> {
    loader::find(address).map(|object| object.link_map)
}

/// How many objects the loader's list has ahead of the one that holds `address`.
fn rank(address: usize) -> Option<usize> {
    link_map(address).and_then(|own| loader::link_maps().position(|map| map == own))
}

/// An executable at a fixed address that takes a function's address gives its own stub that name.
fn is_stub(address: usize, name: &CStr) -> bool {
    let executable = loader::executable().filter(|it| it.range().contains(&address));
    let dynamic = executable.and_then(|executable| executable.image()?.dynamic());
    dynamic.is_some_and(|dynamic| dynamic.exported(name.to_bytes()).is_none())
}

pub fn find() -> Found {
    // Only the executable and the kernel's own object may come before us.
    let is_first_library = rank(find as *const () as usize) <= Some(2);
    let mut is_certain = true;
    let mut definition = |name: &CStr| match symbols::find(Scope::Default, name) {
        Some(address) if is_stub(address, name) => {
            is_certain &= is_first_library;
            symbols::find(Scope::Next, name)
        }
        address => address,
    };
    let library = library::initialize();
    let [libc, threads] = library.addresses();
    let allocator = definition(c"malloc").unwrap_or(libc);
    let together = |a, b| link_map(a) == link_map(b);
    let is_replaced = !together(libc, allocator);
    let is_own = |function| together(function, libc) || together(function, threads);
    let mut gaps =
        Gaps { allocations: (rank(allocator) == Some(0)).then_some(OWN_ALLOCATOR), locks: None };
    for probe in all() {
        let name = probe.c_name();
        let real = match probe.role {
            // A lookup that fails calls the host's `malloc`.
            Role::New | Role::Delete if !is_replaced => None,
            _ if !is_replaced && !library.may_have(name) => None,
            Role::New | Role::Delete => definition(name).filter(|&it| together(it, allocator)),
            // A probe calls one function in place of the other, which a stand-in would notice.
            Role::Lock => definition(name).filter(|&real| {
                let are_own =
                    is_own(real) && definition(lock::native::attempt(probe)).is_some_and(is_own);
                gaps.locks = gaps.locks.or((!are_own).then_some(OWN_LOCKS));
                are_own
            }),
            _ => definition(name),
        };
        probe.real.store(real.unwrap_or(0), Relaxed);
    }
    Found { libc, allocator, is_certain, gaps }
}
