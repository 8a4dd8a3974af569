//! The JVMTI functions that only probes call, by their numbers in its specification.

use std::ffi::c_char;
use std::{mem, ptr};

use jni_sys::{jclass, jint, jmethodID, jobject};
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

    /// Its name and its access flags.
    ///
    /// # Safety
    /// `method` must be loaded.
    pub(super) unsafe fn declaration(self, method: jmethodID) -> Option<(Vec<u8>, u16)> {
        type Text = *mut *mut c_char;
        let (mut text, mut access) = (ptr::null_mut(), 0);
        // SAFETY: the caller's promise. The VM's string is terminated, and ours to free.
        unsafe {
            call!(self, 66, method => jmethodID, &mut access => *mut jint)?;
            call!(self, 64, method => jmethodID, &mut text => Text, ptr::null_mut() => Text, ptr::null_mut() => Text)?;
            Some((self.take_text(text), access as u16))
        }
    }

    /// # Safety
    /// `class` must be a reference that is valid in the calling thread.
    pub(super) unsafe fn is_modifiable(self, class: jclass) -> bool {
        let mut answer = 0;
        // SAFETY: the caller's promise, and the result is writable.
        unsafe { call!(self, 45, class => jclass, &mut answer => *mut u8) };
        answer != 0
    }

    /// An error is JVMTI's number for it.
    ///
    /// # Safety
    /// As for [`Self::is_modifiable`].
    pub(super) unsafe fn retransform(self, class: jclass) -> Result<(), jint> {
        type Retransform = unsafe extern "C" fn(Env, jint, *const jclass) -> jint;
        // SAFETY: the caller's promise, and function 152 is `RetransformClasses`.
        match unsafe { mem::transmute::<usize, Retransform>(*(*self.0).add(151))(self, 1, &class) }
        {
            0 => Ok(()),
            error => Err(error),
        }
    }

    /// # Safety
    /// As for [`Self::is_modifiable`].
    pub(super) unsafe fn set_tag(self, class: jclass, tag: i64) {
        // SAFETY: the caller's promise.
        unsafe { call!(self, 107, class => jclass, tag => i64) };
    }

    /// 0 if it has none.
    ///
    /// # Safety
    /// As for [`Self::is_modifiable`].
    pub(super) unsafe fn tag_of(self, class: jclass) -> i64 {
        let mut tag = 0;
        // SAFETY: the caller's promise, and the result is writable.
        unsafe { call!(self, 106, class => jclass, &mut tag => *mut i64) };
        tag
    }

    /// Null for the boot loader.
    ///
    /// # Safety
    /// As for [`Self::is_modifiable`].
    pub(super) unsafe fn loader_of(self, class: jclass) -> Option<jobject> {
        let mut loader = ptr::null_mut();
        // SAFETY: the caller's promise, and the result is writable.
        unsafe { call!(self, 57, class => jclass, &mut loader => *mut jobject) }.map(|()| loader)
    }

    /// Whether the calling thread is at this instruction, or just past it. `None` in a native method
    /// that is not the JDK's, which may do the same through JNI.
    pub(super) fn is_at_opcode(self, opcode: u8) -> Option<bool> {
        let (mut count, mut code) = (0, ptr::null_mut());
        // SAFETY: null stands for the calling thread, whose method is loaded while it runs. The results
        // are writable, and the VM's copy of the code has that length and is ours to free.
        unsafe {
            let top = *self.stack_trace(ptr::null_mut(), 1)?.first()?;
            let Ok(index) = usize::try_from(top.location) else {
                let mut class = ptr::null_mut();
                call!(self, 65, top.method => usize, &mut class => *mut jclass)?;
                return self.loader_of(class)?.is_null().then_some(false);
            };
            call!(self, 75, top.method => usize, &mut count => *mut jint, &mut code => *mut *mut u8)?;
            let code = self.take(code, count as usize);
            Some((index.saturating_sub(1)..=index).any(|at| code.get(at) == Some(&opcode)))
        }
    }

    /// Memory that the VM may free.
    pub(super) fn allocate(self, size: usize) -> Option<*mut u8> {
        let mut start = ptr::null_mut();
        // SAFETY: the result is writable.
        unsafe { call!(self, 46, size as i64 => i64, &mut start => *mut *mut u8) }?;
        (!start.is_null()).then_some(start)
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
