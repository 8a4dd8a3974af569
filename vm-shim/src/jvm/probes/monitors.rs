//! Waits for monitors, which the VM reports.

use std::ptr;

use jni_sys::{JNIEnv, jint, jobject};
use stacktick_events::onlooker::LockId;
use stacktick_events::waits::{self, Wait};
use stacktick_sys::with_std::*;

use super::common::walk_under;
use crate::jvm::hotspot::outside::awaited_by_current;
use crate::jvm::jvmti::{Capability, Env};
use crate::jvm::state::{hotspot, shield};

pub const CONTENDED: jint = 75;
pub const ENTERED: jint = 76;

/// # Safety
/// `env` must be the calling thread's, and `lock` a reference that is valid in it.
pub unsafe fn begin_wait(jvmti: Env, env: *mut JNIEnv, lock: jobject) -> Wait {
    // SAFETY: the caller's promise.
    unsafe {
        let class = ((**env).v1_2.GetObjectClass)(env, lock);
        let id = hotspot().map_or(LockId::Unknown, awaited_by_current);
        jvmti.with_signature(class, |class| Wait::begin(id, walk_under(jvmti, class)))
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

/// HotSpot guards a class's initialization with an `int[]`. From JDK 26 it reports that a virtual
/// thread begins to wait for that, and never that it has stopped.
///
/// # Safety
/// As for [`begin_wait`].
unsafe fn is_for_initialization(jvmti: Env, env: *mut JNIEnv, lock: jobject) -> bool {
    const MONITOR_ENTER: u8 = 0xc2;
    // SAFETY: the caller's promise.
    let is_ints =
        unsafe { jvmti.with_signature(((**env).v1_2.GetObjectClass)(env, lock), |it| it == b"[I") };
    is_ints
        && jvmti.obtain(Capability::Bytecodes).and_then(|()| jvmti.is_at_opcode(MONITOR_ENTER))
            == Some(false)
}

pub unsafe extern "C" fn on_contended(jvmti: Env, env: *mut JNIEnv, _: jobject, lock: jobject) {
    if waits::is_open() {
        // SAFETY: the VM passes the calling thread's environment, and a local reference.
        shield(|| unsafe {
            take_noted_wait(jvmti).into_iter().for_each(Wait::cut_short);
            if is_for_initialization(jvmti, env, lock) {
                return;
            }
            let wait = begin_wait(jvmti, env, lock);
            jvmti.set_note(ptr::null_mut(), wait.0).unwrap_or_else(|| wait.end());
        });
    }
}

pub unsafe extern "C" fn on_entered(jvmti: Env) {
    // SAFETY: the VM calls on one of its threads.
    shield(|| unsafe { take_noted_wait(jvmti) }.map(Wait::end));
}
