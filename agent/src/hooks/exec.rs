//! Starting another program. An `exec` ends the collector, so its samples are written first.
//! glibc's variants call one another directly, so each needs a hook.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;

use libc::pid_t;
use stacktick_collector::{Ending, Note};
use stacktick_sampler::{self as sampler, signals};
use stacktick_sys::errno::{self, shield};

use crate::environment::{self, List};
use crate::launch::{self, Launch, Lookup};
use crate::state::with_runtime;

type Path = *const c_char;
type Opaque = unsafe extern "C" fn();
type Spawn =
    unsafe extern "C" fn(*mut pid_t, Path, *const c_void, *const c_void, List, List) -> c_int;

hooks! {
    Exec;
    execve: unsafe extern "C" fn(Path, List, List) -> c_int,
    execv: Opaque,
    execvp: Opaque,
    execvpe: unsafe extern "C" fn(Path, List, List) -> c_int,
    fexecve: unsafe extern "C" fn(c_int, List, List) -> c_int,
    execveat: unsafe extern "C" fn(c_int, Path, List, List, c_int) -> c_int,
    execl: Opaque,
    execlp: Opaque,
    execle: Opaque,
    posix_spawn: Spawn,
    posix_spawnp: Spawn,
    system: Opaque,
    popen: Opaque,
}

/// # Safety
/// `path` must be null or a C string, and `environment` as for `execve`.
unsafe fn replacing(
    path: Path,
    lookup: Lookup,
    environment: List,
    exec: impl FnOnce(List) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let launch = unsafe { Launch::of(path, lookup, environment) };
    let pid = std::process::id();
    launch.note_escape(pid);
    with_runtime(|runtime| runtime.expect(Ending::Exec));
    let exec = || launch.with_environment(|environment| (exec(environment), errno::get()));
    let (result, error) = if sampler::is_installed() { signals::around_exec(exec) } else { exec() };
    with_runtime(|runtime| runtime.expect(Ending::None));
    if launch.escapes() {
        launch::note(Note::FailedExec(pid));
    }
    errno::set(error);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: Path, arguments: List, environment: List) -> c_int {
    // SAFETY: the hook's contract.
    unsafe {
        replacing(path, Lookup::AsGiven, environment, |it| real::execve()(path, arguments, it))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(file: Path, arguments: List, environment: List) -> c_int {
    // SAFETY: the hook's contract.
    unsafe {
        replacing(file, Lookup::InPath, environment, |it| real::execvpe()(file, arguments, it))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: Path, arguments: List) -> c_int {
    // SAFETY: the hook's contract.
    unsafe { execve(path, arguments, environment::own()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: Path, arguments: List) -> c_int {
    // SAFETY: the hook's contract.
    unsafe { execvpe(file, arguments, environment::own()) }
}

/// The path by which the program at `path` within the open `folder` can be examined.
fn path_within(folder: c_int, path: &CStr) -> [u8; 512] {
    let (mut joined, path) = ([0; 512], path.to_bytes());
    let mut room = &mut joined[..511];
    if folder != libc::AT_FDCWD && !path.starts_with(b"/") {
        let _ = write!(room, "/proc/self/fd/{folder}{}", if path.is_empty() { "" } else { "/" });
    }
    let _ = room.write_all(path);
    joined
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(file: c_int, arguments: List, environment: List) -> c_int {
    // SAFETY: the hook's contract, and the path ends with a zero.
    unsafe {
        replacing(path_within(file, c"").as_ptr().cast(), Lookup::AsGiven, environment, |it| {
            real::fexecve()(file, arguments, it)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: Path,
    arguments: List,
    environment: List,
    flags: c_int,
) -> c_int {
    // SAFETY: the hook's contract, and the joined path ends with a zero.
    unsafe {
        let joined = path_within(folder, if path.is_null() { c"" } else { CStr::from_ptr(path) });
        replacing(joined.as_ptr().cast(), Lookup::AsGiven, environment, |it| {
            real::execveat()(folder, path, arguments, it, flags)
        })
    }
}

macro_rules! with_list {
    ($($name:ident => $with_array:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            stacktick_sys::gather_arguments!($with_array)
        }
    )*};
}

with_list!(execl => execv, execlp => execvp, execle => execve_after_list);

unsafe extern "C" fn execve_after_list(path: Path, arguments: List) -> c_int {
    // SAFETY: `execle`'s contract: the environment follows the null that ends the arguments.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

macro_rules! spawns {
    ($($name:ident: $lookup:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            child: *mut pid_t,
            path: Path,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: List,
            environment: List,
        ) -> c_int {
            let mut unwanted = 0;
            // SAFETY: the hook's contract.
            unsafe {
                let child = child.as_mut().unwrap_or(&mut unwanted);
                let launch = Launch::of(path, Lookup::$lookup, environment);
                let status = launch.with_environment(|environment| {
                    real::$name()(child, path, actions, attributes, arguments, environment)
                });
                if status == 0 {
                    launch.note_escape(*child as u32);
                }
                status
            }
        }
    )*};
}

spawns!(posix_spawn: AsGiven, posix_spawnp: InPath);

/// These give the shell the process's own environment, without passing through another hook.
macro_rules! shells {
    ($($name:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn prepare() -> Opaque {
                shield(launch::prepare_for_shell);
                real::$name()
            }
            stacktick_sys::detour!(prepare)
        }
    )*};
}

shells!(system, popen);
