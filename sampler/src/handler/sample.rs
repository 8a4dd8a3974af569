//! Fills a lane's buffer with one sample.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_unwind::arch;

use super::hints::Hints;
use super::labels::Labels;
use super::lanes::{Buffer, Header};
use super::stack::Stack;
use crate::slot::{Sampled, Slot};

/// What a sample measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Event(u8);

impl Event {
    pub const CPU: Self = Self(0);
    pub const WALL: Self = Self(1);
    pub const ALLOC: Self = Self(2);
    pub const LOCK: Self = Self(3);
    /// Of a thread that holds a lock which another waits for.
    pub const HOLDER: Self = Self(4);
    /// Of a thread that a VM is waiting for, in order to pause.
    pub const PAUSE: Self = Self(5);
    pub const MALLOC: Self = Self(6);
    /// Of a call that maps memory, or starts a thread.
    pub const MAPPING: Self = Self(7);
    /// No sample, but a span that has ended.
    pub const SPAN: Self = Self(8);
    /// No sample either, but a change of the address space.
    pub const RANGE: Self = Self(9);
    pub(crate) const ALL: [Self; 8] = [
        Self::CPU,
        Self::WALL,
        Self::ALLOC,
        Self::LOCK,
        Self::HOLDER,
        Self::PAUSE,
        Self::MALLOC,
        Self::MAPPING,
    ];

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// All of a sample that is known before the walk.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub event: Event,
    pub weight: u64,
    pub token: u64,
    pub tid: u32,
    pub slot: u16,
}

impl Occasion {
    pub fn on_request(Sampled { slot, tid }: Sampled, event: Event, token: u64) -> Self {
        Self { event, weight: 1, token, tid, slot }
    }

    /// Returns how many frames `walk` pushed.
    #[inline(always)]
    pub fn fill(
        self,
        buffer: &mut Buffer,
        hints: &Hints,
        labels: Option<&Labels>,
        walk: impl FnOnce(&mut Stack),
    ) -> usize {
        let (ticks, mut stack) = (arch::ticks(), Stack::new(&mut buffer.frames, hints));
        walk(&mut stack);
        Slot::at(self.slot).inspect(|slot| slot.has_samples.store(true, Relaxed));
        let (depth, vm_thread, frames) = (stack.depth(), stack.vm_thread, stack.finish());
        let Self { event, weight, token, tid, slot } = self;
        buffer.header =
            Header { ticks, weight, vm_thread, token, tid, slot, frames, event, ..Header::EMPTY };
        let outermost = buffer.frames.get(usize::from(frames).wrapping_sub(1));
        if outermost.is_some_and(|frame| frame.as_marker().is_some()) {
            buffer.header.flags = Header::HAS_FAILED;
        }
        if vm_thread & Stack::VIRTUAL != 0 {
            buffer.append_virtual_labels();
        }
        if let Some(labels) = labels {
            buffer.append_labels(labels);
        }
        depth
    }
}
