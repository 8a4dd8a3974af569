//! The raw frames of one sample.

use stacktick_unwind::modules::ModuleId;
use stacktick_unwind::{Cursor, NativeFrame};

use super::hints::Hints;
use super::marks::Marks;
use super::slots::{HALF, slot_of};
pub use super::slots::{MAX_FRAMES, STACK_SLOTS};

/// A walk gives up here, in case it is going round in a circle.
const MAX_DEPTH: usize = 1 << 20;
const KIND_SHIFT: u32 = 56;

/// A kind, a subject of 56 bits such as an address, and a word of detail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct RawFrame(u64, u64);

/// The number of a `stacktick_profile::Marker`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker(pub u8);

impl Marker {
    pub const NO_JAVA_FRAME: Self = Self(0);
    pub const GC_ACTIVE: Self = Self(2);
    pub const UNKNOWN_STATE: Self = Self(7);
    pub const DEOPT: Self = Self(9);
    pub const SAFEPOINT: Self = Self(10);
    pub const TRUNCATED: Self = Self(32);
    pub const BROKEN: Self = Self(33);
}

impl RawFrame {
    const NATIVE: u8 = 0;
    const MARKER: u8 = 1;
    /// Each of a VM's walkers has kinds of its own from here on, which only its resolver reads.
    pub const FIRST_VM_KIND: u8 = 16;

    #[inline(always)]
    pub fn new(kind: u8, subject: usize, detail: u64) -> Self {
        Self(u64::from(kind) << KIND_SHIFT | subject as u64 & ((1 << KIND_SHIFT) - 1), detail)
    }

    pub fn kind(self) -> u8 {
        (self.0 >> KIND_SHIFT) as u8
    }

    pub fn subject(self) -> usize {
        (self.0 & ((1 << KIND_SHIFT) - 1)) as usize
    }

    pub fn detail(self) -> u64 {
        self.1
    }

    pub fn as_native(self) -> Option<NativeFrame> {
        let module = self.1.checked_sub(1).map(|id| ModuleId(id as u16));
        (self.kind() == Self::NATIVE).then_some(NativeFrame { module, address: self.subject() })
    }

    pub fn as_marker(self) -> Option<Marker> {
        (self.kind() == Self::MARKER).then_some(Marker(self.1 as u8))
    }
}

impl From<NativeFrame> for RawFrame {
    #[inline(always)]
    fn from(frame: NativeFrame) -> Self {
        Self::new(Self::NATIVE, frame.address, frame.module.map_or(0, |id| u64::from(id.0) + 1))
    }
}

impl From<Marker> for RawFrame {
    fn from(marker: Marker) -> Self {
        Self::new(Self::MARKER, 0, marker.0.into())
    }
}

/// Takes frames innermost first.
pub struct Stack<'a> {
    slots: &'a mut [RawFrame; STACK_SLOTS],
    depth: usize,
    hints: &'a Hints,
    hint_count: usize,
    /// Only a dump has them.
    marks: Option<&'a mut Marks>,
    /// Tells a VM's resolver which of the VM's threads ran, such as a virtual one. 0 for none.
    pub vm_thread: u64,
}

impl<'a> Stack<'a> {
    /// In the `vm_thread` of a virtual thread, above its id.
    pub const VIRTUAL: u64 = 1 << 63;

    #[inline(always)]
    pub(crate) fn new(slots: &'a mut [RawFrame; STACK_SLOTS], hints: &'a Hints) -> Self {
        Self { slots, depth: 0, hints, hint_count: 0, marks: None, vm_thread: 0 }
    }

    /// The frames that `walk` pushes, outside any sample.
    pub fn collect(
        slots: &'a mut [RawFrame; STACK_SLOTS],
        walk: impl FnOnce(&mut Stack),
    ) -> &'a [RawFrame] {
        let mut stack = Stack::new(slots, Hints::spare());
        walk(&mut stack);
        let count = stack.finish();
        slots.get(..count.into()).unwrap_or_default()
    }

    pub(crate) fn with_marks(self, marks: &'a mut Marks) -> Self {
        Self { marks: Some(marks), ..self }
    }

    #[inline(always)]
    pub fn push(&mut self, frame: impl Into<RawFrame>) {
        if let Some(slot) = self.slots.get_mut(slot_of(self.depth)) {
            *slot = frame.into();
        }
        self.depth += 1;
    }

    /// Says where the next frame to be pushed stands, which a stack dump shows.
    #[inline(always)]
    pub fn mark(&mut self, frame: &Cursor) {
        if let Some(marks) = &mut self.marks {
            marks.set(self.depth, frame.pc, frame.sp);
        }
    }

    /// Says that the thread's next walk is likely to need this memory or code too.
    #[inline(always)]
    pub fn hint(&mut self, address: usize) {
        self.hints.set(self.hint_count, address);
        self.hint_count += 1;
    }

    /// How many frames were pushed.
    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    pub fn is_endless(&self) -> bool {
        self.depth >= MAX_DEPTH
    }

    /// Takes back the frames from `depth` on, unless earlier ones have been overwritten since.
    pub fn rewind(&mut self, depth: usize) {
        if self.depth <= MAX_FRAMES || depth <= HALF {
            self.marks.iter_mut().for_each(|marks| marks.clear(depth..=self.depth));
            self.depth = self.depth.min(depth);
        }
    }

    /// Lends the free slots to `fill`, which returns how many it used.
    pub fn extend_with(&mut self, fill: impl FnOnce(&mut [RawFrame]) -> usize) {
        let free = self.slots.get_mut(self.depth..MAX_FRAMES).unwrap_or_default();
        self.depth += free.len().min(fill(free));
    }

    /// Puts the frames in order, and counts them.
    #[inline(always)]
    pub(crate) fn finish(self) -> u16 {
        self.hints.end_at(self.hint_count);
        if self.depth <= MAX_FRAMES { self.depth as u16 } else { self.truncate() }
    }

    #[cold]
    fn truncate(self) -> u16 {
        let (_, outer) = self.slots.split_at_mut(HALF);
        outer.split_at_mut(HALF).0.rotate_left(self.depth % HALF);
        outer.copy_within(..HALF, 1);
        self.slots[HALF] = Marker::TRUNCATED.into();
        STACK_SLOTS as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(depth: usize) -> Vec<RawFrame> {
        let mut slots = [RawFrame::default(); STACK_SLOTS];
        Stack::collect(&mut slots, |stack| frames(0..depth).for_each(|it| stack.push(it))).to_vec()
    }

    fn frames(numbers: core::ops::Range<usize>) -> impl Iterator<Item = RawFrame> {
        numbers.map(|number| RawFrame::new(RawFrame::FIRST_VM_KIND, number, 0))
    }

    #[test]
    fn a_stack_at_the_limit_is_whole() {
        assert!(kept(MAX_FRAMES).into_iter().eq(frames(0..MAX_FRAMES)));
    }

    #[test]
    fn a_deeper_stack_keeps_both_ends() {
        for depth in [MAX_FRAMES + 1, 5000, 3 * HALF, 100_001] {
            let ends = frames(0..HALF)
                .chain([Marker::TRUNCATED.into()])
                .chain(frames(depth - HALF..depth));
            assert!(kept(depth).into_iter().eq(ends), "at depth {depth}");
        }
    }
}
