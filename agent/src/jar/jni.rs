//! The little of JNI that the jar's native methods need.

use std::ffi::CString;
use std::ptr;

use jni_sys::{JNIEnv, JavaVM, jbyteArray, jint};
use stacktick_sys::errno::shield;

/// The calling thread's environment. Only the JVM makes one, as a native method's first argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(*mut JNIEnv);

/// Each has its message.
pub enum Exception {
    Argument(String),
    State(String),
    Io(String),
}

impl Env {
    pub fn raw(self) -> *mut JNIEnv {
        self.0
    }

    pub fn vm(self) -> *mut JavaVM {
        let mut vm = ptr::null_mut();
        // SAFETY: the environment is this thread's, and the result is writable.
        unsafe { ((**self.0).v1_2.GetJavaVM)(self.0, &mut vm) };
        vm
    }

    /// Turns an error or a panic into a pending exception, and then gives `otherwise`.
    pub fn run<T>(self, otherwise: T, work: impl FnOnce() -> Result<T, Exception>) -> T {
        let bug = || Err(Exception::State("a bug in stacktick's agent; please report it".into()));
        shield(work).unwrap_or_else(bug).unwrap_or_else(|exception| {
            self.throw(exception);
            otherwise
        })
    }

    fn throw(self, exception: Exception) {
        let (class, text) = match exception {
            Exception::Argument(text) => (c"java/lang/IllegalArgumentException", text),
            Exception::State(text) => (c"java/lang/IllegalStateException", text),
            Exception::Io(text) => (c"java/io/IOException", text),
        };
        // JNI's encoding differs from UTF-8 in just these.
        let text = text.replace(|it| it == '\0' || it > '\u{ffff}', "?");
        let text = CString::new(text).unwrap_or_default();
        // SAFETY: the environment is this thread's. A failed search leaves its own exception.
        unsafe {
            let class = ((**self.0).v1_2.FindClass)(self.0, class.as_ptr());
            if !class.is_null() {
                ((**self.0).v1_2.ThrowNew)(self.0, class, text.as_ptr());
            }
        }
    }

    /// Whether there was an exception.
    pub fn clear_exception(self) -> bool {
        // SAFETY: the environment is this thread's.
        unsafe {
            let was_pending = ((**self.0).v1_2.ExceptionCheck)(self.0);
            ((**self.0).v1_2.ExceptionClear)(self.0);
            was_pending
        }
    }

    /// # Safety
    /// `array` must be a valid reference, and not null.
    pub unsafe fn bytes(self, array: jbyteArray) -> Vec<u8> {
        // SAFETY: the caller's promise, and the buffer has the array's length.
        unsafe {
            let length = ((**self.0).v1_2.GetArrayLength)(self.0, array);
            let mut bytes = vec![0u8; length as usize];
            ((**self.0).v1_2.GetByteArrayRegion)(
                self.0,
                array,
                0,
                length,
                bytes.as_mut_ptr().cast(),
            );
            bytes
        }
    }

    /// Null, with an exception pending, if the heap is full.
    pub fn array(self, bytes: &[u8]) -> jbyteArray {
        let length = jint::try_from(bytes.len()).unwrap_or(jint::MAX);
        // SAFETY: the environment is this thread's, and both sides have that many bytes.
        unsafe {
            let array = ((**self.0).v1_2.NewByteArray)(self.0, length);
            if !array.is_null() {
                ((**self.0).v1_2.SetByteArrayRegion)(
                    self.0,
                    array,
                    0,
                    length,
                    bytes.as_ptr().cast(),
                );
            }
            array
        }
    }
}
