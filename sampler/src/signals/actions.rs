//! The host's signal actions: what it asks for, what it is shown, and what the kernel gets.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::signal::{self, Action, FAULTS, bit};
use stacktick_sys::time;

use super::chaining;
use crate::choice::{
    CHOICE, SIGNALS, SharedAction, first, give_up_first, host_action, spare, wanted,
};
use crate::process;

/// Programs count their real-time signals from either end of the range, and seldom get this far.
const USUAL_SPARE: c_int = 60;
/// A host's signal stack smaller than this may not hold our signal frame above its own.
const SMALL_SIGNAL_STACK: usize = 24 << 10;

fn chained() -> u64 {
    let faults = if CHOICE.has_left_faults.load(Relaxed) { 0 } else { FAULTS };
    faults | bit(first()) | bit(spare())
}

/// A signal that would reach our handler in a thread with this mask.
pub fn usable_despite(blocked: u64) -> Option<c_int> {
    let is_ours =
        |signal| signal::swap_action(signal, None).is_ok_and(|now| chaining::is_ours(now.handler));
    let signals = [wanted(), spare()];
    signals.into_iter().find(|&signal| blocked & bit(signal) == 0 && is_ours(signal))
}

/// An error is the signal that cannot be handled.
pub fn install(signal: c_int) -> Result<(), c_int> {
    let spare = if signal == USUAL_SPARE { USUAL_SPARE - 1 } else { USUAL_SPARE };
    CHOICE.spare.store(spare, Relaxed);
    for chosen in [&CHOICE.first, &CHOICE.of_timers, &CHOICE.of_actions] {
        chosen.store(signal, Relaxed);
    }
    [libc::SIGSEGV, libc::SIGBUS, signal, spare].into_iter().try_for_each(|signal| {
        signal::swap_action(signal, None).and_then(|found| set(signal, found)).or(Err(signal))
    })
}

pub fn is_chained(signal: c_int) -> bool {
    process::is_installed() && host_action(signal).is_some() && chained() & bit(signal) != 0
}

/// Stands in for `sigaction` on a signal that [`is_chained`]. An error is an `errno`.
pub fn swap_for_host(signal: c_int, new: Option<Action>) -> Result<Action, c_int> {
    // A child that shares our memory must leave it alone.
    if !process::is_own_process() {
        return signal::swap_action(signal, new.as_ref()).map(|old| as_believed(signal, old));
    }
    locked(|| {
        let believed = as_believed(signal, signal::swap_action(signal, None)?);
        if let Some(new) = new.filter(|new| !chaining::is_ours(new.handler)) {
            set(signal, new)?;
            if signal == spare() {
                refresh_while_locked();
            }
        }
        Ok(believed)
    })
}

/// For any other signal, of which we only adjust the mask. `swap` makes the real call.
pub fn swap_unchained_for_host(
    signal: c_int,
    new: Option<Action>,
    swap: impl FnOnce(Option<Action>) -> Result<Action, c_int>,
) -> Result<Action, c_int> {
    let Some((new, shared)) = new.zip(host_action(signal)).filter(|_| process::is_own_process())
    else {
        return swap(new).map(|installed| as_believed(signal, installed));
    };
    locked(|| {
        let believed = as_believed(signal, swap(Some(for_kernel(signal, new)))?);
        shared.set(new);
        CHOICE.known.fetch_or(bit(signal), Relaxed);
        Ok(believed)
    })
}

/// The kernel may have reset a one-shot action, or the host have gone round the C library.
fn as_believed(signal: c_int, installed: Action) -> Action {
    match host_action(signal)
        .filter(|_| CHOICE.known.load(Relaxed) & bit(signal) != 0)
        .map(SharedAction::get)
    {
        Some(host) if chaining::is_ours(installed.handler) => host,
        Some(host) if host.has_handler() && host.handler == installed.handler => {
            Action { mask: host.mask, ..installed }
        }
        _ => installed,
    }
}

fn set(signal: c_int, host: Action) -> Result<(), c_int> {
    let shared = host_action(signal).ok_or(libc::EINVAL)?;
    if signal == first() && host.handler != libc::SIG_DFL {
        give_up_first();
    }
    shared.set(host);
    signal::swap_action(signal, Some(&for_kernel(signal, host)))?;
    CHOICE.known.fetch_or(bit(signal), Relaxed);
    Ok(())
}

