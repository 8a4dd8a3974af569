//! The JVMTI events that we listen to. None of them slows down Java code.

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, jclass, jint, jobject};
use stacktick_sampler::{doorbell, threads};

use super::{Capability, Env};
use crate::hotspot::{HotSpot, collections, resolve};
use crate::java;

const VM_INIT: jint = 50;
const VM_DEATH: jint = 51;
const THREAD_END: jint = 53;
const CLASS_LOAD: jint = 55;
const CLASS_PREPARE: jint = 56;
const CODE_GENERATED: jint = 70;
const COLLECTION_START: jint = 81;
const COLLECTION_FINISH: jint = 82;

static VM: AtomicPtr<JavaVM> = AtomicPtr::new(ptr::null_mut());

/// # Safety
/// `vm` must be loading its agents or, if it `is_up`, have the calling thread attached.
pub unsafe fn listen(vm: *mut JavaVM, is_up: bool) {
    let Some(jvm) = java::jvm().filter(|_| VM.swap(vm, SeqCst).is_null()) else { return };
    // SAFETY: the caller's promise.
    let Some(jvmti) = (unsafe { Env::new(vm) }) else {
        return java::warn("this JVM has no JVMTI, so some Java frames may lack names".into());
    };
    let mut wanted = vec![
        (VM_INIT, on_init as *const ()),
        (VM_DEATH, on_death as _),
        (THREAD_END, on_thread_end as _),
    ];
    if jvm.asgct.is_some() {
        jvmti.add_capability(Capability::SourceFileNames);
        jvmti.add_capability(Capability::LineNumbers);
        // AsyncGetCallTrace refuses to work unless the first is enabled.
        wanted.extend([
            (CLASS_LOAD, on_class_load as *const ()),
            (CLASS_PREPARE, on_class_prepare as _),
        ]);
    } else {
        jvmti.add_capability(Capability::CollectionEvents);
        wanted.push((CODE_GENERATED, on_code as _));
        wanted.extend([
            (COLLECTION_START, on_pause as *const ()),
            (COLLECTION_FINISH, on_pause_end as _),
        ]);
    }
    let mut callbacks = [0; (COLLECTION_FINISH - VM_INIT + 1) as usize];
    wanted
        .iter()
        .for_each(|&(event, callback)| callbacks[(event - VM_INIT) as usize] = callback as usize);
    // SAFETY: each callback below has its event's signature, or leaves out trailing arguments.
    unsafe { jvmti.set_callbacks(&callbacks) };
    wanted.iter().for_each(|&(event, _)| _ = jvmti.enable(event));

    let mut env = ptr::null_mut();
    // SAFETY: the caller's promise, and the environment is then this thread's.
    unsafe {
        if is_up && ((**vm).v1_2.GetEnv)(vm, &mut env, JNI_VERSION_1_2) == JNI_OK {
            jvm.asgct.is_none().then(|| jvmti.replay(CODE_GENERATED));
            on_init(jvmti, env.cast());
        }
    }
}

fn shield(work: impl FnOnce()) {
    let _ = panic::catch_unwind(AssertUnwindSafe(work));
}

fn with_hotspot(work: impl FnOnce(&'static HotSpot)) {
    shield(|| _ = java::jvm().and_then(|jvm| jvm.hotspot.as_ref()).map(work));
}

unsafe extern "C" fn on_init(jvmti: Env, env: *mut JNIEnv) {
    // SAFETY: the VM passes the calling thread's environment.
    shield(|| unsafe { java::on_ready(VM.load(SeqCst), jvmti, env) });
}

/// Names can no longer be had from JVMTI after this.
extern "C" fn on_death() {
    if let Some(asgct) = java::jvm().and_then(|jvm| jvm.asgct.as_ref()) {
        doorbell::ring().wait(Duration::from_millis(500));
        asgct.stop();
    }
}

extern "C" fn on_thread_end() {
    if threads::current_may_have_samples() {
        with_hotspot(resolve::threads::remember_current);
    }
}

extern "C" fn on_class_load() {}

/// AsyncGetCallTrace can name only the methods that already have an id.
unsafe extern "C" fn on_class_prepare(jvmti: Env, _: *mut JNIEnv, _thread: jobject, class: jclass) {
    // SAFETY: the VM passes a local reference.
    shield(|| _ = unsafe { jvmti.methods(class) });
}

unsafe extern "C" fn on_code(_: Env, name: *const c_char, start: usize, length: jint) {
    // SAFETY: the VM passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    shield(|| resolve::stubs::note(&name.to_string_lossy(), start, length as usize));
}

extern "C" fn on_pause() {
    with_hotspot(collections::pause_starts);
}

extern "C" fn on_pause_end() {
    with_hotspot(collections::pause_ends);
}
