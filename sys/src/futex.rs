//! Waiting without the C library, whose locks the host may hook or replace.

use core::time::Duration;

use crate::arch::syscall;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, UnsafeCell};
use crate::time::timespec;

/// Sleeps while `word` holds `expected`, and may wake early.
pub fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
    futex(word, libc::FUTEX_WAIT, expected, &timespec(limit));
}

pub fn wake_all(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32, &timespec(Duration::ZERO));
}

fn futex(word: &AtomicU32, operation: i32, value: u32, limit: &libc::timespec) {
    #[cfg(loom)]
    if crate::atomic::let_others_run() {
        return;
    }
    let (operation, limit) = (operation | libc::FUTEX_PRIVATE_FLAG, core::ptr::from_ref(limit));
    let arguments = [word.as_ptr() as usize, operation as usize, value as usize, limit as usize];
    // SAFETY: both pointers are valid during the call.
    unsafe { syscall(libc::SYS_futex, arguments) };
}

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// A mutex that the child of a `fork` can take back from a thread that it lacks.
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the state lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Unlocks, even on a panic.
struct Held<'a>(&'a AtomicU32);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.0.swap(FREE, Release) == CONTENDED {
            futex(self.0, libc::FUTEX_WAKE, 1, &timespec(Duration::ZERO));
        }
    }
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            while self.state.swap(CONTENDED, Acquire) != FREE {
                wait(&self.state, CONTENDED, Duration::from_secs(1));
            }
        }
        let _held = Held(&self.state);
        // SAFETY: this thread holds the lock.
        work(unsafe { &mut *self.value.get() })
    }

    /// `None` if the lock is held, be it by the calling thread.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).ok()?;
        let _held = Held(&self.state);
        // SAFETY: this thread holds the lock.
        Some(work(unsafe { &mut *self.value.get() }))
    }

    /// Frees the lock and gives it a new value. The old one may be half changed, and is not dropped.
    ///
    /// # Safety
    /// No other thread may exist, and the calling one must not hold the lock.
    pub unsafe fn reset(&self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.value.get().write(value) };
        self.state.store(FREE, Release);
    }
}

#[cfg(all(test, loom))]
mod model {
    use crate::atomic::{check, race};

    use super::*;

    #[test]
    fn a_lock_orders_its_holders() {
        static LOCK: Lock<()> = Lock::new(());
        check(3, || {
            _ = race(|| LOCK.with(|()| ()), || (LOCK.try_with(|()| ()), LOCK.with(|()| ())))
        });
    }
}
