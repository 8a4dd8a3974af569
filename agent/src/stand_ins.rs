//! Functions that Rust's runtime calls, and that an old glibc or musl lacks. `build.rs` has the
//! linker use these in their place.

use std::ffi::{c_char, c_int, c_void};

use stacktick_sys::loader;

/// # Safety
/// As for `fstatat`.
unsafe fn stat_at(folder: c_int, path: *const c_char, into: *mut c_void, flags: c_int) -> c_int {
    // SAFETY: the caller's promise. On 64-bit Linux the kernel's `stat` is the C library's.
    unsafe { libc::syscall(libc::SYS_newfstatat, folder, path, into, flags) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stacktick_stat(path: *const c_char, into: *mut c_void) -> c_int {
    // SAFETY: the contract of `stat`.
    unsafe { stat_at(libc::AT_FDCWD, path, into, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stacktick_lstat(path: *const c_char, into: *mut c_void) -> c_int {
    // SAFETY: the contract of `lstat`.
    unsafe { stat_at(libc::AT_FDCWD, path, into, libc::AT_SYMLINK_NOFOLLOW) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stacktick_fstat(file: c_int, into: *mut c_void) -> c_int {
    // SAFETY: the contract of `fstat`.
    unsafe { stat_at(file, c"".as_ptr(), into, libc::AT_EMPTY_PATH) }
}

/// Only the unwinder of panics calls it, and wants only the one field.
#[unsafe(no_mangle)]
extern "C" fn stacktick_dl_find_object(address: usize, found: &mut loader::Found) -> c_int {
    loader::find(address)
        .map(|object| found.eh_frame_header = object.eh_frame_header)
        .map_or(-1, |()| 0)
}
