//! Walking a stack: natively, or by the VM that the process runs.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use stacktick_sys::tls::OtherThread;
use stacktick_unwind::arch::{Context, WORD};
use stacktick_unwind::{Cursor, Step};

use super::stack::{Marker, Stack};

/// A VM's half of the signal handler. It must not allocate, lock, panic or use `thread_local!`,
/// and must read the VM's memory through `stacktick_sys::memory`.
pub trait Walker: Sync {
    /// Pushes all frames of the calling thread, native ones too, from `top` outwards. A stack
    /// that cannot be finished ends with a [`Marker`].
    fn walk(&'static self, top: Cursor, context: Option<&Context>, stack: &mut Stack);

    /// Whether [`Self::walk_other`] works for this thread.
    fn can_walk(&self, _thread: OtherThread) -> bool {
        false
    }

    /// As [`Self::walk`], for a thread that is blocked in the kernel, and that may wake at any moment.
    fn walk_other(&'static self, _thread: OtherThread, _top: Cursor, _stack: &mut Stack) {}
}

/// The outer parts of a stack go cold, and the CPU does not foresee a stride as long as this.
const LARGE_FRAME: usize = 256;

static WALKER: AtomicPtr<&'static dyn Walker> = AtomicPtr::new(ptr::null_mut());

pub fn set_walker(walker: &'static &'static dyn Walker) {
    WALKER.store(ptr::from_ref(walker).cast_mut(), Release);
}

#[inline(always)]
pub(super) fn prefetch() {
    stacktick_unwind::arch::prefetch(WALKER.as_ptr() as usize);
}

#[inline(always)]
fn walker() -> Option<&'static &'static dyn Walker> {
    // SAFETY: the pointer is null or was made from a static reference.
    unsafe { WALKER.load(Acquire).as_ref() }
}

pub(crate) fn can_walk(thread: OtherThread) -> bool {
    walker().is_none_or(|walker| walker.can_walk(thread))
}

pub(crate) fn walk_other(thread: OtherThread, top: Cursor, stack: &mut Stack) {
    match walker() {
        Some(walker) => walker.walk_other(thread, top, stack),
        None => walk(top, None, stack),
    }
}

#[inline(always)]
pub(crate) fn walk(mut top: Cursor, context: Option<&Context>, stack: &mut Stack) {
    if let Some(walker) = walker() {
        stack.hint(ptr::from_ref(walker) as usize);
        walker.walk(top, context, stack);
    } else if walk_native(&mut top, stack, |_| false) == Step::Failed {
        stack.push(Marker::BROKEN);
    }
}

/// Pushes native frames until the root, a failure, or a pc that `is_foreign`, which gives
/// [`Step::Caller`] and leaves the cursor there.
#[inline(always)]
pub fn walk_native(
    cursor: &mut Cursor,
    stack: &mut Stack,
    is_foreign: impl Fn(usize) -> bool,
) -> Step {
    let mut hinted_sp = cursor.sp;
    while !is_foreign(cursor.pc) {
        stack.hint(cursor.rule_address());
        if cursor.sp.wrapping_sub(hinted_sp) > LARGE_FRAME {
            hinted_sp = cursor.sp;
            stack.hint(cursor.sp - WORD);
        }
        stack.mark(cursor);
        let (frame, step) = cursor.step();
        if let Some(frame) = frame {
            stack.push(frame);
        }
        if step != Step::Caller {
            return step;
        }
        if stack.is_endless() {
            return Step::Failed;
        }
    }
    stack.mark(cursor);
    Step::Caller
}
