//! Waits for `java.util.concurrent` locks. JVMTI has no event for them, but each ends up in the
//! native method `Unsafe.park`, which is bound to a function of ours while they are wanted.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{mem, ptr};

use jni_sys::{JNIEnv, jclass, jfieldID, jint, jlong, jmethodID, jobject};
use stacktick_sys::with_std::*;

use super::common::{PROBES, environment};
use super::{binding, monitors};
use crate::jvm::jvmti::{Capability, Env, found};
use crate::jvm::state::{living, shield};
use stacktick_events::waits;

pub const BOUND: jint = 67;

const PARK: [&CStr; 2] = [c"park", c"(ZJ)V"];

type Park = unsafe extern "C" fn(*mut JNIEnv, jobject, u8, jlong);

/// Global references and ids, which are made once.
struct Handles {
    unsafe_class: jclass,
    register_natives: jmethodID,
    park: jmethodID,
    blocker: jfieldID,
    locks: [jclass; 2],
    /// It is built like a lock, but to wait for it is no contention.
    latch: jclass,
}

// SAFETY: all are valid in any thread.
unsafe impl Send for Handles {}
// SAFETY: as above.
unsafe impl Sync for Handles {}

struct Parks {
    handles: OnceLock<Option<Handles>>,
    real: AtomicPtr<c_void>,
    is_bound: AtomicBool,
}

static PARKS: Parks = Parks {
    handles: OnceLock::new(),
    real: AtomicPtr::new(ptr::null_mut()),
    is_bound: AtomicBool::new(false),
};

fn handles() -> Option<&'static Handles> {
    PARKS.handles.get()?.as_ref()
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn prepare(env: *mut JNIEnv) {
    // SAFETY: the caller's promise.
    PARKS.handles.get_or_init(|| unsafe { Handles::find(env) });
}

/// # Safety
/// As for [`prepare`].
pub unsafe fn switch(jvmti: Env, env: *mut JNIEnv, is_on: bool) -> Option<()> {
    // Another VM might not take its own function back.
    living().filter(|jvm| jvm.is_hotspot())?;
    jvmti.obtain(Capability::BindEvents)?;
    let handles = handles()?;
    // SAFETY: the caller's promise.
    unsafe { binding::as_the_jdk(jvmti, env, &|| bind(jvmti, env, handles, is_on)) }?;
    (PARKS.is_bound.load(SeqCst) == is_on).then_some(())
}

impl Handles {
    /// # Safety
    /// `env` must be the calling thread's, in a VM that is up.
    unsafe fn find(env: *mut JNIEnv) -> Option<Self> {
        // SAFETY: the caller's promise. Each result is checked before its use.
        unsafe {
            let jni = &(**env).v1_2;
            let lasting = |class| found(env, (jni.NewGlobalRef)(env, found(env, class)?));
            let class = |name: &CStr| lasting((jni.FindClass)(env, name.as_ptr()));
            let function = |class, name: &CStr, signature: &CStr| {
                found(env, (jni.GetStaticMethodID)(env, class, name.as_ptr(), signature.as_ptr()))
            };
            let unsafe_class =
                class(c"jdk/internal/misc/Unsafe").or_else(|| class(c"sun/misc/Unsafe"))?;
            let thread = class(c"java/lang/Thread")?;
            let (blocker, object) = (c"parkBlocker".as_ptr(), c"Ljava/lang/Object;".as_ptr());
            Some(Self {
                unsafe_class,
                register_natives: function(unsafe_class, c"registerNatives", c"()V")?,
                park: found(
                    env,
                    (jni.GetMethodID)(env, unsafe_class, PARK[0].as_ptr(), PARK[1].as_ptr()),
                )?,
                blocker: found(env, (jni.GetFieldID)(env, thread, blocker, object))?,
                locks: [
                    class(c"java/util/concurrent/locks/AbstractOwnableSynchronizer")?,
                    class(c"java/util/concurrent/locks/StampedLock")?,
                ],
                latch: class(c"java/util/concurrent/CountDownLatch$Sync")?,
            })
        }
    }
}

unsafe fn bind(jvmti: Env, env: *mut JNIEnv, handles: &Handles, is_on: bool) {
    // SAFETY: the caller passes its own environment, and both functions are a `Park`.
    unsafe {
        if PARKS.real.load(SeqCst).is_null() {
            // The VM exports no such function, but tells of it when it takes its place again.
            binding::register(env, handles.unsafe_class, PARK, park as *mut c_void);
            let jni = &(**env).v1_2;
            jvmti.enable(BOUND);
            (jni.CallStaticVoidMethodA)(
                env,
                handles.unsafe_class,
                handles.register_natives,
                ptr::null(),
            );
            (jni.ExceptionClear)(env);
            jvmti.switch(BOUND, false);
        }
        let real = PARKS.real.load(SeqCst);
        let function = if is_on { park as *mut c_void } else { real };
        if !real.is_null() && binding::register(env, handles.unsafe_class, PARK, function) {
            PARKS.is_bound.store(is_on, SeqCst);
        }
    }
}

pub extern "C" fn on_bound(_: Env, _: *mut JNIEnv, _: jobject, method: jmethodID, to: *mut c_void) {
    if handles().is_some_and(|handles| handles.park == method) {
        PARKS.real.store(to, SeqCst);
    }
}

/// The lock that a thread parks for, if it is one.
///
/// # Safety
/// `env` must be the calling thread's, and `thread` a reference that is valid in it, or null.
pub unsafe fn lock_of(env: *mut JNIEnv, thread: jobject) -> Option<jobject> {
    let handles = handles().filter(|_| !thread.is_null())?;
    // SAFETY: the caller's promise.
    unsafe {
        let blocker = ((**env).v1_2.GetObjectField)(env, thread, handles.blocker);
        let is_a = |class| ((**env).v1_2.IsInstanceOf)(env, blocker, class);
        (!blocker.is_null() && handles.locks.into_iter().any(is_a) && !is_a(handles.latch))
            .then_some(blocker)
    }
}

unsafe extern "C" fn park(env: *mut JNIEnv, this: jobject, is_absolute: u8, time: jlong) {
    // SAFETY: the VM passes the calling thread's environment. The address is null or a `Park`.
    unsafe {
        // It is null for a moment, once. A park may always return for no reason.
        let Some(real) = mem::transmute::<*mut c_void, Option<Park>>(PARKS.real.load(SeqCst))
        else {
            return;
        };
        let wait = shield(|| {
            let jvmti = environment().filter(|_| waits::is_open())?;
            if PROBES.has_earlier_waits.load(SeqCst) {
                monitors::take_noted_wait(jvmti).into_iter().for_each(waits::Wait::cut_short);
            }
            Some(monitors::begin_wait(jvmti, env, lock_of(env, jvmti.current_thread())?))
        });
        real(env, this, is_absolute, time);
        shield(|| wait.flatten().map(waits::Wait::end));
    }
}
