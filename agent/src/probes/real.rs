//! Finds the functions that the host's calls go to without us.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use stacktick_collector::native_probes::Gaps;
use stacktick_sys::symbols::{self, Scope};
use stacktick_unwind::modules;

use super::{Role, all};
use crate::hooks::real_dlsym;
use crate::imports::objects;

const WITH_SYMBOL: c_int = 1;

const OWN_LOCKS: &str = "a program or library stands in for some of glibc's lock functions, \
    and lock lacks the waits in those";
const OWN_ALLOCATOR: &str = "a program has its own malloc, whose direct calls cannot be seen: \
    alloc has only those of its libraries, and live may hold blocks that the program has freed";

static FOUND: OnceLock<Found> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Found {
    /// An address in each.
    pub libc: usize,
    pub allocator: usize,
    /// The loader is sure to bind a slot to the function that was found.
    pub is_certain: bool,
    pub gaps: Gaps,
}

fn look_up(scope: Scope, name: &CStr) -> usize {
    symbols::find_with(real_dlsym(), scope, name).unwrap_or(0)
}

fn describe(address: usize, what: c_int) -> *mut c_void {
    type Describe =
        unsafe extern "C" fn(usize, *mut libc::Dl_info, *mut *mut c_void, c_int) -> c_int;
    let mut result = ptr::null_mut();
    if let Some(function) = symbols::find(c"dladdr1") {
        // SAFETY: the function has this type, all zeros is a valid `Dl_info`, and both results are
        // writable.
        unsafe {
            mem::transmute::<usize, Describe>(function)(
                address,
                &mut mem::zeroed(),
                &mut result,
                what,
            )
        };
    }
    result
}

fn link_map(address: usize) -> Option<usize> {
    modules::locate(address).map(|place| place.1)
}

/// How many objects the loader's list has ahead of the one that holds `address`.
fn rank(address: usize) -> usize {
    link_map(address).map_or(0, |map| objects::ahead_of(map).count())
}

/// An executable at a fixed address that takes a function's address gives its own stub that name.
fn is_stub(address: usize) -> bool {
    // SAFETY: the result is null or a symbol.
    let symbol = unsafe { describe(address, WITH_SYMBOL).cast::<libc::Elf64_Sym>().as_ref() };
    symbol.is_some_and(|symbol| symbol.st_shndx == 0)
}

/// For the constructor. A lookup takes the loader's lock, so the collector must never make one: a
/// library's constructor may hold that lock while it waits for the collector.
pub fn find_real_functions() {
    FOUND.get_or_init(find);
}

pub fn found() -> Option<Found> {
    FOUND.get().copied()
}

fn has_sized_frees() -> bool {
    let Some(function) = symbols::find(c"gnu_get_libc_version") else { return false };
    // SAFETY: the function has this type, and gives a C string that lasts.
    let version = unsafe {
        CStr::from_ptr(mem::transmute::<usize, extern "C" fn() -> *const c_char>(function)())
    };
    let version = version.to_string_lossy();
    version.split('.').map(|part| part.parse().unwrap_or(0)).ge([2, 43])
}

fn find() -> Found {
    // Only the executable and the kernel's own object may come before us.
    let is_first_library = rank(find as *const () as usize) <= 2;
    let mut is_certain = true;
    let mut definition = |name: &CStr| match look_up(Scope::Default, name) {
        address if address != 0 && rank(address) == 0 && is_stub(address) => {
            is_certain &= is_first_library;
            look_up(Scope::Next, name)
        }
        address => address,
    };
    let (libc, allocator) = (definition(c"gnu_get_libc_version"), definition(c"malloc"));
    let together = |a, b| link_map(a) == link_map(b);
    let is_replaced = !together(libc, allocator);
    let mut gaps =
        Gaps { allocations: (rank(allocator) == 0).then_some(OWN_ALLOCATOR), locks: None };
    for probe in all() {
        let name = CStr::from_bytes_with_nul(probe.name.as_bytes()).unwrap_or_default();
        let real = match probe.role {
            // A lookup that fails calls the host's `malloc`.
            Role::New | Role::Delete if !is_replaced => None,
            _ if probe.name().ends_with("_sized") && !is_replaced && !has_sized_frees() => None,
            Role::New | Role::Delete => {
                Some(definition(name)).filter(|&it| together(it, allocator))
            }
            // A probe calls one function in place of the other, which a stand-in would notice.
            Role::Lock => {
                let (real, attempt) = (definition(name), definition(super::locks::attempt(probe)));
                let is_glibcs = together(real, libc) && together(attempt, libc);
                gaps.locks = gaps.locks.or((!is_glibcs).then_some(OWN_LOCKS));
                is_glibcs.then_some(real)
            }
            _ => Some(definition(name)),
        };
        probe.real.store(real.unwrap_or(0), Relaxed);
    }
    Found { libc, allocator, is_certain, gaps }
}
