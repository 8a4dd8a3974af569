//! The host sees its own signal actions, masks and stacks, and none of ours.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use libc::{sighandler_t, sigset_t, stack_t};
use stacktick_sampler::{self as sampler, signals};
use stacktick_sys::errno;
use stacktick_sys::signal::Action;

use crate::state::AGENT;

type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
/// A signal that is unblocked arrives within the call, and its handler may throw or end the thread.
type ChangeMask = unsafe extern "C-unwind" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

hooks! {
    Signals;
    sigaction: unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int,
    signal: Signal,
    bsd_signal: Signal,
    sysv_signal: Signal,
    __sysv_signal: Signal,
    sigset: Signal,
    pthread_sigmask: ChangeMask,
    sigprocmask: ChangeMask,
    sigaltstack: unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int,
}

/// Turns an outcome into C's convention.
///
/// # Safety
/// `out` must be null or writable.
unsafe fn finish<T>(outcome: Result<T, c_int>, out: *mut T) -> c_int {
    match outcome {
        // SAFETY: the caller's promise.
        Ok(value) if !out.is_null() => unsafe { out.write(value) },
        Ok(_) => {}
        Err(error) => {
            errno::set(error);
            return -1;
        }
    }
    0
}

/// A preloaded libjsig keeps a library's fault handler from replacing the JVM's. It runs before a
/// preloaded agent, but the GOTs that we patch would go round it.
fn is_for_libjsig(number: c_int) -> bool {
    AGENT.is_ahead_of_libjsig.load(Relaxed) && [libc::SIGSEGV, libc::SIGBUS].contains(&number)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the hook's contract.
    unsafe {
        if !sampler::is_installed() || is_for_libjsig(number) {
            return real::sigaction()(number, new, old);
        }
        if signals::is_chained(number) {
            return finish(
                signals::swap_for_host(number, new.as_ref().map(Action::from)).map(Into::into),
                old,
            );
        }
        // Other libraries may hook the function too, so these go through them.
        let new = new.as_ref().map(Action::from);
        let through = |new: Option<Action>| {
            let (new, mut old) = (new.map(libc::sigaction::from), mem::zeroed());
            let status = real::sigaction()(
                number,
                new.as_ref().map_or(ptr::null(), ptr::from_ref),
                &mut old,
            );
            if status == 0 { Ok(Action::from(&old)) } else { Err(errno::get()) }
        };
        finish(signals::swap_unchained_for_host(number, new, through).map(Into::into), old)
    }
}

/// glibc's older interfaces call its `sigaction` directly, so each needs a hook of its own.
macro_rules! older_interface {
    ($($name:ident: $flags:expr),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            const SIG_HOLD: sighandler_t = 2;
            if !signals::is_chained(number) || is_for_libjsig(number) || handler == libc::SIG_ERR || handler == SIG_HOLD {
                // SAFETY: the hook's contract.
                return unsafe { real::$name()(number, handler) };
            }
            signals::swap_for_host(number, Some(Action { handler, flags: $flags, mask: 0 }))
                .map_or(libc::SIG_ERR, |old| old.handler)
        }
    )*};
}
older_interface!(
    signal: libc::SA_RESTART,
    bsd_signal: libc::SA_RESTART,
    sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER,
    __sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER,
    sigset: 0
);

/// An error is what `change` returned.
///
/// # Safety
/// As for `sigprocmask`, of whose sets the kernel uses the first word.
unsafe fn change_mask(
    change: ChangeMask,
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller's promise, and our own sets are zeroed and large enough.
    unsafe {
        let outcome =
            signals::change_mask_for_host(how, new.cast::<u64>().as_ref().copied(), |new| {
                let [mut wide, mut before]: [sigset_t; 2] = mem::zeroed();
                (&raw mut wide).cast::<u64>().write(new.unwrap_or(0));
                match change(how, if new.is_some() { &wide } else { ptr::null() }, &mut before) {
                    0 => Ok((&raw const before).cast::<u64>().read()),
                    status => Err(status),
                }
            });
        outcome.map_or_else(|status| status, |before| finish(Ok(before), old.cast()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the hook's contract.
    unsafe { change_mask(real::pthread_sigmask(), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigprocmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the hook's contract.
    unsafe { change_mask(real::sigprocmask(), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the hook's contract, and our own `stack_t` is writable.
    unsafe {
        let outcome = signals::swap_signal_stack_for_host(new.as_ref().copied(), |new| {
            let mut before = mem::zeroed();
            let status = real::sigaltstack()(new.map_or(ptr::null(), ptr::from_ref), &mut before);
            if status == 0 { Ok(before) } else { Err(errno::get()) }
        });
        finish(outcome, old)
    }
}
