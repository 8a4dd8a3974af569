//! Off-CPU samples, of threads that are blocked in the kernel. Another thread walks their stacks,
//! since a signal would cut the wait short.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::arch::Sleep;
use stacktick_sys::time::Timer;
use stacktick_sys::tls::OtherThread;
use stacktick_sys::{loader, memory};
use stacktick_unwind::{Cursor, Step, blocked_context};

use crate::handler::hints::Hints;
use crate::handler::labels::Labels;
use crate::handler::lanes;
use crate::handler::losses::Loss;
use crate::handler::sample::{Event, Occasion};
use crate::handler::stack::{Marker, Stack};
use crate::handler::walk::{can_walk, walk_native, walk_other};
use crate::signals;
use crate::slot::{Sampled, Slot, Tag};

pub enum Unsampled {
    Woke,
    /// The VM's walker works only on the thread itself: see [`Blocked::ask`].
    NeedsSignal,
    Lost(Loss),
}

/// One wait of one thread.
#[derive(Clone, Copy)]
pub struct Blocked {
    pub thread: Sampled,
    pub sleep: Sleep,
    /// What its sample will carry.
    pub event: Event,
    pub token: u32,
}

impl Blocked {
    /// The sample is kept if afterwards the thread `has_not_run`.
    pub fn sample(self, has_not_run: impl FnOnce() -> bool) -> Result<(), Unsampled> {
        let other = OtherThread::new(self.thread.tid);
        if !can_walk(other) {
            return Err(Unsampled::NeedsSignal);
        }
        self.observe(other, has_not_run, |top, stack| walk_other(other, top, stack))
    }

    /// For a thread that needs a signal and cannot take one. It gives the frames above the VM's.
    pub fn sample_native_part(self, has_not_run: impl FnOnce() -> bool) -> Result<(), Unsampled> {
        if !signals::sees_faults_first() {
            return Err(Unsampled::NeedsSignal);
        }
        self.observe(OtherThread::new(self.thread.tid), has_not_run, |mut top, stack| {
            if walk_native(&mut top, stack, |pc| !loader::is_loaded(pc)) != Step::Root {
                stack.push(Marker::BROKEN);
            }
        })
    }

    fn observe(
        self,
        other: OtherThread,
        has_not_run: impl FnOnce() -> bool,
        walk: impl FnOnce(Cursor, &mut Stack),
    ) -> Result<(), Unsampled> {
        memory::order_reads();
        let claimed = lanes::claim().zip(Hints::of(self.thread.slot));
        let (mut lane, hints) = claimed.ok_or(Unsampled::Lost(Loss::FullRing))?;
        let (context, labels) =
            (blocked_context(self.sleep.pc, self.sleep.sp), Labels::copy_of(other));
        let walk = |stack: &mut Stack| walk(Cursor::at_signal(&context), stack);
        Occasion::on_request(self.thread, self.event, self.token.into()).fill(
            lane.buffer(),
            hints,
            labels.as_ref(),
            walk,
        );
        memory::order_reads();
        has_not_run().then(|| lane.keep()).ok_or(Unsampled::Woke)
    }

    /// Has the thread take a `wall` sample of itself, unless the timer is dropped first. `mask` has a bit for each
    /// signal that it blocks or waits for.
    pub fn ask(self, mask: u64) -> Option<Timer> {
        let signal = signals::usable_despite(mask)?;
        Slot::at(self.thread.slot)?.blocked_token.store(self.token, Relaxed);
        Timer::once(self.thread.tid, (signal, Tag::for_blocked(self.thread).0)).ok()
    }
}
