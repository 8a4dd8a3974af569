//! An alternate signal stack for each thread that has none, since its own may be nearly full.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use libc::{SS_DISABLE, stack_t};

use super::{Slot, undisturbed};
use crate::signals;
use crate::sys::{self, PAGE};

/// The host's `SA_ONSTACK` handlers run here too. Only the top page or two are ever touched.
/// The odd size tells our stacks from the host's.
const SIZE: usize = (256 << 10) - PAGE - 64;
/// A host's stack that is smaller may not hold even the kernel's frame, so ours stands in for it.
const SMALLEST_USABLE: usize = 6 << 10;
const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

static HAS_STOOD_IN: AtomicBool = AtomicBool::new(false);

/// How many have been made. Each stays for the next thread.
static COUNT: AtomicU64 = AtomicU64::new(0);
static ADD_MAPPINGS: AtomicBool = AtomicBool::new(false);

/// We take only a small part of what the host may map, in bytes and in mappings.
fn is_affordable() -> bool {
    const PART_OF_LIMIT: u64 = 64;
    const MOST_WITH_MAPPINGS: u64 = 2048;
    let count = COUNT.load(Relaxed);
    let limit = stacktick_sys::limits::address_space().unwrap_or(u64::MAX);
    count < limit / PART_OF_LIMIT / SIZE as u64
        && (count < MOST_WITH_MAPPINGS || !ADD_MAPPINGS.load(Relaxed))
}

fn allocate() -> Option<usize> {
    if !is_affordable() {
        return None;
    }
    let guard = sys::map((PAGE + SIZE).next_multiple_of(PAGE))?;
    COUNT.fetch_add(1, Relaxed);
    // From Linux 6.13. It adds no mapping, of which a process may have only so many.
    const MADV_GUARD_INSTALL: c_int = 102;
    // SAFETY: the page is ours, and unused.
    unsafe {
        if libc::madvise(guard as *mut c_void, PAGE, MADV_GUARD_INSTALL) != 0 {
            libc::mprotect(guard as *mut c_void, PAGE, libc::PROT_NONE);
            ADD_MAPPINGS.store(true, Relaxed);
        }
    }
    Some(guard + PAGE)
}

fn ours(start: usize) -> stack_t {
    stack_t { ss_sp: start as *mut c_void, ss_flags: 0, ss_size: SIZE }
}

/// Where a stack of ours keeps the host's that it stands in for, or zeros: just past its end.
fn replaced(start: usize) -> *mut stack_t {
    (start + SIZE) as *mut stack_t
}

/// Without memory the thread goes without, and its signals arrive on its own stack.
pub fn set_up(stack: &mut Option<usize>) {
    *stack = stack.or_else(allocate);
    let Some(start) = *stack else { return };
    let hosts = sys::swap_signal_stack(Some(&ours(start)));
    if hosts.ss_flags & SS_DISABLE == 0 {
        sys::swap_signal_stack(Some(&hosts));
    }
}

pub fn tear_down(stack: &mut Option<usize>) {
    let old = sys::swap_signal_stack(Some(&NONE));
    if old.ss_flags & libc::SS_ONSTACK != 0 {
        // The thread is ending inside a handler, so the stack cannot be given to another.
        *stack = None;
    } else if old.ss_size != SIZE && old.ss_flags & SS_DISABLE == 0 {
        sys::swap_signal_stack(Some(&old));
    } else if let Some(start) = stack.filter(|_| HAS_STOOD_IN.load(Relaxed)) {
        // SAFETY: the place lies in this thread's mapping, above the stack.
        unsafe { replaced(start).write(NONE) };
    }
}

/// Stands in for `sigaltstack`: the host sees no stack but its own. `swap` makes the real call.
pub fn swap_signal_stack_for_host(
    new: Option<stack_t>,
    swap: impl FnOnce(Option<&stack_t>) -> Result<stack_t, c_int>,
) -> Result<stack_t, c_int> {
    let is_removal = new.is_some_and(|new| new.ss_flags & SS_DISABLE != 0);
    let unusable = new.filter(|new| {
        new.ss_flags == 0 && (libc::MINSIGSTKSZ..SMALLEST_USABLE).contains(&new.ss_size)
    });
    let slot =
        Slot::current().filter(|_| (is_removal || unusable.is_some()) && crate::is_own_process());
    let own =
        slot.and_then(|slot| undisturbed(|threads| threads.entry(slot.index())?.signal_stack));
    if let Some(new) = new.filter(|_| !is_removal && own.is_none() && crate::is_own_process()) {
        signals::note_host_stack(new.ss_size);
    }
    let mut old = swap(own.map(ours).or(new).as_ref())?;
    if old.ss_size == SIZE {
        // SAFETY: a stack of this size is ours, and its mapping goes on past its end.
        let hosts = unsafe { replaced(old.ss_sp as usize).read() };
        old = if hosts.ss_size == 0 { NONE } else { stack_t { ss_flags: old.ss_flags, ..hosts } };
    }
    HAS_STOOD_IN.fetch_or(unusable.is_some(), Relaxed);
    if let Some(start) = own.filter(|_| HAS_STOOD_IN.load(Relaxed)) {
        // SAFETY: as above.
        unsafe { replaced(start).write(unusable.unwrap_or(NONE)) };
    }
    Ok(old)
}
