//! Gives the walk enough stack, wherever the signal was delivered.

use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::Range;
use core::ptr;

use stacktick_sys::signal::{self, FAULTS};
use stacktick_unwind::arch::{self, Context, Register};

/// For the walk, and for the kernel's frame and the handler of a fault within it.
const ENOUGH: usize = 24 << 10;
/// What will do for a native walk, when there is no other way.
const BARELY_ENOUGH: usize = 10 << 10;
/// More than the kernel's largest signal frame, with AMX state, and our entry's frames.
const LARGEST_SAVED: usize = 16 << 10;

struct Job<'a, W> {
    /// Moved to the spare stack with the job, so it must not borrow from the handler's frames.
    work: ManuallyDrop<W>,
    context: &'a Context,
    /// What a fault would overwrite: see `run_on_spare`.
    exposed_end: Option<usize>,
}

/// `spare` is the end of a stack that nothing else uses. Returns false if there is no safe way.
#[inline(always)]
pub fn run(context: &Context, spare: usize, work: impl FnOnce(&Context)) -> bool {
    // Otherwise a guarded read would be fatal. The mask is put back when the handler returns.
    if context.blocked() & FAULTS != 0 {
        signal::change_mask(libc::SIG_UNBLOCK, FAULTS);
    }
    let signal_stack = context.signal_stack();
    if signal_stack.contains(&context.address()) && context.address() - signal_stack.start > ENOUGH
    {
        work(context);
        return true;
    }
    switch(context, signal_stack, spare, work)
}

#[inline(never)]
fn switch<W: FnOnce(&Context)>(
    context: &Context,
    signal_stack: Range<usize>,
    spare: usize,
    work: W,
) -> bool {
    if signal_stack.contains(&context.get(Register::SP)) {
        // The host's own handler is running there, and a fault would overwrite its frames.
        let has_room = context.address() - signal_stack.start > BARELY_ENOUGH;
        return has_room.then(|| work(context)).is_some();
    }
    let exposed_end = signal_stack.contains(&context.address()).then_some(signal_stack.end);
    let mut job = Job { work: ManuallyDrop::new(work), context, exposed_end };
    // SAFETY: the lane's stack is aligned, large enough, and ours while we hold the lane.
    unsafe { arch::call_on_stack(&raw mut job as usize, run_on_spare::<W>, spare) };
    true
}

/// Once we have left a signal stack, the kernel thinks it free, and delivers a guarded read's
/// fault over the frames that we left there. So they are saved, and put back afterwards.
extern "C" fn run_on_spare<W: FnOnce(&Context)>(job: usize) {
    /// How far below the job the frames of `switch` and `call_on_stack` may reach.
    const BELOW_JOB: usize = 256;
    // SAFETY: `switch` passed its job, and does not touch it again.
    let Job { work, context, exposed_end } = unsafe { ptr::read(job as *const Job<W>) };
    let work = ManuallyDrop::into_inner(work);
    let Some(end) = exposed_end else { return work(context) };
    let start = job.saturating_sub(BELOW_JOB).max(context.signal_stack().start);
    let size = end.saturating_sub(start).min(LARGEST_SAVED);
    let (context, mut saved) = (*context, MaybeUninit::<[u8; LARGEST_SAVED]>::uninit());
    // SAFETY: the range lies in this thread's signal stack, and `saved` is large enough.
    unsafe { ptr::copy_nonoverlapping((end - size) as *const u8, saved.as_mut_ptr().cast(), size) };
    work(&context);
    // SAFETY: as above; the frames get back the very bytes that they had.
    unsafe { ptr::copy_nonoverlapping(saved.as_ptr().cast(), (end - size) as *mut u8, size) };
}
