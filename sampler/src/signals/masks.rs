//! Keeps the spare signal open in threads that block everything, without their noticing.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use super::action::{self, Action};
use super::{FIRST_CHOICE, SPARE, for_kernel, give_up_first_choice, host_action};
use crate::sys::{self, bit};
use crate::threads::Slot;

/// Stands in for `pthread_sigmask`. `change` makes the real call with the set that it is given,
/// and returns the old mask. The result is the old mask as the host believes it.
pub fn change_mask_for_host<E>(
    how: c_int,
    set: Option<u64>,
    change: impl FnOnce(Option<u64>) -> Result<u64, E>,
) -> Result<u64, E> {
    let Some(slot) = Slot::current() else { return change(set) };
    let (first, spare) = (bit(FIRST_CHOICE.load(Relaxed)), bit(SPARE.load(Relaxed)));
    let blocked_before = slot.blocks_spare.load(Relaxed);
    let asked = set.unwrap_or(0);
    let blocks = match (how, asked & spare != 0) {
        (libc::SIG_SETMASK, has_spare) if set.is_some() => has_spare,
        (libc::SIG_BLOCK, true) => true,
        (libc::SIG_UNBLOCK, true) => false,
        _ => blocked_before,
    };
    let adds = how != libc::SIG_UNBLOCK;
    let matters = blocks != blocked_before || adds && asked & (first | spare) != 0;
    if matters && !crate::is_own_process() {
        return change(set);
    }
    if adds && asked & first != 0 {
        give_up_first_choice();
    }
    let old = change(set.map(|set| if adds { set & !spare } else { set }))?;
    slot.blocks_spare.store(blocks, Relaxed);
    Ok(if blocked_before { old | spare } else { old })
}

/// Returns whether the calling thread had blocked the spare.
pub(crate) fn open_inherited_mask() -> bool {
    let spare = bit(SPARE.load(Relaxed));
    let inherited = sys::change_mask(libc::SIG_UNBLOCK, spare);
    if inherited & bit(FIRST_CHOICE.load(Relaxed)) != 0 {
        give_up_first_choice();
    }
    inherited & spare != 0
}

/// A new program inherits blocked and ignored signals, so for `exec` they are made real. The
/// kernel itself deletes the timers and their pending signals.
pub fn around_exec<T>(exec: impl FnOnce() -> T) -> T {
    let spare = SPARE.load(Relaxed);
    let blocks = Slot::current().is_some_and(|slot| slot.blocks_spare.load(Relaxed));
    let ignored =
        host_action(spare).map(|host| host.get()).filter(|host| host.handler == libc::SIG_IGN);
    if blocks && crate::is_own_process() {
        sys::change_mask(libc::SIG_BLOCK, bit(spare));
    }
    let install = |action: Action| action::swap(spare, Some(&action));
    let _ = ignored.map(install);
    let failure = exec();
    let _ = ignored.map(|host| install(for_kernel(spare, host)));
    if blocks {
        sys::change_mask(libc::SIG_UNBLOCK, bit(spare));
    }
    failure
}
