//! Waits for pthread mutexes and read-write locks, and on futexes through `syscall`. A lock that is free is taken at once.

use std::ffi::{CStr, c_int, c_long};

use libc::{pthread_mutex_t as Mutex, pthread_rwlock_t as RwLock, timespec};
use stacktick_sys::errno::shield;
use stacktick_sys::mutex::{self, Try};

use super::waits::{self, Wait};
use crate::onlooker::LockId;
use crate::probe::{Probe, may_walk, walk_under};

// glibc refuses some deadlines even if the lock is free, so those go straight to it.
probes! {
    Lock fn pthread_mutex_lock(lock: *mut Mutex) -> c_int = |real| mutex(&PROBE, lock, real);
    Lock fn pthread_mutex_timedlock(lock: *mut Mutex, until: Until) -> c_int =
        |real| mutex(&PROBE, lock, real);
    Lock fn pthread_mutex_clocklock(lock: *mut Mutex, clock: c_int, until: Until) -> c_int =
        |real| if is_clock(clock) { mutex(&PROBE, lock, real) } else { real() };
    Lock fn pthread_rwlock_rdlock(lock: *mut RwLock) -> c_int = |real| reading(&PROBE, lock, real);
    Lock fn pthread_rwlock_timedrdlock(lock: *mut RwLock, until: Until) -> c_int =
        |real| if is_time(until) { reading(&PROBE, lock, real) } else { real() };
    Lock fn pthread_rwlock_clockrdlock(lock: *mut RwLock, clock: c_int, until: Until) -> c_int =
        |real| if is_clock(clock) && is_time(until) { reading(&PROBE, lock, real) } else { real() };
    Lock fn pthread_rwlock_wrlock(lock: *mut RwLock) -> c_int = |real| writing(&PROBE, lock, real);
    Lock fn pthread_rwlock_timedwrlock(lock: *mut RwLock, until: Until) -> c_int =
        |real| if is_time(until) { writing(&PROBE, lock, real) } else { real() };
    Lock fn pthread_rwlock_clockwrlock(lock: *mut RwLock, clock: c_int, until: Until) -> c_int =
        |real| if is_clock(clock) && is_time(until) { writing(&PROBE, lock, real) } else { real() };
    Lock fn syscall(number: c_long, word: usize, operation: usize, c: usize, d: usize, e: usize, f: usize) -> c_long =
        |real| if is_futex_wait(number, operation) { wait(FUTEX, || None, real) } else { real() };
}

/// The innermost frame of a wait that may be for a lock or for work. The collector tells by its callers.
pub const FUTEX: &str = "futex";

#[inline(always)]
fn is_futex_wait(number: c_long, operation: usize) -> bool {
    number == libc::SYS_futex
        && matches!(
            operation as c_int & libc::FUTEX_CMD_MASK,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
        )
}

type Until = *const timespec;

fn is_clock(clock: c_int) -> bool {
    clock == libc::CLOCK_REALTIME || clock == libc::CLOCK_MONOTONIC
}

fn is_time(until: Until) -> bool {
    // SAFETY: for a read-write lock, glibc too reads it first unless it is null.
    unsafe { until.as_ref() }.is_none_or(|time| (0..1_000_000_000).contains(&time.tv_nsec))
}

/// The function that a probe tries first.
pub fn attempt(probe: &Probe) -> &'static CStr {
    match probe.name() {
        name if name.ends_with("rdlock") => c"pthread_rwlock_tryrdlock",
        name if name.ends_with("wrlock") => c"pthread_rwlock_trywrlock",
        _ => c"pthread_mutex_trylock",
    }
}

#[inline(always)]
fn mutex(probe: &Probe, lock: *mut Mutex, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the host passes a mutex.
    match unsafe { mutex::try_lock(lock) } {
        Try::Taken => 0,
        Try::Free => real(),
        Try::Busy => {
            wait(probe.name(), || mutex::owner_word(lock as usize).map(LockId::Mutex), real)
        }
    }
}

#[inline(always)]
fn reading(probe: &Probe, lock: *mut RwLock, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the host passes such a lock.
    if unsafe { libc::pthread_rwlock_tryrdlock(lock) } == 0 {
        0
    } else {
        wait(probe.name(), || mutex::writer_word(lock as usize).map(LockId::ReadWrite), real)
    }
}

#[inline(always)]
fn writing(probe: &Probe, lock: *mut RwLock, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the host passes such a lock.
    if unsafe { libc::pthread_rwlock_trywrlock(lock) } == 0 {
        0
    } else {
        wait(probe.name(), || mutex::writer_word(lock as usize).map(LockId::ReadWrite), real)
    }
}

/// Ends the wait of a thread that is cancelled too.
struct Waiting(Option<Wait>);

impl Drop for Waiting {
    fn drop(&mut self) {
        shield(|| self.0.map(Wait::end));
    }
}

#[inline(never)]
fn wait<T>(name: &'static str, id: impl Fn() -> Option<LockId>, real: impl FnOnce() -> T) -> T {
    let lock = || id().unwrap_or(LockId::Unknown);
    let begin = || (waits::is_open() && may_walk()).then(|| Wait::begin(lock(), walk_under(name)));
    let _waiting = Waiting(shield(begin).flatten());
    real()
}
