//! An alternate signal stack for each thread that has none, since its own may be nearly full.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use libc::{SS_DISABLE, stack_t};
use stacktick_sys::arch::SMALLEST_PAGE;
use stacktick_sys::signal::{self, NO_STACK};
use stacktick_sys::{limits, mapping};

use crate::slot::Slot;

/// The host's `SA_ONSTACK` handlers run here too. Only the top page or two are ever touched.
/// The odd size tells our stacks from the host's.
const SIZE: usize = (256 << 10) - SMALLEST_PAGE - 64;

/// The start of one. It is never unmapped, and passes from thread to thread.
#[derive(Clone, Copy)]
pub struct SignalStack(usize);

/// We take only a small part of what the host may map, in bytes and in mappings.
#[derive(Clone, Copy)]
pub struct Supply {
    made: u64,
    adds_mappings: bool,
}

impl Supply {
    pub const NEW: Self = Self { made: 0, adds_mappings: false };

    pub fn make(&mut self) -> Option<SignalStack> {
        const PART_OF_LIMIT: u64 = 64;
        const MOST_WITH_MAPPINGS: u64 = 2048;
        let most = limits::address_space().unwrap_or(u64::MAX) / PART_OF_LIMIT / SIZE as u64;
        if self.made >= most || self.adds_mappings && self.made >= MOST_WITH_MAPPINGS {
            return None;
        }
        let page = mapping::page_size();
        let guard = mapping::map((page + SIZE).next_multiple_of(page))?;
        // SAFETY: the page is new.
        self.adds_mappings |= unsafe { mapping::make_guard(guard) };
        self.made += 1;
        Some(SignalStack(guard + page))
    }
}

impl SignalStack {
    pub fn get(self) -> stack_t {
        stack_t { ss_sp: self.0 as *mut c_void, ss_flags: 0, ss_size: SIZE }
    }

    /// Where it keeps the host's stack that it stands in for: just past its end.
    fn replaced(self) -> *mut stack_t {
        (self.0 + SIZE) as *mut stack_t
    }

    /// For the calling thread's own. The page is left untouched unless there is something to note.
    pub fn stand_in_for(self, hosts: Option<stack_t>) {
        Slot::current().inspect(|slot| slot.hides_signal_stack.store(hosts.is_some(), Relaxed));
        // SAFETY: the place lies in this thread's mapping, above the stack.
        hosts.inspect(|&hosts| unsafe { self.replaced().write(hosts) });
    }

    /// For the calling thread, unless the host has given it one.
    pub fn set_up(self) {
        // SAFETY: ours is this thread's alone, and the host's was set a moment ago.
        unsafe {
            let hosts = signal::swap_stack(Some(&self.get()));
            if hosts.ss_flags & SS_DISABLE == 0 {
                signal::swap_stack(Some(&hosts));
            }
        }
    }
}

/// Returns whether the calling thread's stack can be given to another. Not if it ends in a handler.
pub fn tear_down() -> bool {
    // SAFETY: the only stack that is set is the host's own, which was set a moment ago.
    unsafe {
        let old = signal::swap_stack(Some(&NO_STACK));
        if old.ss_size != SIZE && old.ss_flags & (SS_DISABLE | libc::SS_ONSTACK) == 0 {
            signal::swap_stack(Some(&old));
        }
        old.ss_flags & libc::SS_ONSTACK == 0
    }
}

/// What the host is to see of the stack that the kernel reports for the calling thread.
pub fn as_shown(real: stack_t) -> stack_t {
    if real.ss_size != SIZE {
        return real;
    }
    if !Slot::current().is_some_and(|slot| slot.hides_signal_stack.load(Relaxed)) {
        return NO_STACK;
    }
    // SAFETY: a stack of this size is ours, and its mapping goes on past its end.
    stack_t {
        ss_flags: real.ss_flags,
        ..unsafe { SignalStack(real.ss_sp as usize).replaced().read() }
    }
}
