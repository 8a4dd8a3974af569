//! Threads' labels, which the handler copies into each sample.
//!
//! Nothing is interned, so a label with a new value each time, such as a trace id, costs no more
//! than any other and leaves nothing behind. A program without labels pays for one load.

mod list;
pub mod virtual_threads;

use stacktick_sys::tls::{Key, OtherThread};

pub use self::list::{LABEL_BYTES, LENGTHS, LabelList, Labels, lengths};

static KEY: Key = Key::new();

impl Labels {
    #[inline(always)]
    pub(super) fn current() -> Option<&'static Self> {
        // SAFETY: the key's value is from `create`, and is made null before it is freed.
        KEY.get().map(|labels| unsafe { &*(labels as *const Self) })
    }

    /// It is worth something only if the thread has not run meanwhile.
    pub(crate) fn copy_of(thread: OtherThread) -> Option<Self> {
        Self::copy_from(KEY.of(thread)?)
    }

    #[cold]
    fn create() -> Option<&'static Self> {
        let labels = Self::allocate();
        // The destructor is the C library's own, since a library that links us may be unloaded.
        // SAFETY: `free` takes what `allocate` gives, and zeros are valid labels.
        unsafe {
            if !KEY.create(Some(libc::free)) || !KEY.set(labels as usize) {
                libc::free(labels.cast());
            }
        }
        Self::current()
    }
}

/// Labels the calling thread's samples until the matching [`pop_label`].
#[inline]
pub fn push_label(key: &[u8], value: &[u8]) {
    if let Some(labels) = Labels::current().or_else(Labels::create) {
        labels.push(key, value);
    }
}

/// Does nothing if the thread has no label.
#[inline]
pub fn pop_label() {
    if let Some(labels) = Labels::current() {
        labels.pop(0);
    }
}

#[inline(always)]
pub(super) fn prefetch() {
    stacktick_unwind::arch::prefetch(&raw const KEY as usize);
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
