//! The signal handlers: they take what is ours, and give the host the rest as the kernel would.

use core::ffi::{c_int, c_void};
use core::mem;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::siginfo_t;
use stacktick_unwind::arch::{Context, syscall};

use super::action::{self, Action, SharedAction};
use super::masks::hides_spare;
use super::{FAULTS, FIRST_CHOICE, SPARE, host_action, note_spare_held, sampling};
use crate::handler::{self, fine};
use crate::sys::{self, bit};
use crate::threads::{self, Tag};

/// A host's handler may throw, or end its thread.
type Handler = extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// A handler that took our place may pass faults back to the entry that it found. So each time
/// that we step in front again we use a new entry, and the old one goes on leading to the host's
/// older action.
const FAULT_ENTRIES: [Handler; GENERATIONS] =
    [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>];
const GENERATIONS: usize = 4;
/// The code of a signal from a descriptor.
const POLL_IN: c_int = 1;

struct Generations {
    current: AtomicUsize,
    retired: [SharedAction; GENERATIONS],
}

fn generations(signal: c_int) -> &'static Generations {
    const fn new() -> Generations {
        Generations {
            current: AtomicUsize::new(0),
            retired: [const { SharedAction::new() }; GENERATIONS],
        }
    }
    static SEGV: Generations = new();
    static BUS: Generations = new();
    if signal == libc::SIGSEGV { &SEGV } else { &BUS }
}

pub fn retire(signal: c_int) -> bool {
    let Generations { current, retired } = generations(signal);
    let generation = current.load(Relaxed);
    let slot = retired.get(generation).filter(|_| generation + 1 < GENERATIONS);
    let Some((slot, host)) = slot.zip(host_action(signal)) else { return false };
    slot.set(host.get());
    current.store(generation + 1, Relaxed);
    true
}

pub fn action(signal: c_int, flags: c_int, mask: u64) -> Action {
    let fault_entry = FAULT_ENTRIES.get(generations(signal).current.load(Relaxed));
    let entry = fault_entry
        .filter(|_| bit(signal) & FAULTS != 0)
        .map_or(on_signal as Handler, |entry| *entry);
    // A fault of ours must not use up a one-shot action.
    Action { handler: entry as usize, flags: flags & !libc::SA_RESETHAND | libc::SA_SIGINFO, mask }
}

pub fn is_front(handler: usize) -> bool {
    FAULT_ENTRIES.into_iter().chain([on_signal as Handler]).any(|entry| entry as usize == handler)
}

/// The start of a `siginfo_t` from a timer.
#[repr(C)]
struct TimerInfo {
    signal_and_errno: [c_int; 2],
    code: c_int,
    padding_and_timer: [c_int; 2],
    overruns: u32,
    value: u64,
}

/// What a timer with this tag would send.
pub(crate) fn timer_info(signal: c_int, tag: Tag, overruns: u32) -> siginfo_t {
    let (signal_and_errno, code) = ([signal, 0], libc::SI_TIMER);
    let start =
        TimerInfo { signal_and_errno, code, padding_and_timer: [0; 2], overruns, value: tag.0 };
    // SAFETY: all zeros is a valid `siginfo_t`, which is longer than its start, and as aligned.
    unsafe {
        let mut info: siginfo_t = mem::zeroed();
        (&raw mut info).cast::<TimerInfo>().write(start);
        info
    }
}

extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's arguments, and every `siginfo_t` is at least this long.
    let (timer, registers) = unsafe { (&*info.cast::<TimerInfo>(), Context::from_raw(context)) };
    let ours = match timer.code {
        libc::SI_TIMER => Tag::from_value(timer.value).map(|tag| (tag, timer.overruns)),
        // The descriptor is where a timer has its value.
        POLL_IN if signal == FIRST_CHOICE.load(Relaxed) => {
            fine::tag_of(timer.value as u32).zip(Some(0))
        }
        _ => None,
    };
    match ours {
        Some((tag, overruns)) => handler::on_timer(tag, overruns, registers),
        None if crate::dump::on_signal(info, registers) => {}
        None => on_foreign_signal(signal, info, context),
    }
}

#[cold]
#[inline(never)]
fn on_foreign_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(host) = host_action(signal) else { return };
    // SAFETY: this is the running handler's context.
    let registers = unsafe { Context::from_raw(context) };
    let is_spare = signal == SPARE.load(Relaxed);
    let blocked = registers.blocked();
    if is_spare && hides_spare(blocked) {
        if blocked & bit(signal) == 0 {
            // The host does use the spare, so it gets the mask that it asked for.
            registers.block(bit(signal));
            if crate::is_own_process() && note_spare_held() {
                threads::move_timers_now();
            }
            return send_again(signal, info, false);
        }
        // `sigsuspend` or its like has let the signal in, so nothing is held back any more.
        registers.unblock(bit(signal));
    }
    let action = host.get();
    if action.has_handler() && (is_spare || signal == sampling()) {
        let own = if action.flags & libc::SA_NODEFER == 0 { bit(signal) } else { 0 };
        sys::change_mask(libc::SIG_SETMASK, blocked | action.mask | own);
    }
    deliver(host, signal, info, context);
}

extern "C-unwind" fn on_fault<const GENERATION: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: these are a handler's arguments.
    if is_raised_by_fault(signal, info) && unsafe { Context::from_raw(context) }.recover() {
        return;
    }
    let Generations { current, retired } = generations(signal);
    let is_current = current.load(Relaxed) == GENERATION;
    if let Some(host) = if is_current { host_action(signal) } else { retired.get(GENERATION) } {
        deliver(host, signal, info, context);
    }
}

fn code(info: *mut siginfo_t) -> c_int {
    // SAFETY: `info` is a running handler's, or null from a host that chains carelessly.
    unsafe { info.as_ref() }.map_or(0, |info| info.si_code)
}

fn is_raised_by_fault(signal: c_int, info: *mut siginfo_t) -> bool {
    bit(signal) & FAULTS != 0 && code(info) > 0
}

#[inline(always)]
fn deliver(host: &SharedAction, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let action = host.get();
    if action.has_handler() {
        if action.flags & libc::SA_RESETHAND != 0 {
            host.set(Action { handler: libc::SIG_DFL, ..action });
        }
        // SAFETY: the host gave this address as a handler. One of the plain kind ignores the
        // extra arguments, which the kernel passes too.
        let handler = unsafe { mem::transmute::<usize, Handler>(action.handler) };
        handler(signal, info, context);
    } else if action.handler == libc::SIG_DFL || is_raised_by_fault(signal, info) {
        die(signal, info);
    }
}

/// The signal comes again, with its own details, as soon as the handler returns.
#[cold]
#[inline(never)]
fn die(signal: c_int, info: *mut siginfo_t) {
    sys::change_mask(libc::SIG_BLOCK, bit(signal));
    let _ = action::swap(signal, Some(&Action::default()));
    send_again(signal, info, true);
}

fn send_again(signal: c_int, info: *mut siginfo_t, to_this_thread: bool) {
    let (process, signal) = (sys::process_id() as usize, signal as usize);
    let details = info as usize;
    // SAFETY: the kernel only reads `info`, and reports a bad pointer as an error.
    unsafe {
        if to_this_thread || code(info) == libc::SI_TKILL {
            syscall(
                libc::SYS_rt_tgsigqueueinfo,
                [process, sys::thread_id() as usize, signal, details],
            );
        } else if syscall(libc::SYS_rt_sigqueueinfo, [process, signal, details, 0]) < 0 {
            syscall(libc::SYS_kill, [process, signal, 0, 0]);
        }
    }
}
