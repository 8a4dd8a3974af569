//! What the collector reads of the VM while that runs on: parked virtual threads, who holds a lock,
//! its stops and its areas. It calls nothing in the VM, and so never makes a thread wait.

mod areas;
mod classes;
mod containers;
mod java_threads;
mod locks;
mod parked;
mod safepoints;
mod stops;
pub mod variables;

use std::sync::atomic::Ordering::Relaxed;

use stacktick_events::onlooker::{
    Holder, LockId, Onlooker, Parked, Survey, Unsurveyed, WantedLock,
};
use stacktick_sampler::{RawFrame, STACK_SLOTS};
use stacktick_sys::with_std::*;

pub use self::areas::Areas;
use self::classes::Classes;
pub use self::locks::{awaited_by_current, awaited_by_thread};
pub use self::safepoints::Safepoints;
pub use self::stops::Stops;
use super::HotSpot;
use super::views::heap::Heap;

pub struct Outside {
    vm: &'static HotSpot,
    classes: Classes,
    /// Room for two walks.
    slots: Box<[[RawFrame; STACK_SLOTS]]>,
    /// As it was when locks were last named by their addresses.
    heap_of_ids: Option<Heap>,
}

impl Outside {
    pub fn new(vm: &'static HotSpot) -> Self {
        let slots = vec![RawFrame::default(); 2 * STACK_SLOTS].as_chunks().0.into();
        Self { vm, classes: Classes::default(), slots, heap_of_ids: None }
    }
}

impl Onlooker for Outside {
    fn parked(&mut self, survey: &Survey) -> Result<(Vec<Parked>, u64), Unsurveyed> {
        self.classes.update(self.vm.layout);
        self.vm.has_untracked_threads.store(self.classes.has_counting_root, Relaxed);
        if self.classes.virtual_thread.is_none() {
            return Ok((Vec::new(), 0));
        }
        let heap = Heap::open(self.vm.layout).ok_or(Unsurveyed::Moved)?;
        let (threads, mut work) = containers::virtual_threads(&heap, &self.classes, survey)?;
        let mut found = Vec::new();
        for (thread, crowd) in threads {
            let parked = self.read_parked(&heap, thread, survey.is_for_locks);
            work += if parked.is_some() { 16 } else { 0 };
            if work > survey.most_work {
                return Err(Unsurveyed::TooMany);
            }
            found.extend(parked.map(|parked| Parked { crowd, ..parked }));
        }
        self.heap_of_ids = Some(heap);
        heap.is_undisturbed().then_some((found, work)).ok_or(Unsurveyed::Moved)
    }

    fn wanted_by(&mut self, tid: u32) -> Option<WantedLock> {
        let heap = Heap::open(self.vm.layout)?;
        let thread = java_threads::all(self.vm.layout).find(|thread| thread.tid() == Some(tid))?;
        self.heap_of_ids = Some(heap);
        locks::wanted_by(&heap, thread).filter(|_| heap.is_undisturbed())
    }

    fn holder(&mut self, lock: LockId) -> Option<Holder> {
        let heap = Heap::open(self.vm.layout)?;
        self.find_holder(&heap, lock).filter(|_| heap.is_undisturbed())
    }
}
