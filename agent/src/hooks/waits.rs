//! The host learns what a child cost as it reaps it. That is the only figure there is for a child
//! that ran without the agent.

use std::ffi::{c_int, c_void};

use libc::{id_t, idtype_t, pid_t, siginfo_t};
use stacktick_collector::children;

// They are cancellation points.
hooks! {
    wait: unsafe extern "C-unwind" fn(*mut c_int) -> pid_t,
    waitpid: unsafe extern "C-unwind" fn(pid_t, *mut c_int, c_int) -> pid_t,
    wait3: unsafe extern "C-unwind" fn(*mut c_int, c_int, *mut c_void) -> pid_t,
    wait4: unsafe extern "C-unwind" fn(pid_t, *mut c_int, c_int, *mut c_void) -> pid_t,
    waitid: unsafe extern "C-unwind" fn(idtype_t, id_t, *mut siginfo_t, c_int) -> c_int,
}

macro_rules! waits {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> pid_t {
            // SAFETY: the hook's contract.
            children::reaping(|| unsafe { real::$name()($($argument),*) })
        }
    )*};
}

waits! {
    wait(status: *mut c_int);
    waitpid(pid: pid_t, status: *mut c_int, options: c_int);
    wait3(status: *mut c_int, options: c_int, usage: *mut c_void);
    wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut c_void);
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitid(
    kind: idtype_t,
    id: id_t,
    info: *mut siginfo_t,
    options: c_int,
) -> c_int {
    let mut status = 0;
    // SAFETY: the hook's contract. After a success the details name a child, or 0.
    children::reaping(|| unsafe {
        status = real::waitid()(kind, id, info, options);
        info.as_ref().filter(|_| status == 0).map_or(0, |info| info.si_pid())
    });
    status
}
