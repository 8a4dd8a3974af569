//! The few JVMTI functions that we call, by their numbers in its specification.

use std::ffi::{CStr, c_char, c_void};
use std::{mem, ptr, slice};

use jni_sys::{JNI_OK, JNIEnv, JavaVM, jclass, jint, jmethodID, jobject};
use stacktick_sampler::RawFrame;
use stacktick_sys::with_std::*;

const VERSION_1_0: jint = 0x3001_0000;
/// The kinds of raw frame that AsyncGetCallTrace and `GetStackTrace` give. No other walker has them.
pub const KINDS: [u8; 2] = [0x40, 0x41];

/// The subject is a method id, and the detail its bytecode index, or -3 in a native method.
pub fn java_frame(method: usize, index: i32) -> RawFrame {
    RawFrame::new(KINDS[0], method, index as u64)
}

/// Clears the exception that comes with a JNI function's null result.
///
/// # Safety
/// `env` must be the calling thread's.
pub unsafe fn found<T>(env: *mut JNIEnv, result: *mut T) -> Option<*mut T> {
    // SAFETY: the caller's promise.
    unsafe { ((**env).v1_2.ExceptionClear)(env) };
    (!result.is_null()).then_some(result)
}

/// Bit numbers in `jvmtiCapabilities`.
#[derive(Clone, Copy)]
pub enum Capability {
    Tags = 0,
    Bytecodes = 3,
    SourceFileNames = 11,
    LineNumbers = 12,
    MonitorEvents = 28,
    BindEvents = 30,
    GcEvents = 31,
    Retransformation = 37,
    /// Only one environment can have it at a time.
    SampledAllocations = 43,
}

/// Any thread that is attached to the VM may use an environment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(pub(crate) *const *const usize);

// SAFETY: as above.
unsafe impl Send for Env {}
// SAFETY: as above.
unsafe impl Sync for Env {}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LineEntry {
    pub start: i64,
    pub line: jint,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct FrameInfo {
    pub method: usize,
    pub location: i64,
}

impl FrameInfo {
    pub fn index(&self) -> i32 {
        const NATIVE_METHOD: i32 = -3;
        if self.location < 0 { NATIVE_METHOD } else { self.location as i32 }
    }
}

/// Calls a function, and gives `Some` if it succeeds. The arguments must be as it specifies.
macro_rules! call {
    ($env:expr, $number:literal $(, $argument:expr => $type:ty)*) => {{
        let function = *(*$env.0).add($number - 1);
        let function = mem::transmute::<usize, unsafe extern "C" fn(Env $(, $type)*) -> jint>(function);
        (function($env $(, $argument)*) == 0).then_some(())
    }};
}
pub(crate) use call;

impl Env {
    /// # Safety
    /// `vm` must be loading its agents, or running with the calling thread attached.
    pub unsafe fn new(vm: *mut JavaVM) -> Option<Self> {
        let mut env = ptr::null_mut();
        // SAFETY: the caller's promise.
        (unsafe { ((**vm).v1_2.GetEnv)(vm, &mut env, VERSION_1_0) } == JNI_OK)
            .then_some(Self(env.cast()))
    }

    /// # Safety
    /// No copy of it may be used afterwards.
    pub unsafe fn dispose(self) {
        // SAFETY: the caller's promise.
        unsafe { call!(self, 127) };
    }

    pub fn obtain(self, capability: Capability) -> Option<()> {
        // SAFETY: the set has the size of `jvmtiCapabilities`.
        unsafe { call!(self, 142, &(1 << capability as u32) => *const u128) }
    }

    pub fn relinquish(self, capability: Capability) {
        // SAFETY: as above.
        unsafe { call!(self, 143, &(1 << capability as u32) => *const u128) };
    }

    /// # Safety
    /// Each callback must have its event's signature, or leave out trailing arguments.
    pub unsafe fn set_callbacks(self, by_event: &[(jint, *const ())]) -> Option<()> {
        const FIRST_EVENT: jint = 50;
        // An older VM ignores the end of the table.
        let callbacks = &mut [0usize; 37];
        for &(event, callback) in by_event {
            *callbacks.get_mut((event - FIRST_EVENT) as usize)? = callback as usize;
        }
        // SAFETY: the caller's promise, and the size is the table's.
        unsafe {
            call!(self, 122, callbacks.as_ptr() => *const usize, size_of_val(callbacks) as jint => jint)
        }
    }

