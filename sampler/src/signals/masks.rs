//! Keeps the spare signal open in threads that block everything, without their noticing. A host
//! that singles the spare out has a use for it, and blocks it for real.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use super::action::{self, Action};
use super::{
    FIRST_CHOICE, HAS_SMALL_STACKS, HOST_HOLDS_SPARE, SPARE, for_kernel, give_up_first_choice,
    host_action, note_spare_held, wanted,
};
use crate::sys::{self, bit};
use crate::threads::{self, Slot};

/// The signal below the spare is blocked only by those who block everything.
fn is_sweeping(mask: u64) -> bool {
    mask & bit(SPARE.load(Relaxed) - 1) != 0
}

/// Whether the host believes the spare to be blocked along with `real`. A handler's return, a
/// `siglongjmp` or a system call changes the mask behind our back, so our own note is not enough.
pub(super) fn hides_spare(real: u64) -> bool {
    is_sweeping(real) && Slot::current().is_some_and(|slot| slot.blocks_spare.load(Relaxed))
}

/// Moves the timers off whichever of our signals are about to be blocked for real.
fn make_way(blocked: u64) {
    let gives_up = blocked & bit(FIRST_CHOICE.load(Relaxed)) != 0 && give_up_first_choice();
    let holds = blocked & bit(SPARE.load(Relaxed)) != 0 && note_spare_held();
    if gives_up || holds {
        threads::move_timers_now();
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
    let (first, spare) = (bit(FIRST_CHOICE.load(Relaxed)), bit(SPARE.load(Relaxed)));
    let hid_before = slot.blocks_spare.load(Relaxed);
    let asked = set.unwrap_or(0);
    let added = if how == libc::SIG_BLOCK || how == libc::SIG_SETMASK { asked } else { 0 };
    let hidden = if is_sweeping(added) { added & spare } else { 0 };
    let replaces = how == libc::SIG_SETMASK && set.is_some() || asked & spare != 0;
    let hides = if replaces { hidden != 0 } else { hid_before };
    if (hides != hid_before || added & (first | spare) != 0) && !crate::is_own_process() {
        return change(set);
    }
    make_way(added & !hidden);
    // First, since a handler that runs within the call may never return.
    slot.blocks_spare.store(hides, Relaxed);
    let old = change(set.map(|set| set & !hidden))?;
    Ok(if hid_before && is_sweeping(old) { old | spare } else { old })
}

/// Returns whether the calling thread had blocked the spare along with everything else.
pub(crate) fn open_inherited_mask() -> bool {
    let inherited = sys::change_mask(libc::SIG_BLOCK, 0);
    let hidden = if is_sweeping(inherited) { inherited & bit(SPARE.load(Relaxed)) } else { 0 };
    if hidden != 0 {
        sys::change_mask(libc::SIG_UNBLOCK, hidden);
    }
    if inherited & bit(FIRST_CHOICE.load(Relaxed)) != 0 {
        give_up_first_choice();
    }
    if inherited & !hidden & bit(SPARE.load(Relaxed)) != 0 {
        note_spare_held();
    }
    hidden != 0
}

/// What we block, and the host does not, while one of its handlers runs on a small stack.
fn added_to_handlers_mask(mask: u64) -> u64 {
    let may_have_added = HAS_SMALL_STACKS.load(Relaxed) && !is_sweeping(mask);
    if !may_have_added || sys::swap_signal_stack(None).ss_flags & libc::SS_ONSTACK == 0 {
        return 0;
    }
    let spare = bit(SPARE.load(Relaxed));
    let held = if HOST_HOLDS_SPARE.load(Relaxed) { spare } else { 0 };
    mask & (bit(wanted()) | spare) & !held
}

/// A new program inherits blocked and ignored signals, so for `exec` they are made real. The
/// kernel itself deletes the timers and their pending signals.
pub fn around_exec<T>(exec: impl FnOnce() -> T) -> T {
    let spare = SPARE.load(Relaxed);
    let mask = sys::change_mask(libc::SIG_BLOCK, 0);
    let (blocks, added) = (hides_spare(mask), added_to_handlers_mask(mask));
    let ignored =
        host_action(spare).map(|host| host.get()).filter(|host| host.handler == libc::SIG_IGN);
    if blocks && crate::is_own_process() {
        sys::change_mask(libc::SIG_BLOCK, bit(spare));
    }
    let install = |action: Action| action::swap(spare, Some(&action));
    let _ = ignored.map(install);
    if added != 0 {
        [wanted(), spare].into_iter().for_each(|signal| sys::discard(bit(signal) & added));
        sys::change_mask(libc::SIG_UNBLOCK, added);
    }
    let failure = exec();
    if added != 0 {
        sys::change_mask(libc::SIG_BLOCK, added);
    }
    let _ = ignored.map(|host| install(for_kernel(spare, host)));
    if blocks {
        sys::change_mask(libc::SIG_UNBLOCK, bit(spare));
    }
    failure
}
