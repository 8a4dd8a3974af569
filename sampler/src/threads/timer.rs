//! One thread's CPU timer.

use core::ffi::{c_int, c_void};
use core::mem;
use core::time::Duration;

use stacktick_unwind::arch::syscall;

use super::Tag;
use crate::handler::weight::YOUNG_PERIOD_NS;
use crate::sys;

pub struct Timer {
    id: c_int,
    pub is_young: bool,
}

/// The kernel's encoding of a thread's CPU clock, as `pthread_getcpuclockid` gives it.
pub fn cpu_clock(tid: u32) -> c_int {
    const PER_THREAD_SCHEDULER_CLOCK: c_int = 6;
    (!(tid as c_int) << 3) | PER_THREAD_SCHEDULER_CLOCK
}

impl Timer {
    /// An error is an `errno`.
    pub fn start(
        tag: Tag,
        signal: c_int,
        interval: Duration,
        delay: Duration,
    ) -> Result<Self, c_int> {
        let check = |result: isize| if result < 0 { Err(-result as c_int) } else { Ok(()) };
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = tag.tid() as c_int;
        event.sigev_value.sival_ptr = tag.0 as *mut c_void;
        let mut id: c_int = 0;
        let arguments =
            [cpu_clock(tag.tid()) as usize, &raw const event as usize, &raw mut id as usize, 0];
        // SAFETY: both pointers are valid.
        check(unsafe { syscall(libc::SYS_timer_create, arguments) })?;
        let timer = Self { id, is_young: tag.is_young() };

        let period = if timer.is_young { YOUNG_PERIOD_NS } else { interval.as_nanos() as u64 };
        // A random phase keeps the expected count right however soon the thread ends.
        let [it_interval, it_value] =
            [period, delay.as_nanos() as u64 + 1 + sys::random_below(period)]
                .map(|ns| sys::timespec(Duration::from_nanos(ns)));
        let setting = libc::itimerspec { it_interval, it_value };
        // SAFETY: the pointer is valid, and the old setting is not asked for.
        check(unsafe {
            syscall(libc::SYS_timer_settime, [id as usize, 0, &raw const setting as usize, 0])
        })?;
        Ok(timer)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { syscall(libc::SYS_timer_delete, [self.id as usize, 0, 0, 0]) };
    }
}
