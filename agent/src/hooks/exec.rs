//! An `exec` ends the collector, so its samples are written first. glibc's variants call one
//! another directly, so each needs a hook.

use std::ffi::{c_char, c_int};

use stacktick_collector::ending::{self, Ending};
use stacktick_sampler::{self as sampler, signals};

use super::{errno, set_errno};

type Path = *const c_char;
type List = *const *const c_char;
type Opaque = unsafe extern "C" fn();

hooks! {
    execve: unsafe extern "C" fn(Path, List, List) -> c_int,
    execv: unsafe extern "C" fn(Path, List) -> c_int,
    execvp: unsafe extern "C" fn(Path, List) -> c_int,
    execvpe: unsafe extern "C" fn(Path, List, List) -> c_int,
    fexecve: unsafe extern "C" fn(c_int, List, List) -> c_int,
    execveat: unsafe extern "C" fn(c_int, Path, List, List, c_int) -> c_int,
    execl: Opaque,
    execlp: Opaque,
    execle: Opaque,
}

fn replacing(exec: impl FnOnce() -> c_int) -> c_int {
    if !sampler::is_installed() {
        return exec();
    }
    ending::expect(Ending::Exec);
    crate::shield(stacktick_collector::flush);
    let (result, error) = signals::around_exec(|| (exec(), errno()));
    ending::expect(Ending::None);
    set_errno(error);
    result
}

macro_rules! with_array {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the hook's contract.
            replacing(|| unsafe { real::$name()($($argument),*) })
        }
    )*};
}
with_array! {
    execve(path: Path, arguments: List, environment: List);
    execv(path: Path, arguments: List);
    execvp(file: Path, arguments: List);
    execvpe(file: Path, arguments: List, environment: List);
    fexecve(file: c_int, arguments: List, environment: List);
    execveat(folder: c_int, path: Path, arguments: List, environment: List, flags: c_int);
}

macro_rules! with_list {
    ($($name:ident => $with_array:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            stacktick_unwind::gather_arguments!($with_array)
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
