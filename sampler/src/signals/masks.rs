//! The host's signal masks and stacks. The spare signal stays open in threads that block everything,
//! without their noticing. A host that singles the spare out has a use for it, and blocks it for real.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::stack_t;
use stacktick_sys::signal::{self, Action, bit};

use super::actions::{follow_timers, for_kernel, note_host_stack};
use crate::choice::{CHOICE, first, give_up_first, hides_spare, host_action, is_sweeping};
use crate::choice::{note_spare_held, spare, wanted};
use crate::slot::Slot;
use crate::threads::signal_stack;
use crate::{process, threads};

/// Moves the timers off whichever of our signals are about to be blocked for real.
fn make_way(blocked: u64) {
    let gives_up = blocked & bit(first()) != 0 && give_up_first();
    let holds = blocked & bit(spare()) != 0 && note_spare_held();
    if gives_up || holds {
        threads::move_timers();
        follow_timers();
    }
}

/// Stands in for `pthread_sigmask`. `change` makes the real call with the set that it is given,
/// and returns the old mask. The result is the old mask as the host believes it.
pub fn change_mask_for_host<E>(
    how: c_int,
    set: Option<u64>,
    change: impl Copy + FnOnce(Option<u64>) -> Result<u64, E>,
) -> Result<u64, E> {
    let Some(slot) = Slot::current() else { return change(set) };
    let (first, spare) = (bit(first()), bit(spare()));
    let hid_before = slot.blocks_spare.load(Relaxed);
    let asked = set.unwrap_or(0);
    let added = if how == libc::SIG_BLOCK || how == libc::SIG_SETMASK { asked } else { 0 };
    let hidden = if is_sweeping(added) { added & spare } else { 0 };
    let replaces = how == libc::SIG_SETMASK && set.is_some() || asked & spare != 0;
    let hides = if replaces { hidden != 0 } else { hid_before };
    if (hides != hid_before || added & (first | spare) != 0) && !process::is_own_process() {
        return change(set);
    }
    make_way(added & !hidden);
    // First, since a handler that runs within the call may never return.
    slot.blocks_spare.store(hides, Relaxed);
    let old = change(set.map(|set| set & !hidden))?;
    Ok(if hid_before && is_sweeping(old) { old | spare } else { old })
}

/// What we block, and the host does not, while one of its handlers runs on a small stack.
fn added_to_handlers_mask(mask: u64) -> u64 {
    let may_have_added = CHOICE.has_small_stacks.load(Relaxed) && !is_sweeping(mask);
    if !may_have_added || signal::stack().ss_flags & libc::SS_ONSTACK == 0 {
        return 0;
    }
    let spare = bit(spare());
    let held = if CHOICE.host_holds_spare.load(Relaxed) { spare } else { 0 };
    mask & (bit(wanted()) | spare) & !held
}

/// A new program inherits blocked and ignored signals, so for `exec` they are made real. The
/// kernel itself deletes the timers and their pending signals.
pub fn around_exec<T>(exec: impl FnOnce() -> T) -> T {
    let spare = spare();
    let mask = signal::mask();
    let (blocks, added) = (hides_spare(mask), added_to_handlers_mask(mask));
    let ignored =
        host_action(spare).map(|host| host.get()).filter(|host| host.handler == libc::SIG_IGN);
    if blocks && process::is_own_process() {
        signal::change_mask(libc::SIG_BLOCK, bit(spare));
    }
    let install = |action: Action| signal::swap_action(spare, Some(&action));
    let _ = ignored.map(install);
    if added != 0 {
        [wanted(), spare].into_iter().for_each(|signal| signal::discard(bit(signal) & added));
        signal::change_mask(libc::SIG_UNBLOCK, added);
    }
    let failure = exec();
    if added != 0 {
        signal::change_mask(libc::SIG_BLOCK, added);
    }
    let _ = ignored.map(|host| install(for_kernel(spare, host)));
    if blocks {
        signal::change_mask(libc::SIG_UNBLOCK, bit(spare));
    }
    failure
}

/// Stands in for `sigaltstack`: the host sees no stack but its own. `swap` makes the real call.
pub fn swap_signal_stack_for_host(
    new: Option<stack_t>,
    swap: impl FnOnce(Option<&stack_t>) -> Result<stack_t, c_int>,
) -> Result<stack_t, c_int> {
    /// A smaller stack may not hold even the kernel's frame, so ours stands in for it.
    const SMALLEST_USABLE: usize = 6 << 10;
    let is_removal = new.is_some_and(|new| new.ss_flags & libc::SS_DISABLE != 0);
    let unusable = new.filter(|new| {
        new.ss_flags == 0 && (libc::MINSIGSTKSZ..SMALLEST_USABLE).contains(&new.ss_size)
    });
    let is_own_process = new.is_some() && process::is_own_process();
    let needs_ours = is_own_process && (is_removal || unusable.is_some());
    let own = needs_ours.then(threads::current_signal_stack).flatten();
    if let Some(new) = new.filter(|_| is_own_process && !is_removal && own.is_none()) {
        note_host_stack(new.ss_size);
    }
    let old =
        signal_stack::as_shown(swap(own.map(signal_stack::SignalStack::get).or(new).as_ref())?);
    own.inspect(|own| own.stand_in_for(unusable));
    Ok(old)
}
