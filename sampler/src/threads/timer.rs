//! POSIX timers that signal one thread.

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
        let is_young = tag.is_young();
        let period = if is_young { YOUNG_PERIOD_NS } else { interval.as_nanos() as u64 };
        // A random phase keeps the expected count right however soon the thread ends.
        let first = delay.as_nanos() as u64 + 1 + sys::random_below(period);
        let mut timer = Self::create(cpu_clock(tag.tid()), tag.tid(), signal, tag.0)?;
        timer.is_young = is_young;
        timer.arm(first, period)
    }

    /// Sends the thread one signal that carries `value`, without delay.
    pub fn once(tid: u32, signal: c_int, value: u64) -> Result<Self, c_int> {
        Self::create(libc::CLOCK_MONOTONIC, tid, signal, value)?.arm(1, 0)
    }

    fn create(clock: c_int, tid: u32, signal: c_int, value: u64) -> Result<Self, c_int> {
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_value.sival_ptr = value as *mut c_void;
        let mut id: c_int = 0;
        let arguments = [clock as usize, &raw const event as usize, &raw mut id as usize, 0];
        // SAFETY: both pointers are valid.
        check(unsafe { syscall(libc::SYS_timer_create, arguments) })?;
        Ok(Self { id, is_young: false })
    }

    fn arm(self, first_ns: u64, period_ns: u64) -> Result<Self, c_int> {
        let [it_interval, it_value] =
            [period_ns, first_ns].map(|ns| sys::timespec(Duration::from_nanos(ns)));
        let setting = libc::itimerspec { it_interval, it_value };
        let arguments = [self.id as usize, 0, &raw const setting as usize, 0];
        // SAFETY: the pointer is valid, and the old setting is not asked for.
        check(unsafe { syscall(libc::SYS_timer_settime, arguments) })?;
        Ok(self)
    }
}

fn check(result: isize) -> Result<(), c_int> {
    if result < 0 { Err(-result as c_int) } else { Ok(()) }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { syscall(libc::SYS_timer_delete, [self.id as usize, 0, 0, 0]) };
    }
}
