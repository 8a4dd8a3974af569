//! The labels of virtual threads. They are found by the thread's id, and so follow it from carrier
//! to carrier with no help from the VM. A thread has a place here only while it has a label.

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicU64, AtomicUsize};

use super::list::Labels;
use crate::handler::stack::Stack;

const PLACES: usize = if cfg!(loom) { 2 } else { 1 << 18 };
const NEIGHBOURS: usize = if cfg!(loom) { 2 } else { 8 };
/// In the address of labels of the full size.
const LARGE: usize = 1;

/// Most threads have a label or two, and there may be very many threads.
type Small = Labels<160>;

struct Place {
    /// 0 if it is free.
    vm_thread: AtomicU64,
    labels: AtomicUsize,
}

struct Table {
    places: [Place; PLACES],
    /// How many labels found no place.
    refused: AtomicU64,
}

static TABLE: Table = Table {
    places: [const { Place { vm_thread: AtomicU64::new(0), labels: AtomicUsize::new(0) } }; PLACES],
    refused: AtomicU64::new(0),
};

/// Ids follow one another, so the threads of one time mostly have different first places.
fn places(vm_thread: u64) -> impl Iterator<Item = &'static Place> {
    (0..NEIGHBOURS).filter_map(move |step| TABLE.places.get((vm_thread as usize + step) % PLACES))
}

fn find(vm_thread: u64) -> Option<&'static Place> {
    places(vm_thread).find(|place| place.vm_thread.load(Acquire) == vm_thread)
}

fn claim(vm_thread: u64) -> Option<&'static Place> {
    let take = |place: &&Place| place.vm_thread.compare_exchange(0, vm_thread, Acquire, Relaxed);
    places(vm_thread).find(|place| take(place).is_ok())
}

impl Place {
    fn release(&self) {
        self.labels.store(0, Relaxed);
        self.vm_thread.store(0, Release);
    }
}

/// It is worth something only if the thread is the caller's, or has not run meanwhile.
pub fn copy_of(vm_thread: u64) -> Option<Labels> {
    Labels::copy_from(find(vm_thread)?.labels.load(Acquire) & !LARGE)
}

/// How many labels have found no place since the last call.
pub fn take_refused() -> u64 {
    TABLE.refused.swap(0, Relaxed)
}

/// Labels the samples of a virtual thread until the matching [`pop_label`].
///
/// # Safety
/// `id` must be that of the virtual thread that calls.
pub unsafe fn push_label(id: u64, key: &[u8], value: &[u8]) {
    let vm_thread = Stack::VIRTUAL | id;
    let Some(place) = find(vm_thread).or_else(|| claim(vm_thread)) else {
        TABLE.refused.fetch_add(1, Relaxed);
        return;
    };
    if place.labels.load(Relaxed) == 0 {
        place.labels.store(Small::allocate() as usize, Release);
    }
    let address = place.labels.load(Relaxed);
    // SAFETY: by the caller's promise the place is this thread's, and so are the labels in it, whose
    // size the address tells. Others read them only with guarded reads.
    unsafe {
        if address & LARGE != 0 {
            return (*((address - LARGE) as *const Labels)).push(key, value);
        }
        let Some(small) = (address as *const Small).as_ref() else {
            TABLE.refused.fetch_add(1, Relaxed);
            return place.release();
        };
        let must_grow = !small.has_dropped() && !small.has_room(key, value);
        let large: Option<&Labels> = must_grow.then(|| Labels::allocate().as_ref()).flatten();
        let Some(large) = large else { return small.push(key, value) };
        large.adopt(small);
        large.push(key, value);
        place.labels.store(core::ptr::from_ref(large) as usize | LARGE, Release);
        libc::free(address as *mut _);
    }
}

/// Does nothing if the thread has no label.
///
/// # Safety
/// As for [`push_label`].
pub unsafe fn pop_label(id: u64) {
    fn pop<const BYTES: usize>(labels: &Labels<BYTES>, vm_thread: u64) -> bool {
        labels.pop(vm_thread);
        labels.is_empty()
    }
    let vm_thread = Stack::VIRTUAL | id;
    let Some(place) = find(vm_thread) else { return };
    let address = place.labels.load(Relaxed);
    // SAFETY: as in `push_label`, which leaves no place without labels.
    unsafe {
        let is_empty = match address & LARGE {
            0 => pop(&*(address as *const Small), vm_thread),
            _ => pop(&*((address - LARGE) as *const Labels), vm_thread),
        };
        if is_empty {
            place.release();
            libc::free((address & !LARGE) as *mut _);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::list::{LABEL_BYTES, LabelList};
    use super::*;

    fn keys(id: u64) -> Option<(Vec<u8>, bool)> {
        let labels = copy_of(Stack::VIRTUAL | id)?;
        Some((LabelList(labels.published()).map(|(key, _)| key[0]).collect(), labels.has_dropped()))
    }

    #[test]
    fn threads_that_share_a_first_place_keep_their_own_labels_of_any_size() {
        let [one, other] = [7, 7 + PLACES as u64];
        // SAFETY: no other test has these ids.
        unsafe {
            push_label(one, b"a", b"1");
            push_label(other, b"b", b"2");
            push_label(one, b"c", &[b'x'; 500]);
            push_label(one, b"d", &[b'x'; LABEL_BYTES]);
            assert_eq!(keys(one), Some((b"ca".into(), true)));
            (0..2).for_each(|_| pop_label(one));
            assert_eq!(keys(one), Some((b"a".into(), false)));
            (0..2).for_each(|_| pop_label(one));
            assert_eq!([one, other].map(keys), [None, Some((b"b".into(), false))]);
        }
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_place_that_is_taken_over_never_has_its_last_threads_labels() {
        check(2, || {
            let first = claim(2).unwrap();
            first.labels.store(8, Release);
            let leave = move || first.release();
            let (_, seen) = race(leave, || claim(4).map(|place| place.labels.load(Relaxed)));
            assert_eq!(seen, Some(0));
        });
    }
}
