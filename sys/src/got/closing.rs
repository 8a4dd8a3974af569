//! Keeps `dlclose` and visits to the loaded objects apart, without the loader's locks. A host's
//! thread may hold those while it waits for us, and the child of a `fork` may inherit them locked.

use core::ffi::c_int;
use core::time::Duration;

use crate::atomic::Ordering::SeqCst;
use crate::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::with_std::std::thread::yield_now;
use crate::{thread, time};

/// After this a library stays loaded for now. The visitor may be stopped by a signal.
const PATIENCE: Duration = Duration::from_millis(500);

struct Closing {
    /// How many threads are in `dlclose`, below their process's id, so that a child inherits none.
    closers: AtomicU64,
    /// The id of the one thread that is visiting, or 0.
    visitor: AtomicU32,
    closes: AtomicU64,
    /// Handles that the host has closed, and that we have not. Any more stay loaded for good.
    deferred: [AtomicUsize; 64],
}

static CLOSING: Closing = Closing {
    closers: AtomicU64::new(0),
    visitor: AtomicU32::new(0),
    closes: AtomicU64::new(0),
    deferred: [const { AtomicUsize::new(0) }; 64],
};

fn own_closers(word: u64) -> u32 {
    if word as u32 != 0 && word >> 32 == thread::process_id().into() { word as u32 } else { 0 }
}

fn count_closers(change: i32) {
    let process = u64::from(thread::process_id()) << 32;
    let changed = |word| Some(process | u64::from(own_closers(word).saturating_add_signed(change)));
    let _ = CLOSING.closers.fetch_update(SeqCst, SeqCst, changed);
}

struct Closer;

impl Closer {
    /// `None` if a visit outlasts the patience.
    fn enter(patience: Duration) -> Option<Self> {
        count_closers(1);
        CLOSING.closes.fetch_add(1, SeqCst);
        let closer = Self;
        wait_until(patience, || !is_alive(CLOSING.visitor.load(SeqCst))).then_some(closer)
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        count_closers(-1);
    }
}

/// Ends the visit even if it panics.
struct Visitor;

impl Drop for Visitor {
    fn drop(&mut self) {
        CLOSING.visitor.store(0, SeqCst);
    }
}

/// A visitor that ran out of memory has ended, and one from before a `fork` is not in this process.
fn is_alive(visitor: u32) -> bool {
    visitor != 0 && thread::exists(visitor)
}

fn wait_until(patience: Duration, is_so: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !is_so() {
        let start = *start.get_or_insert_with(time::now);
        if time::now() >= start + patience {
            return false;
        }
        yield_now();
    }
    true
}

/// Stands in for `dlclose`, which is `close`.
pub fn close_between_visits(handle: usize, close: impl Fn(usize) -> c_int) -> c_int {
    let Some(_closer) = Closer::enter(PATIENCE) else {
        let mut slots = CLOSING.deferred.iter();
        slots.any(|slot| slot.compare_exchange(0, handle, SeqCst, SeqCst).is_ok());
        return 0;
    };
    close_deferred(&close);
    close(handle)
}

/// Before a `dlopen`, so that a library which is opened again starts afresh.
pub fn close_deferred(close: impl Fn(usize) -> c_int) {
    for slot in CLOSING.deferred.iter().filter(|slot| slot.load(SeqCst) != 0) {
        let Some(_closer) = Closer::enter(Duration::ZERO) else { return };
        if let handle @ 1.. = slot.swap(0, SeqCst) {
            close(handle);
        }
    }
}

/// Gives `visit` the number of `dlclose` calls so far. Gives up if one outlasts the patience.
pub(super) fn between_closes<T>(patience: Duration, visit: impl FnOnce(u64) -> T) -> Option<T> {
    let (own, is_quiet) = (thread::id(), || own_closers(CLOSING.closers.load(SeqCst)) == 0);
    let take_over = |visitor| (!is_alive(visitor)).then_some(own);
    let enter = || is_quiet() && CLOSING.visitor.fetch_update(SeqCst, SeqCst, take_over).is_ok();
    let _visitor = wait_until(patience, enter).then(|| Visitor)?;
    let closes = CLOSING.closes.load(SeqCst);
    is_quiet().then(|| visit(closes))
}

#[cfg(all(test, loom))]
mod model {
    use crate::atomic::{check, race};

    use super::*;

    #[test]
    fn a_visit_and_a_close_never_overlap() {
        struct Library(crate::atomic::UnsafeCell<u8>);
        // SAFETY: that its users are kept apart is what is checked.
        unsafe impl Sync for Library {}
        static LIBRARY: Library = Library(crate::atomic::UnsafeCell::new(0));
        let close = || Closer::enter(Duration::ZERO).map(|_closer| LIBRARY.0.get());
        check(3, move || _ = race(close, || between_closes(Duration::ZERO, |_| LIBRARY.0.get())));
    }
}
