//! Memory straight from the kernel.

use core::ffi::{c_int, c_void};

use crate::arch::syscall;
use crate::loader::auxiliary_value;

/// An AArch64 kernel may have been built for 4, 16 or 64 KiB.
pub fn page_size() -> usize {
    auxiliary_value(libc::AT_PAGESZ)
}

/// Zeroed, and free of cost until it is touched. `MAP_STACK` keeps huge pages out.
pub fn map(size: usize) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let start = unsafe { libc::mmap(core::ptr::null_mut(), size, access, flags, -1, 0) };
    let start = (start != libc::MAP_FAILED).then_some(start as usize)?;
    // SAFETY: it discards nothing. It is the mark by which `proc::areas` knows our memory.
    unsafe { advise(start, size, libc::MADV_RANDOM) };
    Some(start)
}

/// # Safety
/// The range must come from [`map`], and be unused.
pub unsafe fn unmap(start: usize, size: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_munmap, [start, size, 0, 0]) == 0 }
}

/// Gives back the pages that lie wholly in the range. All of it reads as zeros afterwards.
///
/// # Safety
/// The range must come from [`map`], and nothing may depend on what it holds.
pub unsafe fn clear(start: usize, size: usize) {
    let (page, end) = (page_size(), start + size);
    let first = start.next_multiple_of(page).min(end);
    let last = (end / page * page).max(first);
    // SAFETY: the caller's promise.
    unsafe {
        advise(first, last - first, libc::MADV_DONTNEED);
        (start as *mut u8).write_bytes(0, first - start);
        (last as *mut u8).write_bytes(0, end - last);
    }
}

/// Makes a page fault on any access. Returns whether that took a mapping of its own, of which a
/// process may have only so many.
///
/// # Safety
/// The page must come from [`map`], and be unused.
pub unsafe fn make_guard(page: usize) -> bool {
    /// From Linux 6.13.
    const MADV_GUARD_INSTALL: c_int = 102;
    // SAFETY: the caller's promise.
    unsafe {
        !advise(page, page_size(), MADV_GUARD_INSTALL)
            && libc::mprotect(page as *mut c_void, page_size(), libc::PROT_NONE) == 0
    }
}

/// # Safety
/// Nothing may depend on what the advice discards.
unsafe fn advise(start: usize, size: usize, advice: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_madvise, [start, size, advice as usize, 0]) == 0 }
}
