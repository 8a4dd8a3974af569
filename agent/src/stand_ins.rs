//! Functions that Rust's runtime calls, and that an old glibc or musl lacks. `build.rs` has the
//! linker use these in their place.

use std::ffi::{c_char, c_int, c_void};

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

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    unused: [usize; 4],
    eh_frame_header: usize,
}

/// Only the unwinder of panics calls it, and wants only the one field.
#[unsafe(no_mangle)]
extern "C" fn stacktick_dl_find_object(address: usize, found: &mut Found) -> c_int {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        job: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object with so many segments, and the job from below.
        let (bias, segments, (address, header)) = unsafe {
            let object = &*object;
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr, segments, &mut *job.cast::<(u64, u64)>())
        };
        let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let offset = address.wrapping_sub(bias);
        if !of_kind(libc::PT_LOAD).any(|it| offset.wrapping_sub(it.p_vaddr) < it.p_memsz) {
            return 0;
        }
        *header = of_kind(libc::PT_GNU_EH_FRAME).next().map_or(0, |it| bias + it.p_vaddr);
        1
    }
    let mut job = (address as u64, 0u64);
    // SAFETY: `visit` takes a job of this type.
    let is_found = unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut job).cast()) } != 0;
    found.eh_frame_header = job.1 as usize;
    if is_found { 0 } else { -1 }
}
