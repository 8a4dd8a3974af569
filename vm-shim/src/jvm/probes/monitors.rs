//! Waits for monitors, which the VM reports.

use std::ptr;

use jni_sys::{JNIEnv, jint, jobject};
use stacktick_events::waits::{self, Wait};
use stacktick_sys::with_std::*;

use super::common::walk_under;
use crate::jvm::jvmti::Env;
use crate::jvm::state::shield;

pub const CONTENDED: jint = 75;
pub const ENTERED: jint = 76;

/// # Safety
/// `env` must be the calling thread's, and `lock` a reference that is valid in it.
pub unsafe fn begin_wait(jvmti: Env, env: *mut JNIEnv, lock: jobject) -> Wait {
    // SAFETY: the caller's promise.
    unsafe {
        let class = ((**env).v1_2.GetObjectClass)(env, lock);
        jvmti.with_signature(class, |class| Wait::begin(walk_under(jvmti, class)))
    }
}

/// The wait that the calling thread was last known to be in.
///
/// # Safety
/// The calling thread must be attached to the VM.
pub unsafe fn take_noted_wait(jvmti: Env) -> Option<Wait> {
    // SAFETY: the caller's promise.
    unsafe {
        let note = Some(jvmti.note_of(ptr::null_mut())).filter(|&note| note != 0)?;
        jvmti.set_note(ptr::null_mut(), 0);
        Some(Wait(note))
    }
}

pub unsafe extern "C" fn on_contended(jvmti: Env, env: *mut JNIEnv, _: jobject, lock: jobject) {
    if waits::is_open() {
        // SAFETY: the VM passes the calling thread's environment, and a local reference.
        shield(|| unsafe {
            take_noted_wait(jvmti).into_iter().for_each(Wait::cut_short);
            let wait = begin_wait(jvmti, env, lock);
            jvmti.set_note(ptr::null_mut(), wait.0).unwrap_or_else(|| wait.end());
        });
    }
}

pub unsafe extern "C" fn on_entered(jvmti: Env) {
    // SAFETY: the VM calls on one of its threads.
    shield(|| unsafe { take_noted_wait(jvmti) }.map(Wait::end));
}
