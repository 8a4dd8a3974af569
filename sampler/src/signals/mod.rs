//! Sharing signals with the host, which must get its own and only those.
//!
//! We stand in front of four signals: the two faults, the sampling signal and a spare. The host's
//! actions for them are kept here, shown to it on request, and carried out by `front`. As soon as
//! the host handles, ignores or blocks the sampling signal, the timers move to the spare.

mod action;
mod front;
mod masks;

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

pub use action::Action;
use action::SharedAction;
pub(crate) use front::timer_info;
pub(crate) use masks::open_inherited_mask;
pub use masks::{around_exec, change_mask_for_host};

use crate::sys::{self, bit};
use crate::{Error, doorbell};

pub(crate) const FAULTS: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS);
/// Programs count their real-time signals from either end of the range, and seldom get this far.
const USUAL_SPARE: c_int = 60;
const SIGNALS: usize = 64;
/// A host's signal stack smaller than this may not hold our signal frame above its own.
const SMALL_SIGNAL_STACK: usize = 24 << 10;

static FIRST_CHOICE: AtomicI32 = AtomicI32::new(0);
static SPARE: AtomicI32 = AtomicI32::new(0);
static HOST_WANTS_FIRST_CHOICE: AtomicBool = AtomicBool::new(false);
/// The signal of the timers that run now.
static SAMPLING: AtomicI32 = AtomicI32::new(0);
static HOST_HOLDS_SPARE: AtomicBool = AtomicBool::new(false);
static HAS_SMALL_STACKS: AtomicBool = AtomicBool::new(false);
static HAS_LEFT_FAULTS: AtomicBool = AtomicBool::new(false);
static IS_LOCKED: AtomicBool = AtomicBool::new(false);

/// What the host believes to be installed, for the signals in `KNOWN`.
static HOST_ACTIONS: [SharedAction; SIGNALS] = [const { SharedAction::new() }; SIGNALS];
static KNOWN: AtomicU64 = AtomicU64::new(0);

fn host_action(signal: c_int) -> Option<&'static SharedAction> {
    HOST_ACTIONS.get((signal as usize).wrapping_sub(1))
}

fn fronted() -> u64 {
    let faults = if HAS_LEFT_FAULTS.load(Relaxed) { 0 } else { FAULTS };
    faults | bit(FIRST_CHOICE.load(Relaxed)) | bit(SPARE.load(Relaxed))
}

/// The signal that timers should use.
pub(crate) fn wanted() -> c_int {
    if HOST_WANTS_FIRST_CHOICE.load(SeqCst) { &SPARE } else { &FIRST_CHOICE }.load(Relaxed)
}

/// The spare, if we need it and the host waits for it, and so would take our signals for its own.
pub(crate) fn contested() -> Option<c_int> {
    let spare = SPARE.load(Relaxed);
    let is_awaited = HOST_HOLDS_SPARE.load(Relaxed) && !host_action(spare)?.get().has_handler();
    (is_awaited && wanted() == spare).then_some(spare)
}

/// A signal that would reach our handler in a thread with this mask.
pub(crate) fn usable_despite(blocked: u64) -> Option<c_int> {
    let is_ours = |signal| action::swap(signal, None).is_ok_and(|now| front::is_front(now.handler));
    let signals = [wanted(), SPARE.load(Relaxed)];
    signals.into_iter().find(|&signal| blocked & bit(signal) == 0 && is_ours(signal))
}

pub(crate) fn sampling() -> c_int {
    SAMPLING.load(Relaxed)
}

pub(crate) fn install(signal: c_int) -> Result<(), Error> {
    let spare = if signal == USUAL_SPARE { USUAL_SPARE - 1 } else { USUAL_SPARE };
    action::find_sigaction();
    FIRST_CHOICE.store(signal, Relaxed);
    SPARE.store(spare, Relaxed);
    SAMPLING.store(signal, Relaxed);
    for signal in [libc::SIGSEGV, libc::SIGBUS, signal, spare] {
        let found = action::swap(signal, None).map_err(|_| Error::Signal(signal))?;
        set(signal, found).map_err(|_| Error::Signal(signal))?;
    }
    Ok(())
}

pub fn is_fronted(signal: c_int) -> bool {
    crate::is_installed() && host_action(signal).is_some() && fronted() & bit(signal) != 0
}

/// Stands in for `sigaction` on a signal that [`is_fronted`]. An error is an `errno`.
pub fn swap_for_host(signal: c_int, new: Option<Action>) -> Result<Action, c_int> {
    locked(|| {
        let believed = as_believed(signal, action::swap(signal, None)?);
        if let Some(new) = new.filter(|new| !front::is_front(new.handler)) {
            set(signal, new)?;
            if signal == SPARE.load(Relaxed) {
                refresh_while_locked();
            }
        }
        Ok(believed)
    })
}

