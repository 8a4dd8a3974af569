//! Turns the probes of Java's locks on and off.

use jni_sys::JNIEnv;
use stacktick_sys::with_std::*;

use super::monitors::{CONTENDED, ENTERED};
use super::{earlier, parks};
use crate::jvm::jvmti::{Capability, Env};
use crate::jvm::state::warn;

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn switch(jvmti: Env, env: *mut JNIEnv, is_on: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        earlier::forget(env);
        if is_on {
            parks::prepare(env);
            earlier::find(jvmti, env);
        }
    }
    let has_monitors = jvmti.obtain(Capability::MonitorEvents).is_some()
        && [ENTERED, CONTENDED].iter().all(|&event| jvmti.switch(event, is_on).is_some());
    // SAFETY: the caller's promise.
    let has_parks = unsafe { parks::switch(jvmti, env, is_on) }.is_some();
    for (works, locks) in [(has_monitors, "monitors"), (has_parks, "java.util.concurrent locks")] {
        if is_on && !works {
            warn(&["lock"], format!("waits for {locks} are not recorded, as this JVM hides them"));
        }
    }
}
