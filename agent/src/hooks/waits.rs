//! The host learns what a child cost as it reaps it. That is the only figure there is for a child
//! that ran without the agent.

use std::ffi::c_int;
use std::{mem, ptr};

use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use stacktick_collector::Note;
use stacktick_sys::time;

use crate::launch::note;

type Opaque = unsafe extern "C" fn();

// They are cancellation points.
hooks! {
    Waits;
    wait: Opaque,
    waitpid: Opaque,
    wait3: Opaque,
    wait4: unsafe extern "C-unwind" fn(pid_t, *mut c_int, c_int, *mut rusage) -> pid_t,
    waitid: unsafe extern "C-unwind" fn(idtype_t, id_t, *mut siginfo_t, c_int) -> c_int,
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: the hook's contract.
    unsafe { wait4(-1, status, 0, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: the hook's contract.
    unsafe { wait4(pid, status, options, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: the hook's contract.
    unsafe { wait4(-1, status, options, usage) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait4(
    pid: pid_t,
    status: *mut c_int,
    options: c_int,
    usage: *mut rusage,
) -> pid_t {
    // SAFETY: the hook's contract, and all zeros is a valid `rusage`. After a success the kernel
    // has written through both pointers.
    unsafe {
        let (mut own_status, mut own_usage) = (0, mem::zeroed());
        let status = if status.is_null() { &raw mut own_status } else { status };
        let usage = if usage.is_null() { &raw mut own_usage } else { usage };
        let child = real::wait4()(pid, status, options, usage);
        if child > 0 && (libc::WIFEXITED(*status) || libc::WIFSIGNALED(*status)) {
            note(Note::Reaped(child as u32, time::cpu_in(&*usage)));
        }
        child
    }
}

/// This one reports no usage, so the children's total is read around the call that reaps. That call
/// must not block, since other threads may reap meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitid(
    kind: idtype_t,
    id: id_t,
    info: *mut siginfo_t,
    options: c_int,
) -> c_int {
    // SAFETY: the hook's contract, and all zeros is a valid `siginfo_t`. After a success it names
    // a child, or 0.
    unsafe {
        let mut own_info = mem::zeroed();
        let info = if info.is_null() { &raw mut own_info } else { info };
        loop {
            let status = real::waitid()(kind, id, info, options | libc::WNOWAIT);
            if status != 0 || options & libc::WNOWAIT != 0 || (*info).si_pid() == 0 {
                return status;
            }
            let before = time::children_cpu();
            let status = real::waitid()(kind, id, info, options | libc::WNOHANG);
            let child = if status == 0 { (*info).si_pid() } else { 0 };
            let cost = time::children_cpu().saturating_sub(before);
            // A child that has only stopped adds nothing.
            if child != 0 && !cost.is_zero() {
                note(Note::Reaped(child as u32, cost));
            }
            if child != 0 || status != 0 || options & libc::WNOHANG != 0 {
                return status;
            }
        }
    }
}
