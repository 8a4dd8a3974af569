//! Forks, abrupt endings, and calls that the collector's thread would get in the way of.

use std::ffi::{c_char, c_int, c_void};

use libc::pid_t;
use stacktick_collector::{Ending, Note, Runtime};
use stacktick_sys::errno::{self, shield};
use stacktick_sys::limits;
use stacktick_sys::program::Obstacle;

use crate::allocator;
use crate::state::with_runtime;

type Opaque = unsafe extern "C" fn();

hooks! {
    Processes;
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
    let parents = Runtime::current();
    let result = fork();
    if let Some(parents) = parents.filter(|_| result == 0) {
        // SAFETY: fork handlers aside, the child has one thread. Its runtime starts with new state,
        // and frees nothing of its parent's.
        shield(|| unsafe {
            allocator::restart_after_fork();
            parents.restart_after_fork();
        });
    }
    result
}

fn noting_child(child: pid_t) -> pid_t {
    let note = |runtime: &Runtime| {
        let lacks_descriptors =
            || (!limits::has_descriptors_for_agent()).then_some(Obstacle::DescriptorLimit);
        let obstacle = runtime.obstacle_to_recording().or_else(lacks_descriptors);
        obstacle.map(|obstacle| runtime.note(Note::Escape(child as u32, None, obstacle)))
    };
    if child > 0 {
        with_runtime(note);
    }
    child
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
    with_runtime(|runtime| runtime.expect(Ending::Exit));
    // SAFETY: the hook's contract.
    let result = following(|| unsafe { real::daemon()(keep_folder, keep_streams) });
    with_runtime(|runtime| runtime.expect(Ending::None));
    result
}

pub fn alone(call: impl FnOnce() -> c_int) -> c_int {
    let Some(runtime) = Runtime::current() else { return call() };
    let (result, error) =
        stacktick_sys::thread::uncancellable(|| runtime.alone(|| (call(), errno::get())));
    errno::set(error);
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
    ($($name:ident: $flush:path),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn flush() -> Opaque {
                with_runtime($flush);
                real::$name()
            }
            stacktick_sys::detour!(flush)
        }
    )*};
}
flush_before!(_exit: Runtime::exit, _Exit: Runtime::exit, chroot: Runtime::flush);
