//! Java allocations, which the VM samples itself.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use jni_sys::{JNIEnv, jclass, jint, jlong, jobject};
use stacktick_events::Allocations;
use stacktick_events::chance::{self, bytes_behind_sample};
use stacktick_sampler::{self as sampler, Event};
use stacktick_sys::with_std::*;

use super::common::{PROBES, walk_under};
use super::{refills, survivors};
use crate::jvm::jvmti::{Capability, Env};
use crate::jvm::state::{hotspot, shield, warn};

pub const SAMPLED: jint = 86;
const FIRST_RELEASE: jint = 11;
const VMS_OWN_INTERVAL: jint = 512 << 10;

thread_local! {
    static HEAD_START: Cell<u64> = const { Cell::new(0) };
    /// What the probe allocates is not the program's.
    static IS_IN_PROBE: Cell<bool> = const { Cell::new(false) };
}

pub fn start(jvmti: Env, settings: Allocations) {
    if jvmti.major_version() < FIRST_RELEASE {
        return refills::start(settings);
    }
    if jvmti.obtain(Capability::SampledAllocations).is_none() {
        return warn(
            &["alloc", "live"],
            "Java allocations are not sampled, as the JVM refuses; only one agent at a time can \
             sample them, so stop any other profiler"
                .into(),
        );
    }
    let is_hotspot = hotspot().is_some();
    PROBES.gives_head_starts.store(is_hotspot && jvmti.major_version() == FIRST_RELEASE, Relaxed);
    PROBES.interval.store(settings.interval, Relaxed);
    PROBES.follows_survivors.store(settings.follows_survivors, Relaxed);
    // SAFETY: the release was checked above.
    unsafe { jvmti.set_sampling_interval(settings.interval as jint) };
    jvmti.enable(SAMPLED);
}

/// # Safety
/// `env` must be the calling thread's.
pub unsafe fn stop(jvmti: Env, env: *mut JNIEnv) {
    if PROBES.interval.swap(0, Relaxed) != 0 && jvmti.major_version() >= FIRST_RELEASE {
        jvmti.switch(SAMPLED, false);
        // SAFETY: the release is late enough.
        unsafe { jvmti.set_sampling_interval(VMS_OWN_INTERVAL) };
        jvmti.relinquish(Capability::SampledAllocations);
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
    let interval = PROBES.interval.load(Relaxed);
    if interval == 0 || IS_IN_PROBE.replace(true) {
        return;
    }
    let mut weight = bytes_behind_sample(size as u64, interval);
    if PROBES.gives_head_starts.load(Relaxed) {
        // The last one may be of a recording with a longer interval.
        weight -= HEAD_START.replace(head_start_in_jdk_11(size as u64, interval)).min(interval / 2);
    }
    // SAFETY: the VM passes the calling thread's environment, and local references.
    shield(|| unsafe {
        let token = if PROBES.follows_survivors.load(Relaxed) { survivors::new_token() } else { 0 };
        let is_kept = jvmti.with_signature(class, |class| {
            sampler::sample_here(Event::ALLOC, weight, token, walk_under(jvmti, class))
        });
        if is_kept && token != 0 {
            survivors::follow(env, object, token);
        }
    });
    IS_IN_PROBE.set(false);
}

/// JDK 11 takes a sampled object's size off its way to the next sample, if the way is longer. So
/// that sample comes this many bytes too early, on average, and stands for that many fewer.
///
/// Outside a thread's own buffer it takes off about half as much, and we cannot tell which it was.
fn head_start_in_jdk_11(size: u64, interval: u64) -> u64 {
    (0.75 * size as f64 * chance::of_being_missed(size, interval)) as u64
}
