//! Samples that ordinary code takes of itself, as at an allocation.

use stacktick_sys::{signal, thread};
use stacktick_unwind::{Cursor, arch};

use super::hints::Hints;
use super::labels::{LabelList, Labels};
use super::lanes::{self, Claim, Header, Record};
use super::losses::Loss;
use super::sample::{Event, Occasion};
use super::stack::{RawFrame, Stack};
use super::walk::walk;
use crate::slot::Slot;

/// Samples the calling thread, whose frames `walk` pushes. Returns false if the sample had to be
/// counted as lost.
pub fn sample_here(event: Event, weight: u64, token: u64, walk: impl FnOnce(&mut Stack)) -> bool {
    let is_kept = fill_buffer(event, (weight, token), walk, Claim::keep);
    is_kept.ok_or_else(|| Loss::FullRing.count(event, weight)).is_ok()
}

/// Only lends the sample to `copy`, for [`submit`] to take later. Does nothing if no lane is free.
pub fn capture_here(event: Event, walk: impl FnOnce(&mut Stack), copy: impl FnOnce(Record)) {
    fill_buffer(event, (0, 0), walk, |mut lane| copy(lane.buffer().record()));
}

/// Returns false if the rings are full.
pub fn submit(record: Record) -> bool {
    let Some(mut lane) = lanes::claim() else { return false };
    lane.buffer().copy_from(record);
    lane.keep();
    true
}

/// As [`submit`], on a thread of the host's, whose handlers must not jump out with the lane.
pub fn submit_here(record: Record) -> bool {
    signal::with_mask(libc::SIG_SETMASK, !signal::FAULTS, || submit(record))
}

/// As [`submit`], for a virtual thread that has no carrier.
pub fn submit_parked(
    (event, weight, token): (Event, u64, u64),
    vm_thread: u64,
    frames: &[RawFrame],
    labels: LabelList,
) -> bool {
    let mut header = Header::outside_rings(0, arch::ticks(), vm_thread);
    (header.event, header.weight, header.token) = (event, weight, token);
    (header.slot, header.flags) = (Slot::NONE, Header::IS_PARKED);
    submit(Record { header: &header, frames, labels })
}

/// Pushes the frames from `top` outwards, which must be of the calling thread.
pub fn walk_from(top: Cursor, stack: &mut Stack) {
    walk(top, None, stack);
}

#[inline(never)]
fn fill_buffer(
    event: Event,
    (weight, token): (u64, u64),
    walk: impl FnOnce(&mut Stack),
    finish: impl FnOnce(Claim),
) -> Option<()> {
    let slot = Slot::current().map_or(Slot::NONE, Slot::index);
    let occasion = Occasion { event, weight, token, tid: thread::id(), slot };
    // No handler of the host's may find itself on the lane's stack, or jump out with the lane.
    signal::with_mask(libc::SIG_SETMASK, !signal::FAULTS, || {
        let (mut lane, hints) = (lanes::claim()?, Hints::of(slot)?);
        let (spare, buffer) = (lane.spare_stack(), lane.buffer());
        // SAFETY: the lane's stack is aligned, large enough, and ours while we hold the lane.
        unsafe { run_on(spare, || _ = occasion.fill(buffer, hints, Labels::current(), walk)) };
        finish(lane);
        Some(())
    })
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
