//! Follows sampled Java objects by weak references, and never asks for a GC.
//!
//! An object that no GC has looked at may be garbage. So each gets a canary, which is
//! allocated just after it and is garbage from the start: once the canary is gone, an object that
//! is still there has survived. That holds for every GC, concurrent or not.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use jni_sys::{JNIEnv, jobject, jweak};
use stacktick_events::Fate;
use stacktick_sys::with_std::*;

use crate::jvm::state::living;

const MOST_FOLLOWED: usize = 1 << 17;
/// More objects than this are checked only when a canary is gone, or when it is time.
const CHEAP_TO_CHECK: usize = 4096;
/// A GC can end without taking a canary.
const RECHECK: Duration = Duration::from_secs(1);

struct Followed {
    token: u64,
    object: jweak,
    /// Null once the object has survived.
    canary: jweak,
}

// SAFETY: weak global references are valid in any thread.
unsafe impl Send for Followed {}

struct Known {
    objects: Vec<Followed>,
    last_full_check: Option<Instant>,
}

struct Survivors {
    last_token: AtomicU64,
    count: AtomicUsize,
    has_overflowed: AtomicBool,
    /// The only one of these locks that Java threads take. No call into the VM is made under it.
    new: Mutex<Vec<Followed>>,
    known: Mutex<Known>,
    fates: Mutex<Vec<(u64, Fate)>>,
}

static SURVIVORS: Survivors = Survivors {
    last_token: AtomicU64::new(0),
    count: AtomicUsize::new(0),
    has_overflowed: AtomicBool::new(false),
    new: Mutex::new(Vec::new()),
    known: Mutex::new(Known { objects: Vec::new(), last_full_check: None }),
    fates: Mutex::new(Vec::new()),
};

/// 0 if no more objects can be followed.
pub(super) fn new_token() -> u64 {
    if SURVIVORS.count.load(Relaxed) < MOST_FOLLOWED {
        return SURVIVORS.last_token.fetch_add(1, Relaxed) + 1;
    }
    SURVIVORS.has_overflowed.store(true, Relaxed);
    0
}

pub fn has_overflowed() -> bool {
    SURVIVORS.has_overflowed.load(Relaxed)
}

/// # Safety
/// `env` must be the calling thread's, in an event of JVMTI's that gave it `object`.
pub(super) unsafe fn follow(env: *mut JNIEnv, object: jobject, token: u64) {
    // SAFETY: the caller's promise. The VM allocates only while no exception is pending.
    let [object, canary] = unsafe {
        let jni = &(**env).v1_2;
        // Only a failure leaves an exception of ours. Any other was sent by another thread.
        let checked = |result: jobject| {
            if result.is_null() {
                (jni.ExceptionClear)(env);
            }
            result
        };
        let canary = checked((jni.NewByteArray)(env, 0));
        [object, canary].map(|strong| match strong.is_null() {
            true => strong,
            false => checked((jni.NewWeakGlobalRef)(env, strong)),
        })
    };
    SURVIVORS.count.fetch_add(1, Relaxed);
    let _ = SURVIVORS.new.lock().map(|mut new| new.push(Followed { token, object, canary }));
}

/// What is known to have become of objects, whose samples are in the rings or drained. Only the
/// last call waits for the VM, since the collector must keep working during a GC.
pub fn take_fates(is_last: bool) -> Vec<(u64, Fate)> {
    let Some(jvm) = living() else { return Vec::new() };
    // SAFETY: a job gets its own thread's environment.
    let check = move |env| unsafe { check(env, is_last) };
    if SURVIVORS.count.load(Relaxed) > 0 {
        _ = if is_last { jvm.helper.run(check) } else { jvm.helper.send(check) };
    }
    SURVIVORS.fates.lock().map(|mut fates| mem::take(&mut *fates)).unwrap_or_default()
}

fn take_new() -> Vec<Followed> {
    SURVIVORS.new.lock().map(|mut new| mem::take(&mut *new)).unwrap_or_default()
}

impl Followed {
    unsafe fn release(&self, env: *mut JNIEnv) {
        for weak in [self.object, self.canary].into_iter().filter(|weak| !weak.is_null()) {
            // SAFETY: callers pass their own environment, and drop the references.
            unsafe { ((**env).v1_2.DeleteWeakGlobalRef)(env, weak) };
        }
        SURVIVORS.count.fetch_sub(1, Relaxed);
    }
}

/// # Safety
/// `env` must be the calling thread's.
pub unsafe fn check(env: *mut JNIEnv, is_last: bool) {
    let Ok(mut known) = SURVIVORS.known.lock() else { return };
    known.objects.extend(take_new());
    // SAFETY: the caller's promise. Unlike a local reference, this keeps nothing alive.
    let is_gone = |weak| unsafe { ((**env).v1_2.IsSameObject)(env, weak, ptr::null_mut()) };
    // Canaries go in the order of their age.
    let oldest_canary = known.objects.iter().map(|it| it.canary).find(|canary| !canary.is_null());
    let is_recent = !is_last && known.last_full_check.is_some_and(|time| time.elapsed() < RECHECK);
    if known.objects.len() > CHEAP_TO_CHECK && is_recent && !oldest_canary.is_some_and(is_gone) {
        return;
    }
    known.last_full_check = Some(Instant::now());
    let mut fates = Vec::new();
    known.objects.retain_mut(|followed| {
        let was_examined = !followed.canary.is_null() && is_gone(followed.canary);
        if is_gone(followed.object) {
            fates.push((followed.token, Fate::Freed));
            // SAFETY: the caller's promise.
            unsafe { followed.release(env) };
            return false;
        }
        if was_examined {
            fates.push((followed.token, Fate::Survived));
            // SAFETY: the caller's promise, and the reference is forgotten.
            unsafe { ((**env).v1_2.DeleteWeakGlobalRef)(env, mem::take(&mut followed.canary)) };
        }
        true
    });
    let _ = SURVIVORS.fates.lock().map(|mut all| all.extend(fates));
}

/// # Safety
/// `env` must be the calling thread's.
pub(super) unsafe fn forget(env: *mut JNIEnv) {
    let known =
        SURVIVORS.known.lock().map(|mut known| mem::take(&mut known.objects)).unwrap_or_default();
    // SAFETY: the caller's promise.
    known.into_iter().chain(take_new()).for_each(|followed| unsafe { followed.release(env) });
    let _ = SURVIVORS.fates.lock().map(|mut fates| *fates = Vec::new());
    SURVIVORS.has_overflowed.store(false, Relaxed);
}
