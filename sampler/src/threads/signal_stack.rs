//! An alternate signal stack for each thread that has none, since its own may be nearly full.

use core::ffi::{c_int, c_void};
use core::ptr;

use libc::{SS_DISABLE, stack_t};

use super::{Slot, registry};
use crate::signals;
use crate::sys::{self, PAGE};

/// The host's `SA_ONSTACK` handlers run here too. Only the top page or two are ever touched.
/// The odd size tells our stacks from the host's.
const SIZE: usize = (256 << 10) - PAGE - 64;
const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

fn allocate() -> Option<usize> {
    let guard = sys::map((PAGE + SIZE).next_multiple_of(PAGE))?;
    // SAFETY: the page is ours, and unused.
    unsafe { libc::mprotect(guard as *mut c_void, PAGE, libc::PROT_NONE) };
    Some(guard + PAGE)
}

fn ours(start: usize) -> stack_t {
    stack_t { ss_sp: start as *mut c_void, ss_flags: 0, ss_size: SIZE }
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
    }
}

/// Stands in for `sigaltstack`: the host sees no stack but its own. `swap` makes the real call.
pub fn swap_signal_stack_for_host(
    new: Option<stack_t>,
    swap: impl FnOnce(Option<&stack_t>) -> Result<stack_t, c_int>,
) -> Result<stack_t, c_int> {
    let is_removal = new.is_some_and(|new| new.ss_flags & SS_DISABLE != 0);
    let slot = Slot::current().filter(|_| is_removal && crate::is_own_process());
    let own =
        slot.and_then(|slot| registry::with(|threads| threads.entry(slot.index())?.signal_stack));
    if let Some(new) = new.filter(|_| !is_removal && crate::is_own_process()) {
        signals::note_host_stack(new.ss_size);
    }
    let old = swap(own.map(ours).or(new).as_ref())?;
    Ok(if old.ss_size == SIZE { NONE } else { old })
}
