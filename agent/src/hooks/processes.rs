//! Forks, abrupt endings, and calls that the collector's thread would get in the way of.

use std::ffi::{c_char, c_int, c_void};

use libc::pid_t;
use stacktick_collector as collector;
use stacktick_collector::ending::{self, Ending};
use stacktick_sampler as sampler;

use super::{errno, set_errno};
use crate::{allocator, imports, probes, shield};

type Opaque = unsafe extern "C" fn();

hooks! {
    fork: unsafe extern "C" fn() -> pid_t,
    forkpty: unsafe extern "C" fn(*mut c_int, *mut c_char, *const c_void, *const c_void) -> pid_t,
    daemon: unsafe extern "C" fn(c_int, c_int) -> c_int,
    unshare: unsafe extern "C" fn(c_int) -> c_int,
    setns: unsafe extern "C" fn(c_int, c_int) -> c_int,
    _exit: Opaque,
    _Exit: Opaque,
    chroot: Opaque,
}

/// A fork handler would be too early: the host's allocator may still be locked by its own.
fn following(fork: impl FnOnce() -> c_int) -> c_int {
    let was_sampled = sampler::is_own_process();
    let result = fork();
    if result == 0 && was_sampled {
        shield(|| {
            imports::stop_after_fork();
            // SAFETY: fork handlers aside, the child has one thread. The collector starts with
            // new state, and frees nothing of its parent's.
            unsafe { allocator::restart_after_fork() };
            // SAFETY: as above.
            unsafe { probes::restart_after_fork() };
            collector::restart_after_fork();
            collector::native_probes::refresh();
        });
    }
    result
}

fn noting_child(result: pid_t) -> pid_t {
    if result > 0 {
        shield(|| collector::children::note_fork(result as u32));
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fork() -> pid_t {
    // SAFETY: the hook's contract.
    noting_child(following(|| unsafe { real::fork()() }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn forkpty(
    master: *mut c_int,
    name: *mut c_char,
    modes: *const c_void,
    size: *const c_void,
) -> pid_t {
    // SAFETY: the hook's contract.
    noting_child(following(|| unsafe { real::forkpty()(master, name, modes, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn daemon(keep_folder: c_int, keep_streams: c_int) -> c_int {
    ending::expect(Ending::Exit);
    shield(collector::flush);
    // SAFETY: the hook's contract.
    let result = following(|| unsafe { real::daemon()(keep_folder, keep_streams) });
    ending::expect(Ending::None);
    result
}

pub fn alone(call: impl FnOnce() -> c_int) -> c_int {
    let (result, error) = collector::without_collector(|| (call(), errno()));
    set_errno(error);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    const NEED_ONE_THREAD: c_int =
        libc::CLONE_NEWUSER | libc::CLONE_THREAD | libc::CLONE_SIGHAND | libc::CLONE_VM;
    // SAFETY: the hook's contract.
    let call = || unsafe { real::unshare()(flags) };
    if flags & NEED_ONE_THREAD == 0 { call() } else { alone(call) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setns(namespace: c_int, kinds: c_int) -> c_int {
    const NEED_ONE_THREAD: c_int = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWTIME;
    // SAFETY: the hook's contract.
    let call = || unsafe { real::setns()(namespace, kinds) };
    if kinds == 0 || kinds & NEED_ONE_THREAD != 0 { alone(call) } else { call() }
}

/// After these the collector is gone, or may be unable to open the recording.
macro_rules! flush_before {
    ($($name:ident: $flush:path $(as $ending:ident)?),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn flush() -> Opaque {
                $(ending::expect(Ending::$ending);)?
                shield($flush);
                real::$name()
            }
            stacktick_unwind::detour!(flush)
        }
    )*};
}
flush_before!(_exit: collector::flush_at_exit as Exit, _Exit: collector::flush_at_exit as Exit, chroot: collector::flush);
