//! The JVMTI events that we listen to, and which of them a walker needs. None slows down Java code.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, jclass, jint, jobject};
use stacktick_sampler::{doorbell, signals};
use stacktick_sys::with_std::*;

use super::choice::{OpenJ9, Way};
use super::hotspot::HotSpot;
use super::jvmti::{Capability, Env, Portable, each_thread};
use super::probes;
use super::state::{JVM, Jvm, WISHES, hotspot, shield, warn};

const VM_INIT: jint = 50;
const VM_DEATH: jint = 51;
const THREAD_START: jint = 52;
const THREAD_END: jint = 53;
const CLASS_LOAD: jint = 55;
const CLASS_PREPARE: jint = 56;
const CODE_GENERATED: jint = 70;
const GC_START: jint = 81;
const GC_FINISH: jint = 82;

const COARSE_LINES: &str = "in code that was compiled before the first attach, time may land on \
    the wrong inlined method; start the JVM with -XX:+UnlockDiagnosticVMOptions \
    -XX:+DebugNonSafepoints";

/// For the collector's round, when the VM is about to take something from us.
const PATIENCE: Duration = Duration::from_millis(500);

/// # Safety
/// `vm` must be loading its agents or, if it `is_up`, have the calling thread attached.
pub unsafe fn listen(jvm: &Jvm, vm: *mut JavaVM, is_up: bool) {
    if !jvm.vm.swap(vm, SeqCst).is_null() {
        return;
    }
    // SAFETY: the caller's promise.
    let Some(jvmti) = (unsafe { Env::new(vm) }) else {
        return warn(&[], "this JVM has no JVMTI, so some Java frames may lack names".into());
    };
    jvm.jvmti.get_or_init(|| jvmti);
    jvmti.obtain(Capability::SourceFileNames);
    jvmti.obtain(Capability::LineNumbers);
    let callbacks = [
        (VM_INIT, on_init as *const ()),
        (VM_DEATH, on_death as _),
        (THREAD_START, on_thread_start as _),
        (THREAD_END, on_thread_end as _),
        (CLASS_LOAD, on_class_load as _),
        (CLASS_PREPARE, on_class_prepare as _),
        (CODE_GENERATED, on_code as _),
        (GC_START, on_pause as _),
        (GC_FINISH, on_pause_end as _),
    ];
    // SAFETY: each callback below has its event's signature, or leaves out trailing arguments.
    unsafe { jvmti.set_callbacks(&callbacks) };
    let mut lasting = vec![VM_INIT, VM_DEATH];
    if jvm.hotspot.is_ok() {
        jvmti.obtain(Capability::GcEvents);
        lasting.push(CODE_GENERATED);
    } else {
        // There is no other way to learn which threads are which.
        jvm.tracks_threads.store(true, SeqCst);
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
unsafe fn choose(jvm: &Jvm, env: *mut JNIEnv, way: Option<Way>) {
    let Some(&jvmti) = jvm.jvmti.get() else { return };
    let Portable { asgct, polled, threads, classes, is_unguarded } = &jvm.portable;
    let [is_asgct, is_polled] = [Way::Asgct, Way::Jvmti].map(|it| way == Some(it));
    // AsyncGetCallTrace refuses to work without ClassLoad, and OpenJ9's aborts.
    if is_asgct || jvm.hotspot.is_ok() {
        jvmti.switch(CLASS_LOAD, is_asgct);
    }
    let needs_ids = is_asgct || is_polled && classes.is_some();
    jvmti.switch(CLASS_PREPARE, needs_ids);
    // SAFETY: the caller's promise, and each class is a local reference of this thread.
    unsafe {
        if jvm.hotspot.is_ok() {
            jvm.tracks_threads.store(is_polled, SeqCst);
            jvmti.switch(THREAD_START, is_polled);
            jvmti.switch(THREAD_END, way.is_some());
            jvmti.switch(GC_START, way.is_some());
            jvmti.switch(GC_FINISH, way.is_some());
            if !is_polled {
                threads.forget(env);
            }
        }
        if (is_polled || is_asgct && jvm.hotspot.is_err()) && !is_unguarded.load(SeqCst) {
            threads.find_running(jvmti, env);
        }
        classes.iter().filter(|_| way.is_some()).for_each(|classes| classes.forget(env));
        if needs_ids {
            jvmti.each_class(env, |class| on_class_prepare(jvmti, env, ptr::null_mut(), class));
        }
    }
    if is_asgct && !asgct.begin(env) && !is_unguarded.load(SeqCst) {
        warn(&[], "this JVM's threads cannot be found; try --walker jvmti".into());
    }
    polled.forget();
    jvm.helper.repeat(is_polled.then_some(answer_requests));
}

fn answer_requests(env: *mut JNIEnv) {
    if let Some((jvm, &jvmti)) = JVM.get().and_then(|jvm| Some((jvm, jvm.jvmti.get()?))) {
        // SAFETY: this is a job of the helper thread's.
        unsafe { jvm.portable.polled.answer(&jvm.portable.threads, jvmti, env) };
    }
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
unsafe fn validate(jvm: &Jvm, env: *mut JNIEnv) {
    if let (Ok(hotspot), Some(&jvmti)) = (&jvm.hotspot, jvm.jvmti.get()) {
        // SAFETY: the caller's promise.
        hotspot.validate(|| unsafe {
            let mut addresses = Vec::new();
            each_thread(jvmti, env, |_, address| addresses.push(address));
            addresses
        });
    }
}

/// Has the VM do what the recording needs, or nothing if there is none.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn steer(jvm: &'static Jvm, env: *mut JNIEnv, is_recording: bool) {
    // SAFETY: the caller's promise.
    unsafe { validate(jvm, env) };
    let (way, warning) = jvm.choose();
    // SAFETY: the caller's promise.
    unsafe { choose(jvm, env, is_recording.then_some(way)) };
    jvm.switch_walker();
    if !is_recording {
        return;
    }
    warning.into_iter().for_each(|warning| warn(&[], warning));
    // Only a sample that interrupts running code can be misplaced.
    if jvm.has_coarse_code {
        warn(&["cpu"], COARSE_LINES.into());
    }
    if WISHES.expects_probes.load(SeqCst) {
        // SAFETY: the caller's promise. The helper thread either runs, or is not the caller.
        unsafe {
            start_helper(jvm);
            probes::put_in_place(jvm, env);
        }
    }
}

/// # Safety
/// The VM must be up, and the calling thread one of the host's, unless the helper runs already.
pub unsafe fn start_helper(jvm: &'static Jvm) {
    // SAFETY: the caller's promise.
    if let Err(error) = unsafe { jvm.helper.start(jvm.vm.load(SeqCst)) } {
        warn(&[], format!("Java frames may have no names, as no thread could start: {error}"));
    }
}

/// OpenJ9 tolerates no handler in front of its own, and its AsyncGetCallTrace faults on purpose.
fn notice_openj9(jvm: &Jvm, jvmti: Env) {
    let [name, version] = [c"java.vm.name", c"java.vm.version"].map(|key| jvmti.property(key));
    if let Some(openj9) = OpenJ9::recognise(&name, &version, signals::host_handles_faults()) {
        let _ = jvm.openj9.set((openj9, format!("{name} {version}")));
        jvm.portable.is_unguarded.store(true, SeqCst);
        jvm.switch_walker();
        // Native frames that were sampled before are named with guarded reads.
        doorbell::ring().wait(PATIENCE);
        signals::leave_faults();
    }
}

fn with_hotspot(work: impl FnOnce(&'static HotSpot)) {
    shield(|| hotspot().map(work));
}

unsafe extern "C" fn on_init(jvmti: Env, env: *mut JNIEnv, thread: jobject) {
    let Some(jvm) = JVM.get() else { return };
    // SAFETY: the VM is up, and passes the calling thread and its environment.
    shield(|| unsafe {
        on_thread_start(jvmti, env, thread);
        match &jvm.hotspot {
            Ok(hotspot) => {
                validate(jvm, env);
                hotspot.threads.remember_current();
            }
            Err(_) => notice_openj9(jvm, jvmti),
        }
        if jvm.plan.is_idle || jvm.choose().0 != Way::Vm {
            start_helper(jvm);
        }
        steer(jvm, env, !jvm.plan.is_idle || WISHES.walker().is_some());
    });
}

/// Names can no longer be had from JVMTI after this.
unsafe extern "C" fn on_death(_: Env, env: *mut JNIEnv) {
    // SAFETY: the VM passes the calling thread's environment.
    shield(|| unsafe { probes::survivors::check(env, true) });
    // SAFETY: as above.
    shield(|| unsafe { probes::retainers::walk_if_wanted(env) });
    if let Some(jvm) = JVM.get().filter(|jvm| jvm.helper.is_running()) {
        doorbell::ring().wait(PATIENCE);
        jvm.helper.stop();
    }
}

unsafe extern "C" fn on_thread_start(jvmti: Env, env: *mut JNIEnv, thread: jobject) {
    if let Some(jvm) = JVM.get().filter(|jvm| jvm.tracks_threads.load(SeqCst)) {
        // SAFETY: the VM passes the calling thread and its environment.
        shield(|| unsafe { jvm.portable.threads.note_current(jvmti, env, thread) });
    }
}

unsafe extern "C" fn on_thread_end(jvmti: Env, env: *mut JNIEnv) {
    // SAFETY: the VM passes the calling thread's environment, and null says that it ends.
    unsafe { on_thread_start(jvmti, env, ptr::null_mut()) };
    if stacktick_sampler::threads::current_may_have_samples() {
        with_hotspot(|hotspot| hotspot.threads.remember_current());
    }
}

extern "C" fn on_class_load() {}

/// AsyncGetCallTrace can name only the methods that already have an id.
unsafe extern "C" fn on_class_prepare(
    jvmti: Env,
    env: *mut JNIEnv,
    _thread: jobject,
    class: jclass,
) {
    // SAFETY: the VM passes the calling thread's environment, and a local reference.
    shield(|| unsafe {
        let methods = jvmti.methods(class)?;
        JVM.get()?.portable.classes.as_ref().map(|classes| classes.note(env, class, &methods))
    });
}

unsafe extern "C" fn on_code(_: Env, name: *const c_char, start: usize, length: jint) {
    // SAFETY: the VM passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    with_hotspot(|vm| vm.routines.note(&name.to_string_lossy(), start, length as usize));
}

extern "C" fn on_pause() {
    with_hotspot(|vm| {
        vm.safepoints.collection_starts();
        if JVM.get().is_some_and(|jvm| jvm.uses(Way::Vm)) {
            vm.pause_starts();
        }
    });
}

extern "C" fn on_pause_end() {
    with_hotspot(|vm| {
        vm.pause_ends();
        vm.safepoints.collection_ends();
    });
}
