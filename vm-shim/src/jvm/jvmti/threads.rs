//! Which Java thread a native one is, as the VM's events have told us.
//!
//! Wherever an `env` is passed here, it must be the calling thread's.

use std::collections::{BTreeMap, VecDeque};
use std::{mem, ptr};

use jni_sys::{JNI_OK, JNIEnv, jfieldID, jobject};
use stacktick_sys::thread;
use stacktick_sys::tls::{self, Key};
use stacktick_sys::with_std::*;

use super::env::{Env, found};
use crate::jvm::unforked::Unforked;

/// So many ended threads keep their names, for the samples that are yet to be drained.
const MOST_ENDED: usize = 1024;

/// A thread's [`Threads::current_id`], and its tid or 0 if it started before we listened. Either
/// alone is soon used again.
type Identity = (usize, u32);

#[derive(Default)]
struct Names {
    of: BTreeMap<Identity, String>,
    ended: VecDeque<Identity>,
}

#[derive(Default)]
pub struct Threads {
    names: Unforked<Names>,
    /// Global references, by [`Self::current_id`].
    by_id: Unforked<BTreeMap<usize, usize>>,
    /// Under it a thread keeps its JNI environment.
    env_key: Key,
    /// Under it HotSpot keeps its own structure for a thread.
    vm_key: Key,
}

impl Threads {
    /// It may be called in the handler, as may [`Self::current_env`].
    pub fn current_id(&self) -> usize {
        if self.vm_key.exists() { self.vm_key.get().unwrap_or(0) } else { thread::descriptor() }
    }

    /// Only for a thread that has been through [`Self::note_current`].
    pub fn current_env(&self) -> Option<usize> {
        self.env_key.get()
    }

    /// # Safety
    /// `thread` must be null or valid in `env`.
    unsafe fn set(&self, env: *mut JNIEnv, id: usize, thread: jobject) {
        // SAFETY: the caller's promise, and the table holds only global references.
        unsafe {
            let new = ((**env).v1_2.NewGlobalRef)(env, thread) as usize;
            let old = self.by_id.lock().and_then(|mut threads| match new {
                0 => threads.remove(&id),
                _ => threads.insert(id, new),
            });
            old.inspect(|&old| ((**env).v1_2.DeleteGlobalRef)(env, old as jobject));
        }
    }

    /// # Safety
    /// `thread` must be the calling one, or null as it ends.
    pub unsafe fn note_current(&self, jvmti: Env, env: *mut JNIEnv, thread: jobject) {
        // SAFETY: the caller's promise. The key is ours, and has no destructor.
        unsafe {
            self.env_key.create(None);
            self.env_key.set(if thread.is_null() { 0 } else { env as usize });
            self.set(env, self.current_id(), thread);
            let name = jvmti.thread_name(env, thread);
            self.note_name((self.current_id(), thread::id()), name, thread.is_null());
        }
    }

    fn note_name(&self, identity: Identity, name: Option<String>, has_ended: bool) {
        let Some((mut names, name)) = self.names.lock().zip(name) else { return };
        names.of.remove(&(identity.0, 0));
        names.of.insert(identity, name);
        names.ended.extend(has_ended.then_some(identity));
        if names.ended.len() > MOST_ENDED {
            names.ended.pop_front().and_then(|oldest| names.of.remove(&oldest));
        }
    }

    /// As it was when the thread started or ended, or when the recording began.
    pub fn name(&self, id: usize, tid: u32) -> Option<String> {
        let names = self.names.lock()?;
        names.of.get(&(id, 0)).or_else(|| names.of.get(&(id, tid))).cloned()
    }

    /// Takes in the threads that started before we listened. Each keeps its address under a key.
    ///
    /// # Safety
    /// See above.
    pub unsafe fn find_running(&self, jvmti: Env, env: *mut JNIEnv) -> Option<()> {
        // SAFETY: the caller's promise; each thread is a local reference, and has this field.
        unsafe {
            let current = Some(jvmti.current_thread()).filter(|thread| !thread.is_null())?;
            let own = ((**env).v1_2.GetLongField)(env, current, address_field(env)?) as usize;
            if self.vm_key.adopt(tls::values().find(|&(_, value)| value == own && own != 0)?.0) {
                self.forget(env);
            }
            each_thread(jvmti, env, |thread, id| {
                if id != 0 {
                    self.set(env, id, thread);
                    self.note_name((id, 0), jvmti.thread_name(env, thread), false);
                }
            })
        }
    }

    /// # Safety
    /// See above.
    pub unsafe fn forget(&self, env: *mut JNIEnv) {
        let threads = self.by_id.lock().map(|mut threads| mem::take(&mut *threads));
        for &thread in threads.iter().flat_map(BTreeMap::values) {
            // SAFETY: the caller's promise, and the table holds only global references.
            unsafe { ((**env).v1_2.DeleteGlobalRef)(env, thread as jobject) };
        }
    }

    /// Lends `work` a local reference to the thread.
    ///
    /// # Safety
    /// See above.
    pub unsafe fn with<T>(
        &self,
        env: *mut JNIEnv,
        id: usize,
        work: impl FnOnce(jobject) -> Option<T>,
    ) -> Option<T> {
        // SAFETY: the caller's promise. The lock keeps the global reference alive while it is copied.
        unsafe {
            let threads = self.by_id.lock()?;
            let thread = ((**env).v1_2.NewLocalRef)(env, *threads.get(&id)? as jobject);
            drop(threads);
            let result = (!thread.is_null()).then(|| work(thread))?;
            ((**env).v1_2.DeleteLocalRef)(env, thread);
            result
        }
    }
}

/// Has the VM read every thread's name and state.
///
/// # Safety
/// See above.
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

/// `Thread.eetop`. In HotSpot, of any release, it is the address of the VM's record of the thread.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
unsafe fn address_field(env: *mut JNIEnv) -> Option<jfieldID> {
    // SAFETY: the caller's promise. Each result is checked before its use.
    unsafe {
        let jni = &(**env).v1_2;
        let class = found(env, (jni.FindClass)(env, c"java/lang/Thread".as_ptr()))?;
        let field = found(env, (jni.GetFieldID)(env, class, c"eetop".as_ptr(), c"J".as_ptr()));
        (jni.DeleteLocalRef)(env, class);
        field
    }
}

/// Lends out each of HotSpot's Java threads with its address. It may end at any moment, and then has 0.
///
/// # Safety
/// As above.
pub unsafe fn each_thread(
    jvmti: Env,
    env: *mut JNIEnv,
    mut visit: impl FnMut(jobject, usize),
) -> Option<()> {
    // SAFETY: the caller's promise; each thread is a local reference, and has this field.
    unsafe {
        let (jni, field, threads) = (&(**env).v1_2, address_field(env)?, jvmti.all_threads()?);
        // A VM that checks JNI counts these against the frame's capacity.
        (jni.EnsureLocalCapacity)(env, threads.len() as i32 + 16);
        (jni.ExceptionClear)(env);
        for thread in threads {
            visit(thread, (jni.GetLongField)(env, thread, field) as usize);
            (jni.DeleteLocalRef)(env, thread);
        }
    }
    Some(())
}
