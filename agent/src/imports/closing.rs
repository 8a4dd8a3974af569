//! Keeps `dlclose` and visits to the loaded objects apart, without the loader's locks. A host's
//! thread may hold those while it waits for us, and the child of a `fork` may inherit them locked.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// After this a library stays loaded for now. The visitor may be stopped by a signal.
const PATIENCE: Duration = Duration::from_millis(500);

static CLOSERS: AtomicU32 = AtomicU32::new(0);
/// The id of the one thread that is visiting, or 0.
static VISITOR: AtomicU32 = AtomicU32::new(0);
static CLOSES: AtomicU64 = AtomicU64::new(0);
/// Handles that the host has closed, and that we have not. Any more stay loaded for good.
static DEFERRED: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

struct Closer;

impl Closer {
    /// `None` if a visit outlasts the patience.
    fn enter(patience: Duration) -> Option<Self> {
        CLOSERS.fetch_add(1, SeqCst);
        CLOSES.fetch_add(1, SeqCst);
        let closer = Self;
        wait_until(patience, || !is_visited()).then_some(closer)
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        // A destructor may have forked.
        let _ = CLOSERS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

/// Ends the visit even if it panics.
struct Visitor;

impl Drop for Visitor {
    fn drop(&mut self) {
        VISITOR.store(0, SeqCst);
    }
}

/// A visitor that ran out of memory has ended, and one from before a `fork` is not in this process.
fn is_visited() -> bool {
    let visitor = VISITOR.load(SeqCst);
    // SAFETY: signal 0 only asks whether the thread exists.
    visitor != 0 && unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), visitor, 0) } == 0
}

fn wait_until(patience: Duration, is_so: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !is_so() {
        if start.get_or_insert_with(Instant::now).elapsed() >= patience {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// Stands in for `dlclose`, which is `close`.
pub fn close_between_visits(handle: usize, close: impl Fn(usize) -> c_int) -> c_int {
    let Some(_closer) = Closer::enter(PATIENCE) else {
        DEFERRED.iter().any(|slot| slot.compare_exchange(0, handle, SeqCst, SeqCst).is_ok());
        return 0;
    };
    close_deferred(&close);
    close(handle)
}

/// Before a `dlopen`, so that a library which is opened again starts afresh.
pub fn close_deferred(close: impl Fn(usize) -> c_int) {
    for slot in DEFERRED.iter().filter(|slot| slot.load(SeqCst) != 0) {
        let Some(_closer) = Closer::enter(Duration::ZERO) else { return };
        if let handle @ 1.. = slot.swap(0, SeqCst) {
            close(handle);
        }
    }
}

/// Gives `visit` the number of `dlclose` calls so far. Gives up if one outlasts the patience.
pub(super) fn between_closes<T>(patience: Duration, visit: impl FnOnce(u64) -> T) -> Option<T> {
    // SAFETY: it takes no arguments.
    let own = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    let enter =
        || CLOSERS.load(SeqCst) == 0 && VISITOR.compare_exchange(0, own, SeqCst, SeqCst).is_ok();
    let _visitor = wait_until(patience, enter).then(|| Visitor)?;
    let closes = CLOSES.load(SeqCst);
    (CLOSERS.load(SeqCst) == 0).then(|| visit(closes))
}

pub(super) fn forget_after_fork() {
    [&CLOSERS, &VISITOR].iter().for_each(|count| count.store(0, SeqCst));
}