    pub fn enable(self, event: jint) -> Option<()> {
        self.switch(event, true)
    }

    pub fn switch(self, event: jint, is_on: bool) -> Option<()> {
        type SetMode = unsafe extern "C" fn(Env, jint, jint, *mut c_void, ...) -> jint;
        // SAFETY: function 2 is `SetEventNotificationMode`; a null thread means all.
        let status = unsafe {
            mem::transmute::<usize, SetMode>(*(*self.0).add(1))(
                self,
                is_on.into(),
                event,
                ptr::null_mut(),
            )
        };
        (status == 0).then_some(())
    }

    /// Sends the events that were missed.
    pub fn replay(self, event: jint) -> Option<()> {
        // SAFETY: it takes only a number.
        unsafe { call!(self, 123, event => jint) }
    }

    /// Copies and frees an array that the VM allocated.
    pub(in crate::jvm) unsafe fn take<T: Copy>(self, start: *mut T, count: usize) -> Vec<T> {
        if start.is_null() {
            return Vec::new();
        }
        // SAFETY: callers pass what a JVMTI function has just returned.
        unsafe {
            let copy = slice::from_raw_parts(start, count).to_vec();
            call!(self, 47, start.cast() => *mut u8);
            copy
        }
    }

    pub(in crate::jvm) unsafe fn take_text(self, text: *mut c_char) -> Vec<u8> {
        // SAFETY: as for `take`; the VM's strings are terminated.
        unsafe { self.take(text.cast(), CStr::from_ptr(text).count_bytes()) }
    }

    /// Empty if there is none.
    pub fn property(self, key: &CStr) -> String {
        let mut value = ptr::null_mut();
        // SAFETY: the key is a C string, and the result is writable.
        let value = unsafe {
            call!(self, 131, key.as_ptr() => *const c_char, &mut value => *mut *mut c_char)
                .filter(|()| !value.is_null())
                .map(|()| self.take_text(value))
        };
        String::from_utf8_lossy(&value.unwrap_or_default()).into_owned()
    }

    /// Null if the VM will not say.
    pub fn current_thread(self) -> jobject {
        let mut thread = ptr::null_mut();
        // SAFETY: the result is writable.
        unsafe { call!(self, 18, &mut thread => *mut jobject) };
        thread
    }

    pub fn all_threads(self) -> Option<Vec<jobject>> {
        let (mut count, mut threads) = (0, ptr::null_mut());
        // SAFETY: both results are writable.
        unsafe {
            call!(self, 4, &mut count => *mut jint, &mut threads => *mut *mut jobject)?;
            Some(self.take(threads, count as usize))
        }
    }

    /// Has the VM read a thread's name and state. It leaves local references.
    ///
    /// # Safety
    /// `thread` must be a reference that is valid in the calling thread.
    pub unsafe fn touch_thread(self, thread: jobject) -> Option<()> {
        // `jvmtiThreadInfo`, which starts with the name.
        let (mut info, mut state) = ([ptr::null_mut(); 4], 0);
        // SAFETY: the caller's promise, and both results are writable.
        unsafe {
            call!(self, 17, thread => jobject, &mut state => *mut jint)?;
            call!(self, 9, thread => jobject, &mut info => *mut [*mut c_char; 4])?;
            self.take(info[0], 0);
        }
        Some(())
    }

    /// # Safety
    /// `thread` must be null for the calling one, or valid in it, and `env` must be its own.
    pub unsafe fn thread_name(self, env: *mut JNIEnv, thread: jobject) -> Option<String> {
        // `jvmtiThreadInfo`: the name, two numbers, the group and the class loader.
        let mut info = [ptr::null_mut(); 4];
        // SAFETY: the caller's promise. The name is the VM's C string, and the last two are local
        // references or null.
        unsafe {
            call!(self, 9, thread => jobject, &mut info => *mut [*mut c_char; 4])?;
            info[2..].iter().for_each(|it| ((**env).v1_2.DeleteLocalRef)(env, it.cast()));
            let name = (!info[0].is_null()).then(|| CStr::from_ptr(info[0]).to_bytes().to_vec());
            self.take(info[0], 0);
            cesu8::from_java_cesu8(&name?).ok().map(String::from)
        }
    }

