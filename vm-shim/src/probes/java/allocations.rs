//! Java allocations, which the VM samples itself.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use jni_sys::{JNIEnv, jclass, jint, jlong, jobject};
use stacktick_sampler::{self as sampler, Event};

use super::calls::Right;
use super::{Allocations, shield, survivors, walk_under};
use crate::java;
use crate::jvmti::Env;
use crate::probes::chance::{bytes_behind_sample, head_start_in_jdk_11};

pub const SAMPLED: jint = 86;
const FIRST_RELEASE: jint = 11;
const VMS_OWN_INTERVAL: jint = 512 << 10;

/// 0 while the probe is off.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
static FOLLOWS_SURVIVORS: AtomicBool = AtomicBool::new(false);
static GIVES_HEAD_STARTS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HEAD_START: Cell<u64> = const { Cell::new(0) };
    /// What the probe allocates is not the program's.
    static IS_IN_PROBE: Cell<bool> = const { Cell::new(false) };
}

pub fn start(jvmti: Env, settings: Allocations) {
    if jvmti.major_version() < FIRST_RELEASE {
        return java::warn_about(
            &["alloc", "live"],
            "Java allocations are not sampled, as a JVM reports them only from JDK 11 on".into(),
        );
    }
    if jvmti.obtain(Right::SampledAllocations).is_none() {
        return java::warn_about(
            &["alloc", "live"],
            "Java allocations are not sampled, as the JVM refuses; only one agent at a time can \
             sample them, so stop any other profiler"
                .into(),
        );
    }
    let is_hotspot = java::jvm().is_some_and(|jvm| jvm.hotspot.is_ok());
    GIVES_HEAD_STARTS.store(is_hotspot && jvmti.major_version() == FIRST_RELEASE, Relaxed);
    INTERVAL.store(settings.interval, Relaxed);
    FOLLOWS_SURVIVORS.store(settings.follows_survivors, Relaxed);
    // SAFETY: the release was checked above.
    unsafe { jvmti.set_sampling_interval(settings.interval as jint) };
    jvmti.enable(SAMPLED);
}

/// # Safety
/// `env` must be the calling thread's.
pub unsafe fn stop(jvmti: Env, env: *mut JNIEnv) {
    if INTERVAL.swap(0, Relaxed) != 0 {
        jvmti.switch(SAMPLED, false);
        // SAFETY: the probe was on, so the release is late enough.
        unsafe { jvmti.set_sampling_interval(VMS_OWN_INTERVAL) };
        jvmti.relinquish(Right::SampledAllocations);
        // SAFETY: the caller's promise.
        unsafe { survivors::forget(env) };
    }
}

pub unsafe extern "C" fn on_sample(
    jvmti: Env,
    env: *mut JNIEnv,
    _thread: jobject,
    object: jobject,
    class: jclass,
    size: jlong,
) {
    let interval = INTERVAL.load(Relaxed);
    if interval == 0 || IS_IN_PROBE.replace(true) {
        return;
    }
    let mut weight = bytes_behind_sample(size as u64, interval);
    if GIVES_HEAD_STARTS.load(Relaxed) {
        // The last one may be of a recording with a longer interval.
        weight -= HEAD_START.replace(head_start_in_jdk_11(size as u64, interval)).min(interval / 2);
    }
    // SAFETY: the VM passes the calling thread's environment, and local references.
    shield(|| unsafe {
        let token = if FOLLOWS_SURVIVORS.load(Relaxed) { survivors::new_token() } else { 0 };
        let is_kept = jvmti.with_signature(class, |class| {
            sampler::sample_here(Event::ALLOC, weight, token, walk_under(jvmti, class))
        });
        if is_kept && token != 0 {
            survivors::follow(env, object, token);
        }
    });
    IS_IN_PROBE.set(false);
}
