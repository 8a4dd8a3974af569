//! Signal actions, masks and stacks, as the kernel has them. The C library's calls for these may be
//! hooked, by us among others, and set `errno`.

use core::ffi::c_int;
use core::time::Duration;
use core::{mem, ptr};

use libc::{siginfo_t, stack_t};

use crate::arch::{SMALLEST_PAGE, syscall};
use crate::{library, thread, time};

pub const FAULTS: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS);
pub const FIRST_REAL_TIME: c_int = 32;

/// A signal's bit in the kernel's mask.
pub const fn bit(signal: c_int) -> u64 {
    1u64.wrapping_shl((signal - 1) as u32)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Action {
    pub handler: usize,
    pub flags: c_int,
    pub mask: u64,
}

impl Action {
    pub fn has_handler(self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }
}

impl From<&libc::sigaction> for Action {
    fn from(action: &libc::sigaction) -> Self {
        // SAFETY: a `sigset_t` starts with the kernel's mask.
        let mask = unsafe { ptr::from_ref(&action.sa_mask).cast::<u64>().read() };
        Self { handler: action.sa_sigaction, flags: action.sa_flags, mask }
    }
}

impl From<Action> for libc::sigaction {
    fn from(action: Action) -> Self {
        // SAFETY: all zeros is a valid action, and a `sigset_t` starts with the kernel's mask.
        unsafe {
            let mut wide: Self = mem::zeroed();
            (wide.sa_sigaction, wide.sa_flags) = (action.handler, action.flags);
            ptr::from_mut(&mut wide.sa_mask).cast::<u64>().write(action.mask);
            wide
        }
    }
}

/// Returns what was installed before. The only possible error is an invalid signal.
pub fn swap_action(signal: c_int, new: Option<&Action>) -> Result<Action, c_int> {
    let sigaction = library::get().and_then(|library| library.sigaction).ok_or(libc::ENOSYS)?;
    let new = new.map(|&new| libc::sigaction::from(new));
    let mut old = libc::sigaction::from(Action::default());
    let new = new.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both pointers are null or valid, and the handler is ours or the host's own choice.
    let status = unsafe { sigaction(signal, new, &mut old) };
    if status == 0 { Ok(Action::from(&old)) } else { Err(libc::EINVAL) }
}

/// Returns the old mask.
#[inline]
pub fn change_mask(how: c_int, set: u64) -> u64 {
    let mut old = 0u64;
    let arguments =
        [how as usize, &raw const set as usize, &raw mut old as usize, size_of::<u64>()];
    // SAFETY: both pointers are to masks of the stated size.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

pub fn mask() -> u64 {
    change_mask(libc::SIG_BLOCK, 0)
}

pub fn with_mask<T>(how: c_int, set: u64, work: impl FnOnce() -> T) -> T {
    let mask = change_mask(how, set);
    let result = work();
    change_mask(libc::SIG_SETMASK, mask);
    result
}

/// Blocks all but the faults, and the signals by which the C library cancels threads and changes ids.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let reserved = bit(libc::SIGRTMIN()) - bit(FIRST_REAL_TIME);
    with_mask(libc::SIG_BLOCK, !(FAULTS | reserved), work)
}

/// Runs a write of ours in a host's thread, which must not die of a closed pipe or a file's limit.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    with_all_blocked(|| {
        let hosts = pending();
        let result = write();
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            discard(bit(signal) & !hosts);
        }
        result
    })
}

pub fn pending() -> u64 {
    let mut set = 0u64;
    // SAFETY: the pointer is to a mask of the stated size.
    unsafe { syscall(libc::SYS_rt_sigpending, [&raw mut set as usize, size_of::<u64>(), 0, 0]) };
    set
}

/// Takes one signal of `set`, if any is pending.
pub fn discard(set: u64) {
    let no_time = time::timespec(Duration::ZERO);
    let arguments = [&raw const set as usize, 0, &raw const no_time as usize, size_of::<u64>()];
    // SAFETY: both pointers are valid, and the signal's details are not asked for.
    unsafe { syscall(libc::SYS_rt_sigtimedwait, arguments) };
}

/// Sends a signal once more, with its own details.
pub fn send_again(signal: c_int, info: *const siginfo_t, to_this_thread: bool) {
    let (process, signal, info) = (thread::process_id() as usize, signal as usize, info as usize);
    // SAFETY: the kernel only reads `info`, and reports a bad pointer as an error.
    unsafe {
        if to_this_thread {
            syscall(libc::SYS_rt_tgsigqueueinfo, [process, thread::id() as usize, signal, info]);
        } else if syscall(libc::SYS_rt_sigqueueinfo, [process, signal, info, 0]) < 0 {
            syscall(libc::SYS_kill, [process, signal, 0, 0]);
        }
    }
}

pub const NO_STACK: stack_t =
    stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// The calling thread's alternate signal stack.
pub fn stack() -> stack_t {
    // SAFETY: nothing is set.
    unsafe { swap_stack(None) }
}

/// Returns the old one.
///
/// # Safety
/// The new stack must stay mapped, and otherwise unused, for as long as it is set.
pub unsafe fn swap_stack(new: Option<&stack_t>) -> stack_t {
    let (mut old, new) = (NO_STACK, new.map_or(ptr::null(), ptr::from_ref));
    // SAFETY: both pointers are null or valid, and the rest is the caller's promise.
    unsafe { syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize, 0, 0]) };
    old
}

/// Whether the caller has too little left of its signal stack, or of its thread's, for work of ours
/// that takes `extra` bytes more than usual.
pub fn is_on_small_stack(extra: usize) -> bool {
    const ENOUGH_IN_HANDLER: usize = 64 << 10;
    const ENOUGH_IN_THREAD: usize = 32 << 10;
    const NO_OPERATION: usize = u32::MAX as usize;
    let stack = stack();
    let here = &raw const stack as usize;
    if stack.ss_flags & libc::SS_ONSTACK != 0 {
        return here.wrapping_sub(stack.ss_sp as usize) < ENOUGH_IN_HANDLER + extra;
    }
    // A guarded read needs its signal, which is blocked after `vfork`.
    let is_guard = |depth| {
        let arguments = [NO_OPERATION, here.wrapping_sub(depth), 0, 8];
        // SAFETY: the kernel reads the set, and then refuses the operation.
        unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) == -libc::EFAULT as isize }
    };
    (SMALLEST_PAGE..=ENOUGH_IN_THREAD + extra).step_by(SMALLEST_PAGE).any(is_guard)
}
