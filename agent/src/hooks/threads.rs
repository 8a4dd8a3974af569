//! A new thread gets its timer and signal stack before its first instruction.

use std::alloc::{self, Layout};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use libc::{pthread_attr_t, pthread_t};
use stacktick_sampler::threads;

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

hooks! {
    pthread_create: unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int,
    thrd_create: unsafe extern "C" fn(*mut pthread_t, Routine, *mut c_void) -> c_int,
}

#[repr(C)]
struct Call {
    routine: Routine,
    argument: *mut c_void,
}

struct Start {
    call: Call,
    inheritance: Option<bool>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the hook's contract.
    unsafe {
        create(Call { routine, argument }, has_own_mask(attributes), |call| {
            real::pthread_create()(thread, attributes, call.routine, call.argument)
        })
    }
}

/// Its routine returns an `int`, which makes no difference, as we never see it return.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the hook's contract.
    create(Call { routine, argument }, false, |call| unsafe {
        real::thrd_create()(thread, call.routine, call.argument)
    })
}

/// `real` returns 0 if it has started a thread that makes the call.
fn create(call: Call, has_own_mask: bool, real: impl FnOnce(Call) -> c_int) -> c_int {
    // SAFETY: the layout has a size. Unlike `Box::new`, this may fail without an abort.
    let allocate = || unsafe { alloc::alloc(Layout::new::<Start>()) }.cast::<Start>();
    let Some(start) = (stacktick_sampler::is_own_process()
        && !stacktick_collector::is_out_of_memory())
    .then(allocate)
    .filter(|start| !start.is_null()) else {
        return real(call);
    };
    let inheritance = threads::inheritance().filter(|_| !has_own_mask);
    // SAFETY: the block fits a `Start`.
    unsafe { start.write(Start { call, inheritance }) };
    let status = real(Call { routine: begin, argument: start.cast() });
    if status != 0 {
        // SAFETY: there is no thread to free it.
        drop(unsafe { Box::from_raw(start) });
    }
    status
}

type MaskGetter = unsafe extern "C" fn(*const pthread_attr_t, *mut libc::sigset_t) -> c_int;

/// From glibc 2.32.
static MASK_GETTER: OnceLock<MaskGetter> = OnceLock::new();

pub fn find_mask_getter() {
    if let Some(address) = stacktick_sys::symbols::find(c"pthread_attr_getsigmask_np") {
        // SAFETY: the function has this type.
        MASK_GETTER.get_or_init(|| unsafe { std::mem::transmute::<usize, MaskGetter>(address) });
    }
}

/// # Safety
/// `attributes` must be null or initialized.
unsafe fn has_own_mask(attributes: *const pthread_attr_t) -> bool {
    let getter = MASK_GETTER.get().filter(|_| !attributes.is_null());
    // SAFETY: the caller's promise; the mask is writable.
    getter.is_some_and(|get| unsafe { get(attributes, &mut std::mem::zeroed()) } == 0)
}

/// Leaves no frame, so the thread's stack is as deep, and looks the same, as without us.
#[unsafe(naked)]
unsafe extern "C" fn begin(start: *mut c_void) -> *mut c_void {
    stacktick_unwind::become_call!(prepare)
}

unsafe extern "C" fn prepare(start: *mut Start) -> Call {
    // SAFETY: `create` allocated it as a box would, for this thread alone.
    let Start { call, inheritance } = *unsafe { Box::from_raw(start) };
    crate::shield(|| threads::enter_new(inheritance, call.routine as usize));
    call
}
