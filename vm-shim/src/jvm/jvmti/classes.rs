//! Keeps stale method ids from a JVM whose tables we cannot read.
//!
//! OpenJ9 may free an id with its class, and crashes if it is asked about it then. So each class has
//! a weak reference, and a method is asked about only while a strong one holds its class.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

use jni_sys::{JNIEnv, jclass, jmethodID, jweak};
use rustc_hash::FxHashMap;
use stacktick_sys::with_std::*;

use crate::jvm::unforked::Unforked;

/// So many classes may be known before the first look for unloaded ones.
const FIRST_SWEEP: usize = 4096;

struct Class {
    weak: usize,
    methods: Vec<usize>,
}

#[derive(Default)]
pub struct Classes {
    /// From the VM's threads.
    arrivals: Unforked<Vec<Class>>,
    /// It is locked across JNI calls, but never by a thread that prepares a class.
    known: Unforked<Known>,
    /// An id may have passed to another method since [`Classes::settle`] last said so.
    has_lost_ids: AtomicBool,
}

#[derive(Default)]
struct Known {
    classes: Vec<Class>,
    weak_by_method: FxHashMap<usize, usize>,
    count_after_sweep: usize,
}

impl Classes {
    /// # Safety
    /// `env` must be the calling thread's, `class` valid in it, and the methods all of that class.
    pub unsafe fn note(&self, env: *mut JNIEnv, class: jclass, methods: &[jmethodID]) {
        // SAFETY: the caller's promise.
        let weak = unsafe { ((**env).v1_2.NewWeakGlobalRef)(env, class) } as usize;
        let methods = methods.iter().map(|&method| method as usize).collect();
        if let Some(mut arrivals) = self.arrivals.lock().filter(|_| weak != 0) {
            arrivals.push(Class { weak, methods });
        }
    }

    pub fn is_unsettled(&self) -> bool {
        self.has_lost_ids.load(Relaxed)
            || self.arrivals.lock().is_some_and(|arrivals| !arrivals.is_empty())
    }

    /// Takes in the new classes. Returns whether an id may now mean another method than before.
    ///
    /// # Safety
    /// `env` must be the calling thread's.
    pub unsafe fn settle(&self, env: *mut JNIEnv) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.with_known(env, |_| self.has_lost_ids.swap(false, Relaxed)) }.unwrap_or(false)
    }

    /// Whether the method is still loaded. If so, a new local reference keeps it so.
    ///
    /// # Safety
    /// `env` must be the calling thread's.
    pub unsafe fn hold(&self, env: *mut JNIEnv, method: usize) -> bool {
        // SAFETY: the caller's promise, and a weak reference is deleted only under the lock.
        let held = unsafe {
            self.with_known(env, |known| {
                let weak = *known.weak_by_method.get(&method)?;
                Some(((**env).v1_2.NewLocalRef)(env, weak as jweak))
            })
        };
        held.flatten().is_some_and(|class| !class.is_null())
    }

    /// # Safety
    /// `env` must be the calling thread's.
    pub unsafe fn forget(&self, env: *mut JNIEnv) {
        // SAFETY: the caller's promise.
        unsafe { self.with_known(env, |known| self.drop_classes(known, env, |_| true)) };
    }

    /// # Safety
    /// `env` must be the calling thread's.
    unsafe fn with_known<T>(
        &self,
        env: *mut JNIEnv,
        work: impl FnOnce(&mut Known) -> T,
    ) -> Option<T> {
        let mut known = self.known.lock()?;
        let arrivals = mem::take(&mut *self.arrivals.lock()?);
        for class in arrivals {
            for &method in &class.methods {
                if known.weak_by_method.insert(method, class.weak).is_some() {
                    self.has_lost_ids.store(true, Relaxed);
                }
            }
            known.classes.push(class);
        }
        if known.classes.len() > FIRST_SWEEP.max(2 * known.count_after_sweep) {
            // SAFETY: the caller's promise, and each reference is one of ours.
            unsafe {
                self.drop_classes(&mut known, env, |weak| {
                    ((**env).v1_2.IsSameObject)(env, weak, ptr::null_mut())
                })
            };
        }
        Some(work(&mut known))
    }

    /// # Safety
    /// `env` must be the calling thread's.
    unsafe fn drop_classes(
        &self,
        known: &mut Known,
        env: *mut JNIEnv,
        is_dropped: impl Fn(jweak) -> bool,
    ) {
        for class in known.classes.extract_if(.., |class| is_dropped(class.weak as jweak)) {
            for method in &class.methods {
                if known.weak_by_method.get(method) == Some(&class.weak) {
                    known.weak_by_method.remove(method);
                }
            }
            // SAFETY: the caller's promise, and nothing leads to the reference any more.
            unsafe { ((**env).v1_2.DeleteWeakGlobalRef)(env, class.weak as jweak) };
            self.has_lost_ids.store(true, Relaxed);
        }
        known.count_after_sweep = known.classes.len();
    }
}
