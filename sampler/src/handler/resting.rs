//! Samples of threads that wait in the kernel. Another thread walks their stacks, since a signal
//! would cut the wait short.

use stacktick_unwind::arch::{Context, syscall};
use stacktick_unwind::{Cursor, Step, modules, resting_context};

use super::labels::Labels;
use super::lanes;
use super::losses::Loss;
use super::sample::{Event, Occasion};
use super::stack::{Marker, Stack};
use super::trail::Trail;
use super::walk::{can_walk, walk_native, walk_other};
use crate::threads::{OtherThread, Sampled, Slot, Tag};
use crate::{signals, sys};

/// Where a thread entered the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rest {
    pub pc: usize,
    pub sp: usize,
}

pub enum Unsampled {
    Woke,
    /// The VM's walker works only on the thread itself: see [`ask_resting`].
    NeedsSignal,
    Lost(Loss),
}

fn occasion(Sampled { slot, tid }: Sampled, token: u32) -> Occasion {
    Occasion { event: Event::WALL, weight: 1, token: token.into(), tid, slot }
}

/// The sample is kept if afterwards the thread `has_not_run`.
pub fn sample_resting(
    thread: Sampled,
    rest: Rest,
    token: u32,
    has_not_run: impl FnOnce() -> bool,
) -> Result<(), Unsampled> {
    let other = OtherThread::new(thread.tid);
    can_walk(other).then_some(()).ok_or(Unsampled::NeedsSignal)?;
    observe(occasion(thread, token), other, rest, has_not_run, |top, stack| {
        walk_other(other, top, stack)
    })
}

/// For a thread that needs a signal and cannot take one. It gives the frames above the VM's.
pub fn sample_native_part(
    thread: Sampled,
    rest: Rest,
    token: u32,
    has_not_run: impl FnOnce() -> bool,
) -> Result<(), Unsampled> {
    signals::is_in_front_of_faults().then_some(()).ok_or(Unsampled::NeedsSignal)?;
    let other = OtherThread::new(thread.tid);
    observe(occasion(thread, token), other, rest, has_not_run, |mut top, stack| {
        if walk_native(&mut top, stack, |pc| !modules::is_loaded(pc)) != Step::Root {
            stack.push(Marker::BROKEN);
        }
    })
}

fn observe(
    occasion: Occasion,
    thread: OtherThread,
    rest: Rest,
    has_not_run: impl FnOnce() -> bool,
    walk: impl FnOnce(Cursor, &mut Stack),
) -> Result<(), Unsampled> {
    let claimed = lanes::claim().zip(Trail::of(occasion.slot));
    let (mut lane, trail) = claimed.ok_or(Unsampled::Lost(Loss::FullRing))?;
    let (context, labels) = (resting_context(rest.pc, rest.sp), Labels::copy_of(thread));
    occasion.fill(lane.room(), trail, labels.as_ref(), |stack| {
        walk(Cursor::at_signal(&context), stack)
    });
    has_not_run().then(|| lane.keep()).ok_or(Unsampled::Woke)
}

/// Has the thread sample itself, by a signal that passes for a timer's. `blocked` has a bit for
/// each signal that it blocks or waits for.
pub fn ask_resting(thread: Sampled, token: u32, blocked: u64) -> bool {
    let Some(signal) = signals::usable_despite(blocked) else { return false };
    let info = signals::timer_info(signal, Tag::for_rest(thread), token);
    let [process, tid] = [sys::process_id(), thread.tid].map(|id| id as usize);
    let arguments = [process, tid, signal as usize, &raw const info as usize];
    // SAFETY: the pointer is to a whole `siginfo_t`.
    unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) == 0 }
}

#[cold]
#[inline(never)]
pub(super) fn on_request(tag: Tag, token: u32, context: &Context) {
    let thread = Sampled { slot: tag.slot(), tid: tag.tid() };
    if let Some((slot, trail)) = Slot::at(thread.slot).zip(Trail::of(thread.slot)) {
        // The collector counts the time of a request that brings no sample.
        let _ = super::sample(occasion(thread, token), slot, trail, context);
    }
}
