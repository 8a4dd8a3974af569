//! Samples of threads that wait in the kernel. Another thread walks their stacks, since a signal
//! would cut the wait short.

use stacktick_unwind::arch::{Context, syscall};
use stacktick_unwind::{Cursor, resting_context};

use super::labels::Labels;
use super::lanes;
use super::losses::Loss;
use super::sample::{Event, Occasion};
use super::trail::Trail;
use super::walk::{can_walk, walk_other};
use crate::threads::{Descriptors, OtherThread, Sampled, Slot, Tag};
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
    descriptors: Option<Descriptors>,
    has_not_run: impl FnOnce() -> bool,
) -> Result<(), Unsampled> {
    let other = OtherThread::new(thread.tid, descriptors);
    can_walk(other).then_some(()).ok_or(Unsampled::NeedsSignal)?;
    let (mut lane, trail) =
        lanes::claim().zip(Trail::of(thread.slot)).ok_or(Unsampled::Lost(Loss::FullRing))?;
    let context = resting_context(rest.pc, rest.sp);
    occasion(thread, token).fill(lane.room(), trail, Labels::copy_of(other).as_ref(), |stack| {
        walk_other(other, Cursor::at_signal(&context), stack);
    });
    has_not_run().then(|| lane.keep()).ok_or(Unsampled::Woke)
}

/// Has the thread sample itself, by a signal that passes for a timer's.
pub fn ask_resting(thread: Sampled, token: u32) -> bool {
    let signal = signals::sampling();
    let info = signals::timer_info(signal, Tag::for_rest(thread), token);
    let arguments = [
        sys::process_id() as usize,
        thread.tid as usize,
        signal as usize,
        &raw const info as usize,
    ];
    // SAFETY: the pointer is to a whole `siginfo_t`.
    signals::contested().is_none()
        && unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) } == 0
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
