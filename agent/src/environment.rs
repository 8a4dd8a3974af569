//! The options variable. Shells replace `getenv` and `setenv` with functions that do not work
//! before their `main`, so we go to `environ` itself.

use std::ffi::{CStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use stacktick_collector::{Options, VARIABLE};

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

fn entries() -> &'static mut [*const c_char] {
    // SAFETY: `environ` is null or a null-terminated array, and we run as the program or its JVM
    // starts, when nobody else changes it.
    unsafe {
        if environ.is_null() {
            return &mut [];
        }
        slice::from_raw_parts_mut(
            environ,
            (0..).take_while(|&at| !(*environ.add(at)).is_null()).count(),
        )
    }
}

fn value(entry: *const c_char) -> Option<&'static [u8]> {
    // SAFETY: each entry is a C string, and callers are done with it before the host goes on.
    unsafe { CStr::from_ptr(entry) }
        .to_bytes()
        .strip_prefix(VARIABLE.as_bytes())?
        .strip_prefix(b"=")
}

pub fn options() -> Option<&'static [u8]> {
    entries().iter().find_map(|&entry| value(entry))
}

/// Lets descendants join the run.
pub fn pass_on(options: &Options) {
    let entry = [VARIABLE.as_bytes(), b"=", options.encode().as_bytes(), b"\0"].concat();
    let entry = entry.leak().as_ptr().cast();
    if let Some(old) = entries().iter_mut().find(|old| value(**old).is_some()) {
        *old = entry;
    } else {
        let longer = [entries(), &[entry, ptr::null()][..]].concat();
        // SAFETY: the array is terminated and lives for good; the C library copies it to grow it.
        unsafe { environ = longer.leak().as_mut_ptr() };
    }
}
