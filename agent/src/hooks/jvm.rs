//! Notices a JVM that is created after we were preloaded.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use jni_sys::{JNI_ERR, JNI_OK, JavaVM, jint};
use stacktick_sys::symbols::{Handle, as_function, real_dlsym};
use stacktick_vm_shim::jvm;

use crate::state::{AGENT, with_runtime};

pub const CREATE: &CStr = c"JNI_CreateJavaVM";

type Create = unsafe extern "C-unwind" fn(*mut *mut JavaVM, *mut *mut c_void, *mut c_void) -> jint;

/// Stands in for `dlsym(handle, "JNI_CreateJavaVM")`, which is how launchers find the JVM.
pub unsafe extern "C" fn look_up_create(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // A program without a JVM must not find ours.
    // A plugin's JVM is not in the global scope, but the loader knows it by name.
    let handle = if handle == libc::RTLD_DEFAULT {
        Handle::named(c"libjvm.so").map_or(libc::RTLD_NEXT, Handle::as_ptr)
    } else {
        handle
    };
    // SAFETY: these are the host's arguments to `dlsym`.
    let real = unsafe { real_dlsym()(handle, name) };
    let ours = JNI_CreateJavaVM as *mut c_void;
    if real.is_null() || real == ours {
        return real;
    }
    AGENT.real_create.store(real as usize, Relaxed);
    ours
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn JNI_CreateJavaVM(
    vm: *mut *mut JavaVM,
    env: *mut *mut c_void,
    arguments: *mut c_void,
) -> jint {
    if AGENT.real_create.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        unsafe { look_up_create(libc::RTLD_DEFAULT, CREATE.as_ptr()) };
    }
    let address = AGENT.real_create.load(Relaxed);
    if address == 0 {
        return JNI_ERR;
    }
    with_runtime(|runtime| {
        jvm::before_creation(address, runtime.options().into());
        stacktick_events::patching::leave_to_vm();
    });
    // SAFETY: it is the function which this one stands in for, with the host's own arguments.
    let status = unsafe { as_function::<Create>(address)(vm, env, arguments) };
    if status == JNI_OK {
        // SAFETY: the JVM has just been created, and this thread is attached to it.
        with_runtime(|_| unsafe { jvm::after_creation(*vm) });
    }
    status
}
