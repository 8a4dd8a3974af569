//! Java events other than time.

use jni_sys::{JNIEnv, JavaVM};

/// Comes when the VM is up, and again with each attach.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(crate) unsafe fn on_ready(_vm: *mut JavaVM, _env: *mut JNIEnv) {}
