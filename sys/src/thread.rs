//! What the kernel tells of threads, and does to the calling one.

use core::ffi::CStr;

use crate::arch::syscall;

/// A thread's name in the kernel, padded with zeros.
pub type Name = [u8; 16];

/// For the calls that take and give only numbers.
#[inline]
fn ask(call: i64, arguments: [usize; 4]) -> isize {
    // SAFETY: no caller passes a pointer, and none of their calls changes memory.
    unsafe { syscall(call, arguments) }
}

#[inline]
pub fn process_id() -> u32 {
    ask(libc::SYS_getpid, [0; 4]) as u32
}

#[inline]
pub fn id() -> u32 {
    ask(libc::SYS_gettid, [0; 4]) as u32
}

/// Whether this process has such a thread.
pub fn exists(tid: u32) -> bool {
    ask(libc::SYS_tgkill, [process_id() as usize, tid as usize, 0, 0]) == 0
}

/// A seccomp filter may answer an unusual call by killing the process, as systemd's does.
pub fn is_filtered() -> bool {
    let mode = ask(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize, 0, 0, 0]);
    // A kernel without seccomp does not know the request.
    mode != 0 && mode != -libc::EINVAL as isize
}

/// The address of the C library's record of the calling thread.
#[inline]
pub fn descriptor() -> usize {
    // SAFETY: it only reads the thread pointer.
    unsafe { libc::pthread_self() as usize }
}

pub fn name() -> Name {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, &raw mut name as usize, 0, 0]) };
    name
}

pub fn set_name(name: &CStr) {
    // SAFETY: the name is a C string.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_NAME as usize, name.as_ptr() as usize, 0, 0]) };
}

/// How many CPUs the calling thread may run on, if the kernel's answer fits.
pub fn cpu_count() -> Option<usize> {
    let mut set = [0u64; 16];
    let arguments = [0, size_of_val(&set), &raw mut set as usize, 0];
    // SAFETY: the call is told the set's size.
    let status = unsafe { syscall(libc::SYS_sched_getaffinity, arguments) };
    (status > 0).then(|| set.iter().map(|word| word.count_ones() as usize).sum())
}

/// The effective ones. A `tid` of 0 means the calling thread.
pub fn capabilities(tid: u32) -> Option<[u32; 2]> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut halves) = ([VERSION_3, tid], [[0u32; 3]; 2]);
    let arguments = [&raw mut header as usize, &raw mut halves as usize, 0, 0];
    // SAFETY: both have the layout of that version.
    (unsafe { syscall(libc::SYS_capget, arguments) } == 0).then_some(halves.map(|[it, ..]| it))
}

/// Ends the calling thread behind the C library's back, so that no exit handler runs.
///
/// # Safety
/// Nothing that lives on its stack may be borrowed by another thread.
pub unsafe fn vanish() -> ! {
    loop {
        ask(libc::SYS_exit, [0; 4]);
    }
}

/// Cancelling a thread unwinds it, which aborts the process if one of our frames is in the way.
#[inline]
pub fn uncancellable<T>(work: impl FnOnce() -> T) -> T {
    const DISABLED: i32 = 1;
    let Some(set) = crate::library::get().and_then(|library| library.set_cancel_state) else {
        return work();
    };
    let mut before = 0;
    set(DISABLED, &mut before);
    let result = work();
    set(before, &mut 0);
    result
}