pub fn for_kernel(signal: c_int, mut host: Action) -> Action {
    let is_sampling = signal == CHOICE.of_actions.load(Relaxed) || signal == spare();
    if is_sampling {
        let restart =
            if host.has_handler() { host.flags & libc::SA_RESTART } else { libc::SA_RESTART };
        return chaining::action(signal, libc::SA_ONSTACK | restart, !FAULTS);
    }
    if !host.has_handler() {
        let is_ignored = host.handler == libc::SIG_IGN && bit(signal) & FAULTS == 0;
        let is_chained = chained() & bit(signal) != 0 && !is_ignored;
        return if is_chained {
            chaining::action(signal, libc::SA_ONSTACK | libc::SA_RESTART, 0)
        } else {
            host
        };
    }
    // The host's handlers are sampled like other code, unless their stack could overflow, or the
    // host has a reason of its own to keep the spare out of them.
    let spare = spare();
    let ours = bit(wanted()) | bit(spare);
    let is_shared = host_action(spare).is_some_and(|host| host.get().has_handler());
    let opened = if is_shared { ours & !bit(spare) } else { ours };
    let may_overflow = host.flags & libc::SA_ONSTACK != 0 && CHOICE.has_small_stacks.load(Relaxed);
    host.mask = if may_overflow { host.mask | ours } else { host.mask & !opened };
    if chained() & bit(signal) == 0 {
        host
    } else {
        chaining::action(signal, host.flags, host.mask)
    }
}

/// Installs again what depends on the sampling signal or on the size of signal stacks.
fn refresh() {
    locked(refresh_while_locked);
}

fn refresh_while_locked() {
    for signal in
        (1..=SIGNALS as c_int).filter(|&signal| CHOICE.known.load(Relaxed) & bit(signal) != 0)
    {
        let Some((host, now)) =
            host_action(signal).map(SharedAction::get).zip(signal::swap_action(signal, None).ok())
        else {
            continue;
        };
        // `siginterrupt` changes the flags behind our back.
        if chaining::is_ours(now.handler) || now.handler == host.handler {
            let _ =
                signal::swap_action(signal, Some(&for_kernel(signal, as_believed(signal, now))));
        }
    }
}

/// Once every timer has moved to the spare, the first choice is the host's alone.
pub fn follow_timers() {
    if CHOICE.of_timers.load(Relaxed) == spare()
        && CHOICE.of_actions.swap(spare(), Relaxed) != spare()
    {
        refresh();
    }
}

pub fn note_host_stack(size: usize) {
    if size < SMALL_SIGNAL_STACK && !CHOICE.has_small_stacks.swap(true, Relaxed) {
        refresh();
    }
}

/// glibc starts `gprof`'s timer, and installs its handler, without passing through any hook.
pub fn notice_profiling_timer() {
    if wanted() == libc::SIGPROF && time::has_profiling_timer() {
        give_up_first();
    }
}

/// Whether faults still reach us. The host can take them with a system call of its own, or from
/// a library that is not hooked yet.
pub fn sees_faults_first() -> bool {
    let is_ours =
        |signal| signal::swap_action(signal, None).is_ok_and(|now| chaining::is_ours(now.handler));
    is_ours(libc::SIGSEGV) && is_ours(libc::SIGBUS)
}

/// Steps in front of a handler that has taken our place. Returns false if that has been done too
/// often.
pub fn regain_faults() -> bool {
    CHOICE.has_left_faults.load(Relaxed)
        || locked(|| {
            [libc::SIGSEGV, libc::SIGBUS].into_iter().all(|signal| {
                let Ok(usurper) = signal::swap_action(signal, None) else { return false };
                chaining::is_ours(usurper.handler)
                    || chaining::retire(signal) && set(signal, usurper).is_ok()
            })
        })
}

pub fn host_handles_faults() -> bool {
    swap_for_host(libc::SIGSEGV, None).is_ok_and(Action::has_handler)
}

/// Gives the faults back to the host for good. No guarded read may fail from here on.
pub fn leave_faults() {
    locked(|| {
        CHOICE.has_left_faults.store(true, Relaxed);
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            let _ = signal::swap_action(signal, None)
                .and_then(|now| set(signal, as_believed(signal, now)));
        }
    });
}

/// Lets a host's thread make guarded reads, unless faults no longer reach us.
pub fn with_faults_open(work: impl FnOnce()) {
    if sees_faults_first() {
        signal::with_mask(libc::SIG_UNBLOCK, FAULTS, work);
    }
}

/// `sigaction` may be called from a handler, so signals stay blocked while the lock is held.
fn locked<T>(work: impl FnOnce() -> T) -> T {
    signal::with_all_blocked(|| CHOICE.lock.with(|()| work()))
}

/// Steps in front of any action that has replaced one of ours.
pub fn chain_again() {
    for signal in (1..=SIGNALS as c_int).filter(|&signal| chained() & bit(signal) != 0) {
        if let Some(found) =
            signal::swap_action(signal, None).ok().filter(|now| !chaining::is_ours(now.handler))
        {
            let _ = set(signal, found);
        }
    }
}