    /// The innermost frames, innermost first.
    ///
    /// # Safety
    /// `thread` must be a reference that is valid in the calling thread.
    pub unsafe fn stack_trace(self, thread: jobject, most: usize) -> Option<Vec<FrameInfo>> {
        let (mut frames, mut count) = (Vec::with_capacity(most), 0);
        // SAFETY: the caller's promise, and the VM fills in as many frames as it counts.
        unsafe {
            call!(self, 104, thread => jobject, 0 => jint, most as jint => jint, frames.as_mut_ptr() => *mut FrameInfo, &mut count => *mut jint)?;
            frames.set_len(most.min(count as usize));
        }
        Some(frames)
    }

    /// Lends out each loaded class. The references are gone afterwards, or they would be roots.
    ///
    /// # Safety
    /// `env` must be the calling thread's.
    pub unsafe fn each_class(self, env: *mut JNIEnv, mut visit: impl FnMut(jclass)) {
        let (mut count, mut classes) = (0, ptr::null_mut());
        // SAFETY: the caller's promise. Both results are writable, and each class is a local reference.
        unsafe {
            let jni = &(**env).v1_2;
            call!(self, 78, &mut count => *mut jint, &mut classes => *mut *mut jclass);
            // Otherwise -Xcheck:jni warns of so many references.
            (jni.EnsureLocalCapacity)(env, count + 16);
            (jni.ExceptionClear)(env);
            for class in self.take(classes, count as usize) {
                visit(class);
                (jni.DeleteLocalRef)(env, class);
            }
        }
    }

    /// # Safety
    /// `class` must be a reference that is valid in the calling thread.
    pub unsafe fn with_signature<T>(self, class: jclass, work: impl FnOnce(&[u8]) -> T) -> T {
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
    /// `class` must be a reference that is valid in the calling thread.
    pub unsafe fn methods(self, class: jclass) -> Option<Vec<jmethodID>> {
        let (mut count, mut methods) = (0, ptr::null_mut());
        // SAFETY: the caller's promise, and both results are writable.
        unsafe {
            call!(self, 52, class => jclass, &mut count => *mut jint, &mut methods => *mut *mut jmethodID)?;
            Some(self.take(methods, count as usize))
        }
    }

    /// The class's signature and source file, and the method's name and signature. It leaves a
    /// local reference.
    ///
    /// # Safety
    /// `method` must have come from this VM, and be loaded unless the VM knows a stale id.
    pub unsafe fn method_names(self, method: jmethodID) -> Option<[Vec<u8>; 4]> {
        type Text = *mut *mut c_char;
        let (mut class, [mut class_name, mut file, mut name, mut signature]) =
            (ptr::null_mut(), [ptr::null_mut(); 4]);
        // SAFETY: the caller's promise; each result is writable, or null where it is not wanted.
        unsafe {
            // The reference keeps the class from being unloaded during the other calls.
            call!(self, 65, method => jmethodID, &mut class => *mut jclass)?;
            call!(self, 48, class => jclass, &mut class_name => Text, ptr::null_mut() => Text)?;
            let class_name = self.take_text(class_name);
            let file =
                call!(self, 50, class => jclass, &mut file => Text).map(|()| self.take_text(file));
            call!(self, 64, method => jmethodID, &mut name => Text, &mut signature => Text, ptr::null_mut() => Text)?;
            Some([
                class_name,
                file.unwrap_or_default(),
                self.take_text(name),
                self.take_text(signature),
            ])
        }
    }

    /// # Safety
    /// As for [`Self::method_names`].
    pub unsafe fn lines(self, method: jmethodID) -> Option<Vec<LineEntry>> {
        let (mut count, mut lines) = (0, ptr::null_mut());
        // SAFETY: the caller's promise, and both results are writable.
        unsafe {
            call!(self, 70, method => jmethodID, &mut count => *mut jint, &mut lines => *mut *mut LineEntry)?;
            Some(self.take(lines, count as usize))
        }
    }
}
