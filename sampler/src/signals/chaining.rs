//! Signal chaining: our handlers take what is ours, and give the host the rest as the kernel would.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::siginfo_t;
use stacktick_sys::arch::Context;
use stacktick_sys::signal::{self, Action, FAULTS, bit};
use stacktick_sys::symbols::as_function;

use crate::choice::{CHOICE, GENERATIONS, Generations, SharedAction};
use crate::choice::{first, hides_spare, host_action, note_spare_held, spare};
use crate::handler::{self, mailbox, perf_clock};
use crate::slot::Tag;
use crate::{process, threads};

/// A host's handler may throw, or end its thread.
type Handler = extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// A handler that took our place may pass faults back to the entry that it found. So each time
/// that we step in front again we use a new entry, and the old one goes on leading to the host's
/// older action.
const FAULT_ENTRIES: [Handler; GENERATIONS] =
    [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>];
/// The code of a signal from a descriptor.
const POLL_IN: c_int = 1;

fn generations(signal: c_int) -> &'static Generations {
    if signal == libc::SIGSEGV { &CHOICE.segv } else { &CHOICE.bus }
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

pub fn is_ours(handler: usize) -> bool {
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

extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's arguments, and every `siginfo_t` is at least this long.
    let (timer, registers) = unsafe { (&*info.cast::<TimerInfo>(), Context::from_raw(context)) };
    let ours = match timer.code {
        libc::SI_TIMER => Tag::from_value(timer.value).map(|tag| (tag, timer.overruns)),
        // The descriptor is where a timer has its value.
        POLL_IN if signal == first() => perf_clock::tag_of(timer.value as u32).zip(Some(0)),
        _ => None,
    };
    match ours {
        Some((tag, overruns)) => handler::on_timer(tag, overruns, registers),
        None if timer.code == libc::SI_TIMER && mailbox::on_signal(timer.value, registers) => {}
        None => on_foreign_signal(signal, info, context),
    }
}

#[cold]
#[inline(never)]
fn on_foreign_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(host) = host_action(signal) else { return };
    // SAFETY: this is the running handler's context.
    let registers = unsafe { Context::from_raw(context) };
    let is_spare = signal == spare();
    let blocked = registers.blocked();
    if is_spare && hides_spare(blocked) {
        if blocked & bit(signal) == 0 {
            // The host does use the spare, so it gets the mask that it asked for.
            registers.block(bit(signal));
            if process::is_own_process() && note_spare_held() {
                threads::move_timers();
            }
            return signal::send_again(signal, info, code(info) == libc::SI_TKILL);
        }
        // `sigsuspend` or its like has let the signal in, so nothing is held back any more.
        registers.unblock(bit(signal));
    }
    let action = host.get();
    if action.has_handler() && (is_spare || signal == CHOICE.of_actions.load(Relaxed)) {
        let own = if action.flags & libc::SA_NODEFER == 0 { bit(signal) } else { 0 };
        signal::change_mask(libc::SIG_SETMASK, blocked | action.mask | own);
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
        let handler = unsafe { as_function::<Handler>(action.handler) };
        handler(signal, info, context);
    } else if action.handler == libc::SIG_DFL || is_raised_by_fault(signal, info) {
        die(signal, info);
    }
}

/// The signal comes again, with its own details, as soon as the handler returns.
#[cold]
#[inline(never)]
fn die(signal: c_int, info: *mut siginfo_t) {
    signal::change_mask(libc::SIG_BLOCK, bit(signal));
    let _ = signal::swap_action(signal, Some(&Action::default()));
    signal::send_again(signal, info, true);
}
