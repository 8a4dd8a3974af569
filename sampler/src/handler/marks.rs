//! Where the frames of a dumped stack stand. This runs in the handler.

use super::slots::{STACK_SLOTS, slot_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub pc: usize,
    /// 0 for a frame that waits in the heap.
    pub sp: usize,
    /// Those of the caller, or zeros if the walk did not reach it.
    pub return_pc: usize,
    pub caller_sp: usize,
    /// Slots are never cleared, so each says which walk and depth it is about.
    stamp: (u32, u32),
}

pub(crate) struct Marks {
    walk: u32,
    slots: [Mark; STACK_SLOTS],
}

impl Marks {
    /// Forgets the earlier walks.
    pub fn begin(&mut self) {
        self.walk = self.walk.wrapping_add(1);
    }

    #[cold]
    #[inline(never)]
    pub fn set(&mut self, depth: usize, pc: usize, sp: usize) {
        // The first place that the walk reaches is the caller, though it may give no frame.
        let callee = depth.wrapping_sub(1);
        if self.get(callee).is_some_and(|callee| callee.return_pc == 0)
            && let Some(callee) = self.slots.get_mut(slot_of(callee))
        {
            (callee.return_pc, callee.caller_sp) = (pc, sp);
        }
        if let Some(slot) = self.slots.get_mut(slot_of(depth)) {
            *slot = Mark { pc, sp, return_pc: 0, caller_sp: 0, stamp: (self.walk, depth as u32) };
        }
    }

    /// For frames that were taken back.
    #[cold]
    pub fn clear(&mut self, depths: core::ops::RangeInclusive<usize>) {
        for depth in depths.take(STACK_SLOTS) {
            if let Some(slot) = self.slots.get_mut(slot_of(depth)) {
                slot.stamp.1 = u32::MAX - 1;
            }
        }
    }

    pub fn get(&self, depth: usize) -> Option<Mark> {
        self.slots.get(slot_of(depth)).copied().filter(|it| it.stamp == (self.walk, depth as u32))
    }
}
