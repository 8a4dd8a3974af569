//! A new thread gets its timer and signal stack before its first instruction.

use std::alloc::{self, Layout};
use std::ffi::{c_int, c_void};

use libc::{pthread_attr_t, pthread_t};
use stacktick_sampler::threads;
use stacktick_sys::errno::shield;
use stacktick_sys::{library, limits};

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

hooks! {
    Threads;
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
    let status = unsafe {
        create(
            Call { routine, argument },
            library::get().is_some_and(|it| it.has_own_mask(attributes)),
            |call| real::pthread_create()(thread, attributes, call.routine, call.argument),
        )
    };
    if status == 0 {
        stacktick_events::memory::note_thread(thread as usize);
    }
    status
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
    let Some(start) = (stacktick_sampler::is_own_process() && !limits::has_run_out())
        .then(allocate)
        .filter(|start| !start.is_null())
    else {
        return real(call);
    };
    let inheritance = threads::inheritance().filter(|_| !has_own_mask);
    // SAFETY: the block fits a `Start`.
    unsafe { start.write(Start { call, inheritance }) };
    threads::count_starting(1);
    let status = real(Call { routine: begin, argument: start.cast() });
    if status != 0 {
        threads::count_starting(-1);
        // SAFETY: there is no thread to free it.
        drop(unsafe { Box::from_raw(start) });
    }
    status
}

/// Leaves no frame, so the thread's stack is as deep, and looks the same, as without us.
#[unsafe(naked)]
unsafe extern "C" fn begin(start: *mut c_void) -> *mut c_void {
    stacktick_sys::become_call!(prepare)
}

unsafe extern "C" fn prepare(start: *mut Start) -> Call {
    // SAFETY: `create` allocated it as a box would, for this thread alone.
    let Start { call, inheritance } = *unsafe { Box::from_raw(start) };
    shield(|| threads::enter_new(inheritance, call.routine as usize));
    threads::count_starting(-1);
    call
}
