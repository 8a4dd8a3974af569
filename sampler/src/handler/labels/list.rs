//! One thread's labels: a stack of keys and values.

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, compiler_fence};

use stacktick_sys::memory;

use crate::spans;

/// For all of a thread's labels, each of which takes its key, its value and their lengths.
pub const LABEL_BYTES: usize = 1024;
/// The two lengths follow the texts, so that the last label can be found from the end.
pub const LENGTHS: usize = 2 * size_of::<u16>();
/// A label inside so many others makes no span.
const DEEPEST_SPAN: usize = 8;

/// Only its own thread touches it, and that thread's handler. All zeros is empty.
#[repr(C)]
pub struct Labels<const BYTES: usize = LABEL_BYTES> {
    used: AtomicU32,
    /// How many of the innermost labels found no room.
    dropped: AtomicU32,
    depth: AtomicU32,
    /// In ticks, or 0 for a label that was put on while no spans were wanted.
    starts: [AtomicU64; DEEPEST_SPAN],
    bytes: UnsafeCell<[u8; BYTES]>,
}

impl Labels {
    /// Of labels of any size. It is worth something only if their thread has not run meanwhile.
    pub fn copy_from(address: usize) -> Option<Self> {
        let word = |offset| memory::read::<u32>(address + offset);
        let (used, dropped) = (word(offset_of!(Self, used))?, word(offset_of!(Self, dropped))?);
        let mut bytes = [0; LABEL_BYTES];
        memory::copy(address + offset_of!(Self, bytes), bytes.get_mut(..used as usize)?)?;
        let (depth, starts) = Default::default();
        Some(Self {
            used: used.into(),
            dropped: dropped.into(),
            depth,
            starts,
            bytes: bytes.into(),
        })
    }
}

impl<const BYTES: usize> Labels<BYTES> {
    /// From the C library's heap, and for its `free`. Null if there is no memory.
    pub fn allocate() -> *mut Self {
        // SAFETY: it takes only sizes.
        unsafe { libc::calloc(1, size_of::<Self>()) }.cast()
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    pub fn has_dropped(&self) -> bool {
        self.dropped.load(Relaxed) > 0
    }

    pub fn is_empty(&self) -> bool {
        self.published().is_empty() && !self.has_dropped()
    }

    #[inline(always)]
    pub fn has_room(&self, key: &[u8], value: &[u8]) -> bool {
        self.used.load(Relaxed) as usize + key.len() + value.len() + LENGTHS <= BYTES
    }

    #[inline(always)]
    pub fn published(&self) -> &[u8] {
        let used = BYTES.min(self.used.load(Acquire) as usize);
        // SAFETY: it is in bounds, and `push` writes only past `used`.
        unsafe { core::slice::from_raw_parts(self.start(), used) }
    }

    #[inline(always)]
    pub fn push(&self, key: &[u8], value: &[u8]) {
        let (mut used, dropped) = (self.used.load(Relaxed) as usize, self.dropped.load(Relaxed));
        if dropped > 0 || !self.has_room(key, value) {
            return self.dropped.store(dropped.saturating_add(1), Relaxed);
        }
        // The last pop must be seen before its bytes are overwritten.
        compiler_fence(SeqCst);
        for part in [key, value, &lengths(key, value)] {
            // SAFETY: the parts fit, as was checked, and the handler does not look past `used`.
            unsafe { ptr::copy_nonoverlapping(part.as_ptr(), self.start().add(used), part.len()) };
            used += part.len();
        }
        self.used.store(used as u32, Release);
        let depth = self.depth.load(Relaxed);
        self.depth.store(depth + 1, Relaxed);
        if let Some(start) = self.starts.get(depth as usize) {
            start.store(spans::start(), Relaxed);
        }
    }

    /// `vm_thread` is 0 but for a virtual thread's.
    #[inline(always)]
    pub fn pop(&self, vm_thread: u64) {
        if let Some(fewer) = self.dropped.load(Relaxed).checked_sub(1) {
            return self.dropped.store(fewer, Relaxed);
        }
        let Some(depth) = self.depth.load(Relaxed).checked_sub(1) else { return };
        let mut rest = LabelList(self.published());
        let (label, start) = (rest.next(), self.starts.get(depth as usize));
        if let Some((label, start @ 1..)) = label.zip(start.map(|start| start.load(Relaxed))) {
            spans::end_label(start, label, vm_thread);
        }
        self.depth.store(depth, Relaxed);
        self.used.store(rest.0.len() as u32, Relaxed);
    }

    /// Takes over the labels of a smaller list, while it is itself empty.
    pub fn adopt<const FEWER: usize>(&self, other: &Labels<FEWER>) {
        const { assert!(FEWER <= BYTES) };
        let bytes = other.published();
        // SAFETY: they fit, and nobody looks past `used`.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start(), bytes.len()) };
        for (own, start) in self.starts.iter().zip(&other.starts) {
            own.store(start.load(Relaxed), Relaxed);
        }
        self.depth.store(other.depth.load(Relaxed), Relaxed);
        self.used.store(bytes.len() as u32, Release);
    }
}

/// What follows a label's texts.
#[inline(always)]
pub fn lengths(key: &[u8], value: &[u8]) -> [u8; LENGTHS] {
    (key.len() as u32 | (value.len() as u32) << 16).to_le_bytes()
}

/// Keys and values, innermost first.
#[derive(Clone, Copy)]
pub struct LabelList<'a>(pub &'a [u8]);

impl<'a> Iterator for LabelList<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (rest, lengths) = self.0.split_last_chunk::<LENGTHS>()?;
        let lengths = u32::from_le_bytes(*lengths) as usize;
        let (rest, value) = rest.split_at_checked(rest.len().checked_sub(lengths >> 16)?)?;
        let (rest, key) = rest.split_at_checked(rest.len().checked_sub(lengths & 0xffff)?)?;
        self.0 = rest;
        Some((key, value))
    }
}
