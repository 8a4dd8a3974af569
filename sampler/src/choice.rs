//! Which signal the timers use, and what the host believes of its own signals.
//!
//! There are two to choose from. As soon as the host handles, ignores or blocks the first choice,
//! the timers move to the spare.

use core::ffi::c_int;

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use stacktick_sys::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use stacktick_sys::futex::Lock;
use stacktick_sys::signal::{self, Action, bit};

use crate::doorbell;
use crate::slot::Slot;

pub const SIGNALS: usize = 64;
/// How often we step in front of a handler that has taken the faults from us.
pub const GENERATIONS: usize = 4;

pub struct Choice {
    pub first: AtomicI32,
    pub spare: AtomicI32,
    /// The signal of the timers that run now, and the one that the actions are set up for.
    pub of_timers: AtomicI32,
    pub of_actions: AtomicI32,
    host_wants_first: AtomicBool,
    pub host_holds_spare: AtomicBool,
    pub has_small_stacks: AtomicBool,
    pub has_left_faults: AtomicBool,
    /// Held while actions are changed.
    pub lock: Lock<()>,
    /// What the host believes to be installed, for the signals in `known`.
    host_actions: [SharedAction; SIGNALS],
    pub known: AtomicU64,
    pub segv: Generations,
    pub bus: Generations,
}

/// The host's actions for a fault from before each time that it went round our hooks.
pub struct Generations {
    pub current: AtomicUsize,
    pub retired: [SharedAction; GENERATIONS],
}

// SAFETY: it holds only atomics and a lock, for which zero is valid.
pub static CHOICE: Choice = unsafe { core::mem::zeroed() };

pub fn first() -> c_int {
    CHOICE.first.load(Relaxed)
}

pub fn spare() -> c_int {
    CHOICE.spare.load(Relaxed)
}

pub fn host_action(signal: c_int) -> Option<&'static SharedAction> {
    CHOICE.host_actions.get((signal as usize).wrapping_sub(1))
}

/// The signal that timers should use.
pub fn wanted() -> c_int {
    if CHOICE.host_wants_first.load(SeqCst) { spare() } else { first() }
}

/// The spare, if we need it and the host waits for it, and so would take our signals for its own.
pub fn contested() -> Option<c_int> {
    let is_awaited =
        CHOICE.host_holds_spare.load(Relaxed) && !host_action(spare())?.get().has_handler();
    (is_awaited && wanted() == spare()).then(spare)
}

/// Returns whether this is news, as does [`note_spare_held`].
pub fn give_up_first() -> bool {
    announce(&CHOICE.host_wants_first)
}

pub fn note_spare_held() -> bool {
    announce(&CHOICE.host_holds_spare)
}

fn announce(fact: &AtomicBool) -> bool {
    let is_news = !fact.load(Relaxed) && !fact.swap(true, SeqCst);
    if is_news {
        doorbell::ring();
    }
    is_news
}

/// The signal below the spare is blocked only by those who block everything.
pub fn is_sweeping(mask: u64) -> bool {
    mask & bit(spare() - 1) != 0
}

/// Whether the host believes the spare to be blocked along with `real`. A handler's return, a
/// `siglongjmp` or a system call changes the mask behind our back, so our own note is not enough.
pub fn hides_spare(real: u64) -> bool {
    is_sweeping(real) && Slot::current().is_some_and(|slot| slot.blocks_spare.load(Relaxed))
}

/// Returns whether the calling thread had blocked the spare along with everything else.
pub fn open_inherited_mask() -> bool {
    let inherited = signal::mask();
    let hidden = if is_sweeping(inherited) { inherited & bit(spare()) } else { 0 };
    if hidden != 0 {
        signal::change_mask(libc::SIG_UNBLOCK, hidden);
    }
    if inherited & bit(first()) != 0 {
        give_up_first();
    }
    if inherited & !hidden & bit(spare()) != 0 {
        note_spare_held();
    }
    hidden != 0
}

/// An action that a handler may read while it is replaced. It may then see the old mask with the
/// new handler, which the host cannot tell from a race of its own.
pub struct SharedAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

impl SharedAction {
    pub fn get(&self) -> Action {
        let handler = self.handler.load(Acquire);
        Action { handler, flags: self.flags.load(Relaxed), mask: self.mask.load(Relaxed) }
    }

    pub fn set(&self, action: Action) {
        self.flags.store(action.flags, Relaxed);
        self.mask.store(action.mask, Relaxed);
        self.handler.store(action.handler, Release);
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_new_handler_never_has_the_old_flags() {
        check(3, || {
            let shared = host_action(1).unwrap();
            let (_, seen) =
                race(|| shared.set(Action { handler: 7, flags: 4, mask: 2 }), || shared.get());
            assert!(seen.handler == 0 || (seen.flags, seen.mask) == (4, 2));
        });
    }
}
