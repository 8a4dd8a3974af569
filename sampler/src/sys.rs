//! System calls made directly, since the C library's may be hooked, by us among others, and set
//! `errno`.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use stacktick_unwind::arch::syscall;

pub const PAGE: usize = 4096;

/// A signal's bit in the kernel's mask.
pub const fn bit(signal: c_int) -> u64 {
    1u64.wrapping_shl((signal - 1) as u32)
}

pub fn process_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getpid, [0; 4]) as u32 }
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_gettid, [0; 4]) as u32 }
}

/// Returns the old mask.
pub fn change_mask(how: c_int, set: u64) -> u64 {
    let mut old = 0u64;
    let arguments =
        [how as usize, &raw const set as usize, &raw mut old as usize, size_of::<u64>()];
    // SAFETY: both pointers are to masks of the stated size.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

pub fn pending() -> u64 {
    let mut set = 0u64;
    // SAFETY: the pointer is to a mask of the stated size.
    unsafe { syscall(libc::SYS_rt_sigpending, [&raw mut set as usize, size_of::<u64>(), 0, 0]) };
    set
}

/// Takes one signal of `set`, if any is pending.
pub fn discard(set: u64) {
    let no_time = timespec(Duration::ZERO);
    let arguments = [&raw const set as usize, 0, &raw const no_time as usize, size_of::<u64>()];
    // SAFETY: both pointers are valid, and the signal's details are not asked for.
    unsafe { syscall(libc::SYS_rt_sigtimedwait, arguments) };
}

/// Returns the old alternate signal stack.
pub fn swap_signal_stack(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    let new = new.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both pointers are null or valid, and callers keep the stack mapped while it is set.
    unsafe { syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize, 0, 0]) };
    old
}

/// Zeroed memory that costs nothing until it is touched, and is never unmapped.
pub fn map(size: usize) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let start = unsafe {
        libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    };
    (start != libc::MAP_FAILED).then_some(start as usize)
}

/// # Safety
/// The range must come from [`map`], and nothing may depend on what the advice discards.
pub unsafe fn advise(start: usize, size: usize, advice: c_int) {
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_madvise, [start, size, advice as usize, 0]) };
}

pub fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() }
}

pub fn now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The period of the scheduler's tick, which is when CPU timers are checked.
pub fn tick() -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::from_nanos(time.tv_nsec as u64)
}

/// Sleeps while `word` holds `expected`, and may wake early.
pub fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
    let (operation, limit) = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, timespec(limit));
    let arguments =
        [word.as_ptr() as usize, operation as usize, expected as usize, &raw const limit as usize];
    // SAFETY: both pointers are valid during the call.
    unsafe { syscall(libc::SYS_futex, arguments) };
}

pub fn wake_all(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the pointer is valid.
    unsafe {
        syscall(libc::SYS_futex, [word.as_ptr() as usize, operation as usize, i32::MAX as usize, 0])
    };
}

/// Good enough to choose the phase of a timer.
pub fn random_below(limit: u64) -> u64 {
    let mixed = stacktick_unwind::arch::ticks().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((u128::from(mixed) * u128::from(limit)) >> 64) as u64
}

pub fn has_profiling_timer() -> bool {
    let mut setting = [0i64; 4];
    // SAFETY: the array has the size of an `itimerval`.
    unsafe {
        syscall(
            libc::SYS_getitimer,
            [libc::ITIMER_PROF as usize, setting.as_mut_ptr() as usize, 0, 0],
        )
    };
    setting != [0; 4]
}
