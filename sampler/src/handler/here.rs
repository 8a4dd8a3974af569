//! Samples that ordinary code takes of itself, as at an allocation.

use stacktick_unwind::{Cursor, arch};

use super::labels::Labels;
use super::lanes;
use super::losses::Loss;
use super::sample::{Event, Occasion};
use super::stack::Stack;
use super::trail::Trail;
use super::walk::walk;
use crate::threads::Slot;
use crate::{signals, sys};

/// Samples the calling function's stack, under the frames that `top` pushes. Returns false if the
/// sample had to be counted as lost.
#[inline(always)]
pub fn sample_here(event: Event, weight: u64, token: u64, top: impl FnOnce(&mut Stack)) -> bool {
    sample_from(Cursor::here(), event, weight, token, top)
}

#[inline(never)]
fn sample_from(
    cursor: Cursor,
    event: Event,
    weight: u64,
    token: u64,
    top: impl FnOnce(&mut Stack),
) -> bool {
    let slot = Slot::current().map_or(Slot::NONE, Slot::index);
    let occasion = Occasion { event, weight, token, tid: sys::thread_id(), slot };
    // No handler of the host's may find itself on the lane's stack, or jump out with the lane.
    let is_kept = signals::with_only_faults_open(|| {
        let (mut lane, trail) = (lanes::claim()?, Trail::of(slot)?);
        let (spare, room) = (lane.spare_stack(), lane.room());
        let work = || {
            occasion.fill(room, trail, Labels::current(), |stack| {
                top(stack);
                walk(cursor, None, stack);
            });
        };
        // SAFETY: the lane's stack is aligned, large enough, and ours while we hold the lane.
        unsafe { run_on(spare, work) };
        lane.keep();
        Some(())
    });
    is_kept.ok_or_else(|| Loss::FullRing.count(event, weight)).is_ok()
}

/// # Safety
/// As for [`arch::call_on_stack`].
unsafe fn run_on<W: FnOnce()>(stack_end: usize, work: W) {
    extern "C" fn run<W: FnOnce()>(work: usize) {
        // SAFETY: `run_on` passed this address, and waits for us.
        if let Some(work) = unsafe { &mut *(work as *mut Option<W>) }.take() {
            work();
        }
    }
    let mut work = Some(work);
    // SAFETY: the caller's promise.
    unsafe { arch::call_on_stack(&raw mut work as usize, run::<W>, stack_end) };
}