/// For any other signal, of which we only adjust the mask. `swap` makes the real call.
pub fn swap_unfronted_for_host(
    signal: c_int,
    new: Option<Action>,
    swap: impl FnOnce(Option<Action>) -> Result<Action, c_int>,
) -> Result<Action, c_int> {
    let Some((new, shared)) = new.zip(host_action(signal)).filter(|_| crate::is_own_process())
    else {
        return swap(new).map(|installed| as_believed(signal, installed));
    };
    locked(|| {
        let believed = as_believed(signal, swap(Some(for_kernel(signal, new)))?);
        shared.set(new);
        KNOWN.fetch_or(bit(signal), Relaxed);
        Ok(believed)
    })
}

/// The kernel may have reset a one-shot action, or the host have gone round the C library.
fn as_believed(signal: c_int, installed: Action) -> Action {
    match host_action(signal)
        .filter(|_| KNOWN.load(Relaxed) & bit(signal) != 0)
        .map(SharedAction::get)
    {
        Some(host) if front::is_front(installed.handler) => host,
        Some(host) if host.has_handler() && host.handler == installed.handler => {
            Action { mask: host.mask, ..installed }
        }
        _ => installed,
    }
}

/// As [`swap_for_host`], in a child that shares our memory and so must leave it alone.
pub fn swap_in_borrowed_process(signal: c_int, new: Option<Action>) -> Result<Action, c_int> {
    action::swap(signal, new.as_ref()).map(|installed| as_believed(signal, installed))
}

fn set(signal: c_int, host: Action) -> Result<(), c_int> {
    let shared = host_action(signal).ok_or(libc::EINVAL)?;
    if signal == FIRST_CHOICE.load(Relaxed) && host.handler != libc::SIG_DFL {
        give_up_first_choice();
    }
    shared.set(host);
    action::swap(signal, Some(&for_kernel(signal, host)))?;
    KNOWN.fetch_or(bit(signal), Relaxed);
    Ok(())
}

fn for_kernel(signal: c_int, mut host: Action) -> Action {
    let is_sampling = signal == sampling() || signal == SPARE.load(Relaxed);
    if is_sampling {
        let restart =
            if host.has_handler() { host.flags & libc::SA_RESTART } else { libc::SA_RESTART };
        return front::action(signal, libc::SA_ONSTACK | restart, !FAULTS);
    }
    if !host.has_handler() {
        let is_ignored = host.handler == libc::SIG_IGN && bit(signal) & FAULTS == 0;
        let is_fronted = fronted() & bit(signal) != 0 && !is_ignored;
        return if is_fronted {
            front::action(signal, libc::SA_ONSTACK | libc::SA_RESTART, 0)
        } else {
            host
        };
    }
    // The host's handlers are sampled like other code, unless their stack could overflow, or the
    // host has a reason of its own to keep the spare out of them.
    let spare = SPARE.load(Relaxed);
    let ours = bit(wanted()) | bit(spare);
    let is_shared = host_action(spare).is_some_and(|host| host.get().has_handler());
    let opened = if is_shared { ours & !bit(spare) } else { ours };
    let may_overflow = host.flags & libc::SA_ONSTACK != 0 && HAS_SMALL_STACKS.load(Relaxed);
    host.mask = if may_overflow { host.mask | ours } else { host.mask & !opened };
    if fronted() & bit(signal) == 0 { host } else { front::action(signal, host.flags, host.mask) }
}

/// Installs again what depends on the sampling signal or on the size of signal stacks.
fn refresh() {
    locked(refresh_while_locked);
}

fn refresh_while_locked() {
    for signal in (1..=SIGNALS as c_int).filter(|&signal| KNOWN.load(Relaxed) & bit(signal) != 0) {
        let Some((host, now)) =
            host_action(signal).map(SharedAction::get).zip(action::swap(signal, None).ok())
        else {
            continue;
        };
        // `siginterrupt` changes the flags behind our back.
        if front::is_front(now.handler) || now.handler == host.handler {
            let _ = action::swap(signal, Some(&for_kernel(signal, as_believed(signal, now))));
        }
    }
}

/// Called once every timer uses `signal`.
pub(crate) fn finish_move(signal: c_int) {
    SAMPLING.store(signal, Relaxed);
    refresh();
}

