//! One virtual thread that has no carrier. It may get one at any moment, so what is read of it counts
//! only if a second walk finds the same frames, and its state is unchanged.

use stacktick_events::onlooker::Parked;
use stacktick_sampler::{Stack, virtual_labels};
use stacktick_sys::memory::{order_reads, read};
use stacktick_sys::with_std::*;

use super::classes::{BLOCKED, PARKED, RUNNABLE};
use super::{Outside, locks};
use crate::jvm::hotspot::views::fields::Field;
use crate::jvm::hotspot::views::frames::VmThread;
use crate::jvm::hotspot::views::heap::{Heap, Object};
use crate::jvm::hotspot::walk;

const LONGEST_NAME: usize = 256;

impl Outside {
    /// `None` also for one that waits for no lock, if it `must_want_lock`.
    pub(super) fn read_parked(
        &mut self,
        heap: &Heap,
        thread: Object,
        must_want_lock: bool,
    ) -> Option<Parked> {
        let place = thread.place_of(Field::VirtualState)?;
        let before = read(place)?;
        let state = self.classes.unmounted(before)?;
        order_reads();
        let lock =
            (state & (PARKED | RUNNABLE) != 0).then(|| locks::blocker_of(heap, thread)).flatten();
        if must_want_lock && lock.is_none() {
            return None;
        }
        let id = read(thread.place_of(Field::ThreadId)?)?;
        let (vm_thread, code) = (VmThread::Virtual { id }.encode(), self.vm.code.get()?);
        let continuation = heap.field(thread, Field::OwnContinuation).ok()??;
        let walk =
            |stack: &mut Stack| walk::run_parked(self.vm.layout, code, heap, continuation, stack);
        let [first, second] = &mut *self.slots else { return None };
        let frames = Stack::collect(first, walk);
        let labels = virtual_labels::copy_of(vm_thread).map(|it| it.published().to_vec());
        order_reads();
        let is_same = frames == Stack::collect(second, walk);
        order_reads();
        (is_same && read(place) == Some(before)).then_some(())?;

        let mut buffer = [0; LONGEST_NAME];
        let name =
            heap.field(thread, Field::ThreadName).ok()?.and_then(|it| heap.string(it, &mut buffer));
        let name = String::from_utf16_lossy(name.unwrap_or_default());
        let name = self.vm.threads.note_parked(id, name);
        let (frames, labels) = (frames.to_vec(), labels.unwrap_or_default());
        Some(Parked {
            vm_thread,
            name,
            frames,
            labels,
            state,
            is_runnable: state == RUNNABLE,
            is_blocked: state == BLOCKED,
            lock,
            crowd: 1,
        })
    }
}
