//! Threads of our own, which take none of the host's signals and pass through none of our hooks.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::{mem, ptr};

use crate::arch::{WORD, clone_in_place, reset_float_control, syscall};
use crate::with_std::*;
use crate::{library, memory, proc, signal, thread};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

type Work = (&'static CStr, Box<dyn FnOnce() + Send>);

pub struct Thread(libc::pthread_t);

/// Without a size, the stack is the usual one. A panic in `work` ends the process.
pub fn start(
    name: &'static CStr,
    stack_size: Option<usize>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<Thread> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // SAFETY: `start` leaked this box for us.
        let (name, work) = *unsafe { Box::from_raw(work.cast::<Work>()) };
        reset_float_control();
        thread::set_name(name);
        work();
        ptr::null_mut()
    }
    let create = library::initialize().create_thread.ok_or(io::ErrorKind::Unsupported)?;
    let (work, mut handle) = (Box::into_raw(Box::<Work>::new((name, Box::new(work)))).cast(), 0);
    // SAFETY: the attributes are initialized before use, and `run` takes over `work`.
    let status = signal::with_all_blocked(|| unsafe {
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        stack_size.map(|size| libc::pthread_attr_setstacksize(&mut attributes, size));
        match create(&mut handle, &attributes, run, work) {
            // The host's thread-local variables do not fit in so small a stack.
            libc::EINVAL => create(&mut handle, ptr::null(), run, work),
            status => status,
        }
    });
    if status == 0 { Ok(Thread(handle)) } else { Err(io::Error::from_raw_os_error(status)) }
}

impl Thread {
    pub fn join(self) {
        // SAFETY: the thread is joinable, and this is its one join.
        unsafe { libc::pthread_join(self.0, ptr::null_mut()) };
    }
}

/// Changes the count by which the C library tells that the last thread has ended, so that one of
/// ours does not keep the process alive. See [`can_count_threads`].
pub fn count_threads(change: i32) {
    let count = library::get().and_then(|library| library.thread_count);
    count.inspect(|count| _ = count.fetch_add(change as u32, SeqCst));
}

pub fn can_count_threads() -> bool {
    library::get().is_some_and(|library| library.thread_count.is_some())
}

/// Gives the calling thread a table of descriptors of its own, since the host may close every one
/// and reuse the numbers. The table is empty but for a copy of `kept`. The thread's id may change.
///
/// # Safety
/// The thread must be new and ours, and not use any other descriptor that it had before.
pub unsafe fn leave_descriptor_table(kept: Option<c_int>) -> io::Result<()> {
    let first = kept.map_or(0, |kept| kept as usize + 1);
    let rest = [first, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize, 0];
    // SAFETY: the caller's promise. Only this thread's own copy of the table is closed.
    unsafe {
        if syscall(libc::SYS_close_range, rest) == 0 {
            first.checked_sub(2).map(|last| syscall(libc::SYS_close_range, [0, last, 0, 0]));
            return Ok(());
        }
        if syscall(libc::SYS_unshare, [libc::CLONE_FILES as usize, 0, 0, 0]) != 0 {
            move_to_unshared_thread()?;
        }
        // It makes room for one descriptor, however full the table is.
        let room = c_int::from(kept == Some(0));
        libc::close(room);
        let listing = File::open(proc::own("fd"))?;
        let spared = [Some(listing.as_raw_fd()), kept];
        for descriptor in proc::numbers_in(&listing).into_iter().map(|it| it as c_int) {
            (!spared.contains(&Some(descriptor))).then(|| libc::close(descriptor));
        }
    }
    Ok(())
}

/// Whether [`leave_descriptor_table`] may have to change the thread's id.
pub fn may_change_id() -> bool {
    const NONE: usize = u32::MAX as usize;
    // SAFETY: no descriptor has that number.
    unsafe { syscall(libc::SYS_close_range, [NONE, NONE, 0, 0]) != 0 }
}

/// Docker refuses `unshare`, and a kernel before 5.9 has no `close_range`. But a new thread can get
/// a copy of the table, and take this one's place in the eyes of the C library.
///
/// # Safety
/// Only the C library may know this thread's id, and nobody may be about to signal it.
unsafe fn move_to_unshared_thread() -> io::Result<()> {
    use libc::{CLONE_CHILD_CLEARTID, CLONE_PARENT_SETTID};
    use libc::{CLONE_FS, CLONE_SIGHAND, CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};
    const SHARED: c_int = CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    const FLAGS: usize = (SHARED | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID) as usize;
    const SET_MASK: usize = libc::SIG_SETMASK as usize;
    let checked = |status: isize| match status {
        0.. => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error as c_int)),
    };
    let (id, mut fields) = (thread::id(), (thread::descriptor()..).step_by(WORD).take(128));
    let tid = fields.find(|&at| memory::read(at) == Some(id)).ok_or(io::ErrorKind::Unsupported)?;
    let (mut cleared, mut list, mut size, mut mask, all) = (0usize, 0usize, 0usize, 0u64, u64::MAX);
    // SAFETY: the caller's promise. Each pointer is to a local of the size that the call expects,
    // and the new thread gets the addresses that the C library gave the old.
    unsafe {
        let ask = [libc::PR_GET_TID_ADDRESS as usize, &raw mut cleared as usize, 0, 0];
        checked(syscall(libc::SYS_prctl, ask))?;
        syscall(libc::SYS_get_robust_list, [0, &raw mut list as usize, &raw mut size as usize, 0]);
        let block = [SET_MASK, &raw const all as usize, &raw mut mask as usize, 8];
        checked(syscall(libc::SYS_rt_sigprocmask, block))?;
        let status = clone_in_place(FLAGS, tid, cleared);
        syscall(libc::SYS_set_robust_list, [list, size, 0, 0]);
        syscall(libc::SYS_rt_sigprocmask, [SET_MASK, &raw const mask as usize, 0, 8]);
        checked(status)
    }
}

/// Closes the original of a descriptor that another thread has kept a copy of.
///
/// # Safety
/// Nothing may use it in this table afterwards.
pub unsafe fn close_original(descriptor: c_int) {
    // SAFETY: the caller's promise.
    unsafe { libc::close(descriptor) };
}