/// Returns whether this is news, as does [`note_spare_held`].
fn give_up_first_choice() -> bool {
    announce(&HOST_WANTS_FIRST_CHOICE)
}

fn note_spare_held() -> bool {
    announce(&HOST_HOLDS_SPARE)
}

fn announce(fact: &AtomicBool) -> bool {
    let is_news = !fact.load(Relaxed) && !fact.swap(true, SeqCst);
    if is_news {
        doorbell::ring();
    }
    is_news
}

pub(crate) fn note_host_stack(size: usize) {
    if size < SMALL_SIGNAL_STACK && !HAS_SMALL_STACKS.swap(true, Relaxed) {
        refresh();
    }
}

/// Whether the caller is a handler with too little of its signal stack left for work of ours.
pub fn is_on_small_stack() -> bool {
    const ENOUGH: usize = 64 << 10;
    let stack = sys::swap_signal_stack(None);
    let left = (&raw const stack as usize).wrapping_sub(stack.ss_sp as usize);
    stack.ss_flags & libc::SS_ONSTACK != 0 && left < ENOUGH
}

/// glibc starts `gprof`'s timer, and installs its handler, without passing through any hook.
pub fn notice_profiling_timer() {
    if wanted() == libc::SIGPROF && sys::has_profiling_timer() {
        give_up_first_choice();
    }
}

/// Whether faults still reach us. The host can take them with a system call of its own, or from
/// a library that is not hooked yet.
pub fn is_in_front_of_faults() -> bool {
    let is_ours = |signal| action::swap(signal, None).is_ok_and(|now| front::is_front(now.handler));
    is_ours(libc::SIGSEGV) && is_ours(libc::SIGBUS)
}

/// Steps in front of a handler that has taken our place. Returns false if that has been done too
/// often.
pub fn regain_faults() -> bool {
    HAS_LEFT_FAULTS.load(Relaxed)
        || locked(|| {
            [libc::SIGSEGV, libc::SIGBUS].into_iter().all(|signal| {
                let Ok(usurper) = action::swap(signal, None) else { return false };
                front::is_front(usurper.handler)
                    || front::retire(signal) && set(signal, usurper).is_ok()
            })
        })
}

pub fn host_handles_faults() -> bool {
    swap_for_host(libc::SIGSEGV, None).is_ok_and(Action::has_handler)
}

/// Gives the faults back to the host for good. No guarded read may fail from here on.
pub fn leave_faults() {
    locked(|| {
        HAS_LEFT_FAULTS.store(true, Relaxed);
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            let _ =
                action::swap(signal, None).and_then(|now| set(signal, as_believed(signal, now)));
        }
    });
}

/// Blocks all but the faults, and the two signals by which glibc cancels threads and changes ids.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    with_mask(libc::SIG_BLOCK, !(FAULTS | bit(32) | bit(33)), work)
}

pub(crate) fn with_only_faults_open<T>(work: impl FnOnce() -> T) -> T {
    with_mask(libc::SIG_SETMASK, !FAULTS, work)
}

fn with_mask<T>(how: c_int, set: u64, work: impl FnOnce() -> T) -> T {
    let mask = sys::change_mask(how, set);
    let result = work();
    sys::change_mask(libc::SIG_SETMASK, mask);
    result
}

/// Lets a host's thread make guarded reads, unless faults no longer reach us.
pub fn with_faults_open(work: impl FnOnce()) {
    if is_in_front_of_faults() {
        with_mask(libc::SIG_UNBLOCK, FAULTS, work);
    }
}

/// Runs a write of ours in a host's thread, which must not die of a closed pipe or a file's limit.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    with_all_blocked(|| {
        let hosts = sys::pending();
        let result = write();
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            sys::discard(bit(signal) & !hosts);
        }
        result
    })
}

/// `sigaction` may be called from a handler, so signals stay blocked while the lock is held.
fn locked<T>(work: impl FnOnce() -> T) -> T {
    with_all_blocked(|| {
        while IS_LOCKED.swap(true, Acquire) {
            sys::wait(&0.into(), 0, core::time::Duration::from_micros(20));
        }
        let result = work();
        IS_LOCKED.store(false, Release);
        result
    })
}

/// The host's fork handlers have run before us, and may have replaced our actions.
pub(crate) fn restart_after_fork() {
    IS_LOCKED.store(false, Release);
    for signal in (1..=SIGNALS as c_int).filter(|&signal| fronted() & bit(signal) != 0) {
        if let Some(found) =
            action::swap(signal, None).ok().filter(|now| !front::is_front(now.handler))
        {
            let _ = set(signal, found);
        }
    }
}
