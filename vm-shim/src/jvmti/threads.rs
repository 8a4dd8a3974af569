//! Which Java thread a native one is, as the VM's events have told us.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

use jni_sys::{JNI_OK, JNIEnv, jobject};

use super::Env;

/// Global references, by [`current_id`].
static THREADS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
/// Under it a thread keeps its JNI environment.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
/// Under it HotSpot keeps its own structure for a thread.
static VM_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub fn specific(key: libc::pthread_key_t) -> usize {
    // SAFETY: glibc takes any key, and reads it without a lock or an allocation.
    unsafe { libc::pthread_getspecific(key) as usize }
}

/// It may be called in the handler, as may [`current_env`].
pub fn current_id() -> usize {
    // SAFETY: it only reads the thread pointer.
    VM_KEY.get().map_or_else(|| unsafe { libc::pthread_self() } as usize, |&key| specific(key))
}

/// Only for a thread that has been through [`started`].
pub fn current_env() -> Option<usize> {
    Some(specific((*KEY.get()?)?)).filter(|&env| env != 0)
}

fn set_current_env(env: *mut JNIEnv) {
    // SAFETY: `key` is writable, and its values are never freed.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, None) == 0).then_some(key);
        KEY.get_or_init(create).map(|key| libc::pthread_setspecific(key, env.cast()));
    }
}

/// `env` must be the calling thread's, and `thread` null or valid in it.
unsafe fn set(env: *mut JNIEnv, id: usize, thread: jobject) {
    // SAFETY: the caller's promise, and the table holds only global references.
    unsafe {
        let new = ((**env).v1_2.NewGlobalRef)(env, thread) as usize;
        let old = THREADS.lock().map(|mut threads| match new {
            0 => threads.remove(&id),
            _ => threads.insert(id, new),
        });
        old.ok().flatten().inspect(|&old| ((**env).v1_2.DeleteGlobalRef)(env, old as jobject));
    }
}

/// # Safety
/// Both must be the calling thread's.
pub unsafe fn started(env: *mut JNIEnv, thread: jobject) {
    set_current_env(env);
    // SAFETY: the caller's promise.
    unsafe { set(env, current_id(), thread) };
}

/// # Safety
/// `env` must be the calling thread's, here and below.
pub unsafe fn ended(env: *mut JNIEnv) {
    set_current_env(ptr::null_mut());
    // SAFETY: the caller's promise.
    unsafe { set(env, current_id(), ptr::null_mut()) };
}

/// Takes in the threads that started before we listened. In HotSpot, of any release, a thread's
/// `eetop` is the address that it keeps under a key.
pub unsafe fn find_running(jvmti: Env, env: *mut JNIEnv) {
    const KEYS: libc::pthread_key_t = 1024;
    // SAFETY: the caller's promise; each thread is a local reference, and has this field.
    unsafe {
        let jni = &(**env).v1_2;
        let class = (jni.FindClass)(env, c"java/lang/Thread".as_ptr());
        let field = (!class.is_null())
            .then(|| (jni.GetFieldID)(env, class, c"eetop".as_ptr(), c"J".as_ptr()))
            .filter(|field| !field.is_null());
        let Some(field) = field else { return (jni.ExceptionClear)(env) };
        let address = |thread: jobject| {
            (!thread.is_null())
                .then(|| (jni.GetLongField)(env, thread, field) as usize)
                .filter(|&it| it != 0)
        };
        let own = address(jvmti.current_thread());
        let Some(key) = (0..KEYS).find(|&key| Some(specific(key)) == own) else { return };
        if VM_KEY.set(key).is_ok() {
            forget(env);
        }
        for thread in jvmti.all_threads().unwrap_or_default() {
            address(thread).inspect(|&id| set(env, id, thread));
            (jni.DeleteLocalRef)(env, thread);
        }
    }
}

pub unsafe fn touch_all(jvmti: Env, env: *mut JNIEnv) {
    for thread in jvmti.all_threads().unwrap_or_default() {
        // SAFETY: the caller's promise, and the thread is a local reference.
        unsafe {
            let jni = &(**env).v1_2;
            if (jni.PushLocalFrame)(env, 4) == JNI_OK {
                jvmti.touch_thread(thread);
                (jni.PopLocalFrame)(env, ptr::null_mut());
            }
            (jni.DeleteLocalRef)(env, thread);
        }
    }
}

pub unsafe fn forget(env: *mut JNIEnv) {
    let threads = THREADS.lock().map(|mut threads| mem::take(&mut *threads));
    for &thread in threads.iter().flat_map(BTreeMap::values) {
        // SAFETY: the caller's promise, and the table holds only global references.
        unsafe { ((**env).v1_2.DeleteGlobalRef)(env, thread as jobject) };
    }
}

/// Lends `work` a local reference to the thread.
pub unsafe fn with<T>(
    env: *mut JNIEnv,
    id: usize,
    work: impl FnOnce(jobject) -> Option<T>,
) -> Option<T> {
    // SAFETY: the caller's promise. The lock keeps the global reference alive while it is copied.
    unsafe {
        let threads = THREADS.lock().ok()?;
        let thread = ((**env).v1_2.NewLocalRef)(env, *threads.get(&id)? as jobject);
        drop(threads);
        let result = (!thread.is_null()).then(|| work(thread))?;
        ((**env).v1_2.DeleteLocalRef)(env, thread);
        result
    }
}
