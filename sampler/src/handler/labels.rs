//! A thread's labels: a stack of keys and values, which the handler copies into each sample.
//!
//! Nothing is interned, so a label with a new value each time, such as a trace id, costs no more
//! than any other and leaves nothing behind. A program without labels pays for one load.

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use stacktick_sys::memory;
use stacktick_sys::tls::{Key, OtherThread};

/// For all of a thread's labels, each of which takes its key, its value and their lengths.
pub const LABEL_BYTES: usize = 1024;
/// The two lengths follow the texts, so that the last label can be found from the end.
const LENGTHS: usize = 2 * size_of::<u16>();

static KEY: Key = Key::new();

/// Only its own thread touches it, and that thread's handler. All zeros is empty.
#[repr(C)]
pub struct Labels {
    used: AtomicUsize,
    /// How many of the innermost labels found no room.
    dropped: AtomicUsize,
    bytes: UnsafeCell<[u8; LABEL_BYTES]>,
}

impl Labels {
    #[inline(always)]
    pub(super) fn current() -> Option<&'static Self> {
        // SAFETY: the key's value is from `create`, and is made null before it is freed.
        KEY.get().map(|labels| unsafe { &*(labels as *const Self) })
    }

    /// It is worth something only if the thread has not run meanwhile.
    pub(crate) fn copy_of(thread: OtherThread) -> Option<Self> {
        let address = KEY.of(thread)?;
        let word = |offset| memory::read::<usize>(address + offset).map(AtomicUsize::new);
        let mut bytes = [0; LABEL_BYTES];
        memory::copy(address + offset_of!(Self, bytes), &mut bytes)?;
        let (used, dropped) = (word(offset_of!(Self, used))?, word(offset_of!(Self, dropped))?);
        Some(Self { used, dropped, bytes: bytes.into() })
    }

    #[cold]
    fn create() -> Option<&'static Self> {
        // The destructor is the C library's own, since a library that links us may be unloaded.
        // SAFETY: `free` takes what `calloc` gives, and zeros are valid labels.
        unsafe {
            let labels = libc::calloc(1, size_of::<Self>());
            if !KEY.create(Some(libc::free)) || !KEY.set(labels as usize) {
                libc::free(labels);
            }
        }
        Self::current()
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    pub(super) fn has_dropped(&self) -> bool {
        self.dropped.load(Relaxed) > 0
    }

    #[inline(always)]
    pub(super) fn published(&self) -> &[u8] {
        let used = self.used.load(Acquire).min(LABEL_BYTES);
        // SAFETY: it is in bounds, and `push_label` writes only past `used`.
        unsafe { core::slice::from_raw_parts(self.start(), used) }
    }
}

/// Labels the calling thread's samples until the matching [`pop_label`].
#[inline]
pub fn push_label(key: &[u8], value: &[u8]) {
    let Some(labels) = Labels::current().or_else(Labels::create) else { return };
    let (mut used, dropped) = (labels.used.load(Relaxed), labels.dropped.load(Relaxed));
    if dropped > 0 || used + key.len() + value.len() + LENGTHS > LABEL_BYTES {
        return labels.dropped.store(dropped + 1, Relaxed);
    }
    // The last pop must be seen before its bytes are overwritten.
    compiler_fence(core::sync::atomic::Ordering::SeqCst);
    let lengths = (key.len() as u32 | (value.len() as u32) << 16).to_le_bytes();
    for part in [key, value, &lengths] {
        // SAFETY: the parts fit, as was checked, and the handler does not look past `used`.
        unsafe { ptr::copy_nonoverlapping(part.as_ptr(), labels.start().add(used), part.len()) };
        used += part.len();
    }
    labels.used.store(used, Release);
}

/// Does nothing if the thread has no label.
#[inline]
pub fn pop_label() {
    let Some(labels) = Labels::current() else { return };
    if let Some(fewer) = labels.dropped.load(Relaxed).checked_sub(1) {
        return labels.dropped.store(fewer, Relaxed);
    }
    let mut rest = LabelList(labels.published());
    rest.next();
    labels.used.store(rest.0.len(), Relaxed);
}

#[inline(always)]
pub(super) fn prefetch() {
    stacktick_unwind::arch::prefetch(&raw const KEY as usize);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn current() -> (&'static [u8], bool) {
        Labels::current().map_or((&[], false), |labels| (labels.published(), labels.has_dropped()))
    }

    type Label = (&'static [u8], &'static [u8]);

    fn listed() -> (Vec<Label>, bool) {
        (LabelList(current().0).collect(), current().1)
    }

    #[test]
    fn labels_that_find_no_room_keep_pushes_and_pops_paired() {
        pop_label();
        push_label(b"route", b"/cart");
        push_label(b"body", &[b'x'; LABEL_BYTES]);
        push_label(b"", b"");
        assert_eq!(listed(), (vec![(&b"route"[..], &b"/cart"[..])], true));
        pop_label();
        pop_label();
        assert_eq!(listed(), (vec![(&b"route"[..], &b"/cart"[..])], false));
        pop_label();
        push_label(b"k", &[b'x'; LABEL_BYTES - LENGTHS - 1]);
        assert_eq!((current().0.len(), current().1), (LABEL_BYTES, false));
        pop_label();
        pop_label();
        assert_eq!(listed(), (vec![], false));
    }
}
