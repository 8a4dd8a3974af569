//! What programs call on purpose, through bindings/c/stacktick.h and bindings/java.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::slice;

use jni_sys::{JNIEnv, jbyteArray, jclass, jint, jlong};
use stacktick_events::memory::{allocated, freeing};
use stacktick_sampler::{self as sampler, LABEL_BYTES, virtual_labels};
use stacktick_sys::errno::shield;
use stacktick_sys::memory;
use stacktick_vm_shim::custom::{self, Description};

/// Programs have this layout compiled in. A change needs another name.
#[repr(C)]
pub struct Api {
    push_label: unsafe extern "C" fn(*const u8, usize, *const u8, usize),
    pop_label: extern "C" fn(),
    register_vm: unsafe extern "C" fn(Option<&Description>) -> c_int,
    read: unsafe extern "C" fn(usize, *mut u8, usize) -> c_int,
}

#[unsafe(export_name = "stacktick_api_v1")]
static API: Api = Api { push_label, pop_label, register_vm, read };

/// For `stacktick_embed::Allocator`, which has this layout compiled in.
#[repr(C)]
pub struct AllocatorApi {
    allocated: extern "C" fn(usize, usize),
    freeing: extern "C" fn(usize),
}

#[unsafe(export_name = "stacktick_allocator_v1")]
static ALLOCATOR_API: AllocatorApi = AllocatorApi { allocated, freeing };

unsafe extern "C" fn push_label(key: *const u8, key_size: usize, value: *const u8, size: usize) {
    let text = |at, size| match size {
        0 => &[][..],
        // SAFETY: the caller passes texts of these sizes. Only an empty one may be null.
        _ => unsafe { slice::from_raw_parts(at, size) },
    };
    sampler::push_label(text(key, key_size), text(value, size));
}

extern "C" fn pop_label() {
    sampler::pop_label();
}

unsafe extern "C" fn register_vm(vm: Option<&Description>) -> c_int {
    // SAFETY: the header's contract.
    let register = |vm| shield(|| unsafe { custom::register(vm) });
    vm.filter(|_| sampler::is_own_process()).and_then(register).unwrap_or(false).into()
}

unsafe extern "C" fn read(address: usize, into: *mut u8, size: usize) -> c_int {
    // SAFETY: the caller has this much room.
    (size == 0 || memory::copy(address, unsafe { slice::from_raw_parts_mut(into, size) }).is_some())
        .into()
}

/// `text` is the key and then the value, in UTF-8.
///
/// # Safety
/// `env` must be the calling thread's, and `size` the array's length.
#[inline(always)]
unsafe fn with_label(
    env: *mut JNIEnv,
    (text, key_size, size): (jbyteArray, jint, jint),
    push: impl FnOnce(&[u8], &[u8]),
) {
    // A label that is cut to this size finds no room, just as the whole would not.
    let mut buffer = MaybeUninit::<[u8; LABEL_BYTES]>::uninit();
    let size = size.clamp(0, LABEL_BYTES as jint);
    // SAFETY: by the caller's promise, the JVM fills that much of the buffer.
    let text = unsafe {
        ((**env).v1_1.GetByteArrayRegion)(env, text, 0, size, buffer.as_mut_ptr().cast());
        slice::from_raw_parts(buffer.as_ptr().cast::<u8>(), size as usize)
    };
    let (key, value) = text.split_at(key_size.clamp(0, size) as usize);
    push(key, value);
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_stacktick_Label_push(
    env: *mut JNIEnv,
    _: jclass,
    text: jbyteArray,
    key_size: jint,
    size: jint,
) {
    // SAFETY: the class passes its array's own length.
    unsafe { with_label(env, (text, key_size, size), sampler::push_label) };
}

#[unsafe(no_mangle)]
pub extern "system" fn Java_stacktick_Label_pop(_: *mut JNIEnv, _: jclass) {
    sampler::pop_label();
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_stacktick_Label_pushVirtual(
    env: *mut JNIEnv,
    _: jclass,
    thread: jlong,
    text: jbyteArray,
    key_size: jint,
    size: jint,
) {
    // SAFETY: the class passes its array's own length, and the current thread's id.
    unsafe {
        let push = |key: &[u8], value: &[u8]| virtual_labels::push_label(thread as u64, key, value);
        with_label(env, (text, key_size, size), push);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_stacktick_Label_popVirtual(
    _: *mut JNIEnv,
    _: jclass,
    thread: jlong,
) {
    // SAFETY: the class passes the current thread's id.
    unsafe { virtual_labels::pop_label(thread as u64) };
}
