//! The JVMTI functions that only probes call, by their numbers in its specification.

use std::ffi::{CStr, c_char};
use std::{mem, ptr};

use jni_sys::{jclass, jint, jobject};
use stacktick_sys::with_std::*;

use crate::jvm::jvmti::{Env, call};

impl Env {
    /// The JDK release that its JVMTI is of, from 9 on.
    pub(super) fn major_version(self) -> jint {
        let mut version = 0;
        // SAFETY: the result is writable.
        unsafe { call!(self, 88, &mut version => *mut jint) };
        version >> 16 & 0xfff
    }

    /// # Safety
    /// The JVMTI must be of JDK 11 or later.
    pub(super) unsafe fn set_sampling_interval(self, bytes: jint) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, 156, bytes => jint) }
    }

    /// # Safety
    /// `class` must be a reference that is valid in the calling thread.
    pub(super) unsafe fn with_signature<T>(
        self,
        class: jclass,
        work: impl FnOnce(&[u8]) -> T,
    ) -> T {
        type Text = *mut *mut c_char;
        let mut text = ptr::null_mut();
        // SAFETY: the caller's promise. The VM's string is terminated, and ours to free.
        unsafe {
            if call!(self, 48, class => jclass, &mut text => Text, ptr::null_mut() => Text)
                .is_none()
            {
                return work(b"?");
            }
            let result = work(CStr::from_ptr(text).to_bytes());
            call!(self, 47, text => *mut c_char);
            result
        }
    }

    /// # Safety
    /// `thread` must be a reference that is valid in the calling thread.
    pub(super) unsafe fn state_of(self, thread: jobject) -> jint {
        let mut state = 0;
        // SAFETY: the caller's promise, and the result is writable.
        unsafe { call!(self, 17, thread => jobject, &mut state => *mut jint) };
        state
    }

    /// A word for each thread, which follows a virtual one from carrier to carrier.
    ///
    /// # Safety
    /// `thread` must be a valid reference, or null for the calling thread.
    pub(super) unsafe fn note_of(self, thread: jobject) -> u64 {
        let mut note = 0;
        // SAFETY: the caller's promise, and the result is writable.
        unsafe { call!(self, 102, thread => jobject, &mut note => *mut u64) };
        note
    }

    /// # Safety
    /// As for [`Self::note_of`].
    pub(super) unsafe fn set_note(self, thread: jobject, note: u64) -> Option<()> {
        // SAFETY: the caller's promise. The VM never follows the pointer.
        unsafe { call!(self, 103, thread => jobject, note => u64) }
    }
}
