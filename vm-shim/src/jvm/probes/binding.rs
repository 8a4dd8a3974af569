//! Binding a native method of the JDK's to a function of ours.
//!
//! HotSpot warns of that on the program's standard output, unless the JDK's own code is the caller.
//! So the thread calls `Object.wait`, and does the work in the event that reports it.

use std::cell::Cell;
use std::ffi::{CStr, c_void};

use jni_sys::{JNI_OK, JNIEnv, JNINativeMethod, jclass, jint, jvalue};
use stacktick_sys::with_std::*;

use crate::jvm::jvmti::{Capability, Env, found};

pub const WAITING: jint = 73;

thread_local! {
    /// The address of a `&dyn Fn()`, while this thread waits only in order to run that.
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// Has `work` run as if the JDK had called it.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn as_the_jdk(jvmti: Env, env: *mut JNIEnv, work: &dyn Fn()) -> Option<()> {
    jvmti.obtain(Capability::MonitorEvents)?;
    // SAFETY: the caller's promise, and the method takes a long and an int.
    unsafe {
        let jni = &(**env).v1_2;
        let class = found(env, (jni.FindClass)(env, c"java/lang/Object".as_ptr()))?;
        let wait = found(env, (jni.GetMethodID)(env, class, c"wait".as_ptr(), c"(JI)V".as_ptr()))?;
        let monitor = found(env, (jni.AllocObject)(env, class))?;
        jvmti.switch(WAITING, true)?;
        WORK.set(&raw const work as usize);
        (jni.MonitorEnter)(env, monitor);
        (jni.CallVoidMethodA)(env, monitor, wait, [jvalue { j: 1 }, jvalue { i: 0 }].as_ptr());
        (jni.ExceptionClear)(env);
        (jni.MonitorExit)(env, monitor);
        WORK.set(0);
    }
    jvmti.switch(WAITING, false)
}

pub extern "C" fn on_waiting() {
    // SAFETY: the address is set only while `as_the_jdk` waits on this thread.
    unsafe { (WORK.take() as *const &dyn Fn()).as_ref() }.inspect(|work| work());
}

/// # Safety
/// `env` must be the calling thread's, and the function must fit the method's name and signature.
pub unsafe fn register(
    env: *mut JNIEnv,
    class: jclass,
    method: [&CStr; 2],
    to: *mut c_void,
) -> bool {
    let [name, signature] = method.map(|text| text.as_ptr().cast_mut());
    // SAFETY: the caller's promise.
    unsafe {
        let method = JNINativeMethod { name, signature, fnPtr: to };
        let status = ((**env).v1_2.RegisterNatives)(env, class, &method, 1);
        ((**env).v1_2.ExceptionClear)(env);
        status == JNI_OK
    }
}
