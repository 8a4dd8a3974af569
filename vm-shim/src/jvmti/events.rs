//! The JVMTI events that we listen to. None of them slows down Java code.

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, jclass, jint, jobject};
use stacktick_sampler::doorbell;

use super::portable::PORTABLE;
use super::{Capability, Env, asgct, polled, threads};
use crate::hotspot::{HotSpot, collections, resolve};
use crate::java::{self, Way, errands};

const VM_INIT: jint = 50;
const VM_DEATH: jint = 51;
const THREAD_START: jint = 52;
const THREAD_END: jint = 53;
const CLASS_LOAD: jint = 55;
const CLASS_PREPARE: jint = 56;
const CODE_GENERATED: jint = 70;
const COLLECTION_START: jint = 81;
const COLLECTION_FINISH: jint = 82;

static VM: AtomicPtr<JavaVM> = AtomicPtr::new(ptr::null_mut());
static ENVIRONMENT: OnceLock<Env> = OnceLock::new();
static TRACKS_THREADS: AtomicBool = AtomicBool::new(false);

pub fn vm() -> *mut JavaVM {
    VM.load(SeqCst)
}

/// There is one, however many recordings are made.
pub fn environment() -> Option<Env> {
    ENVIRONMENT.get().copied()
}

/// # Safety
/// `vm` must be loading its agents or, if it `is_up`, have the calling thread attached.
pub unsafe fn listen(vm: *mut JavaVM, is_up: bool) {
    let Some(jvm) = java::jvm().filter(|_| VM.swap(vm, SeqCst).is_null()) else { return };
    // SAFETY: the caller's promise.
    let Some(jvmti) = (unsafe { Env::new(vm) }) else {
        return java::warn("this JVM has no JVMTI, so some Java frames may lack names".into());
    };
    ENVIRONMENT.get_or_init(|| jvmti);
    jvmti.add_capability(Capability::SourceFileNames);
    jvmti.add_capability(Capability::LineNumbers);
    let mut callbacks = [0; (COLLECTION_FINISH - VM_INIT + 1) as usize];
    for (event, callback) in [
        (VM_INIT, on_init as *const ()),
        (VM_DEATH, on_death as _),
        (THREAD_START, on_thread_start as _),
        (THREAD_END, on_thread_end as _),
        (CLASS_LOAD, on_class_load as _),
        (CLASS_PREPARE, on_class_prepare as _),
        (CODE_GENERATED, on_code as _),
        (COLLECTION_START, on_pause as _),
        (COLLECTION_FINISH, on_pause_end as _),
    ] {
        callbacks[(event - VM_INIT) as usize] = callback as usize;
    }
    // SAFETY: each callback below has its event's signature, or leaves out trailing arguments.
    unsafe { jvmti.set_callbacks(&callbacks) };
    let mut lasting = vec![VM_INIT, VM_DEATH];
    if jvm.hotspot.is_ok() {
        jvmti.add_capability(Capability::CollectionEvents);
        lasting.push(CODE_GENERATED);
    } else {
        // There is no other way to learn which threads are which.
        TRACKS_THREADS.store(true, SeqCst);
        lasting.extend([THREAD_START, THREAD_END]);
    }
    lasting.into_iter().for_each(|event| _ = jvmti.enable(event));

    let mut env = ptr::null_mut();
    // SAFETY: the caller's promise, and the environment is then this thread's.
    unsafe {
        if is_up && ((**vm).v1_2.GetEnv)(vm, &mut env, JNI_VERSION_1_2) == JNI_OK {
            jvm.hotspot.is_ok().then(|| jvmti.replay(CODE_GENERATED));
            on_init(jvmti, env.cast(), jvmti.current_thread());
        }
    }
}

/// Turns on the events that a walker needs, and turns off the others.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn choose(env: *mut JNIEnv, way: Option<Way>) {
    let Some((jvm, jvmti)) = java::jvm().zip(environment()) else { return };
    let [is_vm, is_asgct, is_polled] = [Way::Vm, Way::Asgct, Way::Jvmti].map(|it| way == Some(it));
    // AsyncGetCallTrace refuses to work without ClassLoad, and OpenJ9's aborts.
    if is_asgct || jvm.hotspot.is_ok() {
        jvmti.switch(CLASS_LOAD, is_asgct);
        jvmti.switch(CLASS_PREPARE, is_asgct);
    }
    // SAFETY: the caller's promise, and each class is a local reference of this thread.
    unsafe {
        if jvm.hotspot.is_ok() {
            TRACKS_THREADS.store(is_polled, SeqCst);
            jvmti.switch(THREAD_START, is_polled);
            jvmti.switch(THREAD_END, way.is_some());
            jvmti.switch(COLLECTION_START, is_vm);
            jvmti.switch(COLLECTION_FINISH, is_vm);
            if !is_polled {
                threads::forget(env);
            }
        }
        if is_polled && !PORTABLE.is_unguarded.load(SeqCst) {
            threads::find_running(jvmti, env);
        }
        for class in is_asgct.then(|| jvmti.loaded_classes()).flatten().unwrap_or_default() {
            jvmti.methods(class);
            ((**env).v1_2.DeleteLocalRef)(env, class);
        }
    }
    if is_asgct && !asgct::begin(env) && !PORTABLE.is_unguarded.load(SeqCst) {
        java::warn("this JVM's threads cannot be found; try --walker jvmti".into());
    }
    polled::forget();
    errands::repeat(is_polled.then_some(answer_requests));
}

fn answer_requests(env: *mut JNIEnv) {
    // SAFETY: this is an errand.
    environment().inspect(|&jvmti| unsafe { polled::answer(jvmti, env) });
}

fn shield(work: impl FnOnce()) {
    if !stacktick_sys::limits::has_run_out() {
        let _ = panic::catch_unwind(AssertUnwindSafe(work));
    }
}

fn with_hotspot(work: impl FnOnce(&'static HotSpot)) {
    shield(|| _ = java::jvm().and_then(|jvm| jvm.hotspot.as_ref().ok()).map(work));
}

unsafe extern "C" fn on_init(jvmti: Env, env: *mut JNIEnv, thread: jobject) {
    // SAFETY: the VM passes the calling thread and its environment.
    shield(|| unsafe {
        on_thread_start(jvmti, env, thread);
        java::jvm().filter(|jvm| jvm.hotspot.is_err()).inspect(|jvm| jvm.notice_openj9(jvmti));
        java::on_ready(vm(), env);
    });
}

/// Names can no longer be had from JVMTI after this.
unsafe extern "C" fn on_death(_: Env, env: *mut JNIEnv) {
    // SAFETY: the VM passes the calling thread's environment.
    unsafe { crate::probes::on_death(env) };
    if errands::is_running() {
        doorbell::ring().wait(Duration::from_millis(500));
        errands::stop();
    }
}

unsafe extern "C" fn on_thread_start(_: Env, env: *mut JNIEnv, thread: jobject) {
    if TRACKS_THREADS.load(SeqCst) {
        // SAFETY: the VM passes the calling thread and its environment.
        shield(|| unsafe { threads::started(env, thread) });
    }
}

unsafe extern "C" fn on_thread_end(_: Env, env: *mut JNIEnv) {
    if TRACKS_THREADS.load(SeqCst) {
        // SAFETY: the VM passes the calling thread's environment.
        shield(|| unsafe { threads::ended(env) });
    }
    if stacktick_sampler::threads::current_may_have_samples() {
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
