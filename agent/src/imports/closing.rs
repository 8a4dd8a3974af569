//! Keeps `dlclose` and visits to the loaded objects apart, without the loader's locks. A host's
//! thread may hold those while it waits for us, and the child of a `fork` may inherit them locked.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

/// The visitor may be a thread that a signal has interrupted.
const PATIENCE: Duration = Duration::from_millis(500);

static CLOSERS: AtomicU32 = AtomicU32::new(0);
static VISITORS: AtomicU32 = AtomicU32::new(0);
static CLOSES: AtomicU64 = AtomicU64::new(0);

struct Counted(&'static AtomicU32);

impl Counted {
    fn new(count: &'static AtomicU32) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        // A destructor may have forked.
        let _ = self.0.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

fn wait_for_none(count: &AtomicU32, patience: Duration) {
    if count.load(SeqCst) > 0 && stacktick_sampler::is_own_process() {
        let start = Instant::now();
        while count.load(SeqCst) > 0 && start.elapsed() < patience {
            std::thread::yield_now();
        }
    }
}

pub fn around_close<T>(close: impl FnOnce() -> T) -> T {
    let _closer = Counted::new(&CLOSERS);
    CLOSES.fetch_add(1, SeqCst);
    wait_for_none(&VISITORS, PATIENCE);
    close()
}

/// Gives `visit` the number of `dlclose` calls so far. Gives up if one outlasts the patience.
pub(super) fn between_closes<T>(patience: Duration, visit: impl FnOnce(u64) -> T) -> Option<T> {
    wait_for_none(&CLOSERS, patience);
    let _visitor = Counted::new(&VISITORS);
    let closes = CLOSES.load(SeqCst);
    (CLOSERS.load(SeqCst) == 0).then(|| visit(closes))
}

pub(super) fn forget_after_fork() {
    [&CLOSERS, &VISITORS].iter().for_each(|count| count.store(0, SeqCst));
}
