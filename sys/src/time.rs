//! Clocks and POSIX timers.

use core::ffi::{c_int, c_void};
use core::mem;
use core::time::Duration;

use crate::arch::{self, syscall};

pub(crate) fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() }
}

fn duration(time: libc::timespec) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The monotonic clock, without a system call.
pub fn now() -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    duration(time)
}

/// Not through the C library, where a preloaded library may fake the time. Zero on an error.
fn ask_clock(call: i64, clock: libc::clockid_t) -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: both callers' calls write one `timespec`.
    unsafe { syscall(call, [clock as usize, &raw mut time as usize, 0, 0]) };
    duration(time)
}

pub fn since_boot() -> Duration {
    ask_clock(libc::SYS_clock_gettime, libc::CLOCK_BOOTTIME)
}

pub fn process_cpu() -> Duration {
    ask_clock(libc::SYS_clock_gettime, libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn own_cpu() -> Duration {
    ask_clock(libc::SYS_clock_gettime, libc::CLOCK_THREAD_CPUTIME_ID)
}

/// `None` if the thread has ended.
pub fn thread_cpu(tid: u32) -> Option<Duration> {
    Some(ask_clock(libc::SYS_clock_gettime, cpu_clock(tid))).filter(|time| !time.is_zero())
}

/// The kernel's encoding of a thread's CPU clock, as `pthread_getcpuclockid` gives it.
fn cpu_clock(tid: u32) -> c_int {
    const PER_THREAD_SCHEDULER_CLOCK: c_int = 6;
    (!(tid as c_int) << 3) | PER_THREAD_SCHEDULER_CLOCK
}

pub fn cpu_in(usage: &libc::rusage) -> Duration {
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}

/// What the children that have been reaped have used, with their descendants.
pub fn children_cpu() -> Duration {
    // SAFETY: all zeros is a valid `rusage`, and it is writable.
    cpu_in(&unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    })
}

/// The period of the scheduler's tick, which is when CPU timers are checked.
pub fn tick() -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    duration(time)
}

/// Good enough to choose the phase of a timer.
pub fn random_below(limit: u64) -> u64 {
    let mixed = arch::ticks().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((u128::from(mixed) * u128::from(limit)) >> 64) as u64
}

/// For a name that no other process has. Before Linux 3.17, `std`'s `RandomState` would keep
/// `/dev/urandom` open among the host's descriptors.
pub fn unique() -> u64 {
    let mut number = random_below(u64::MAX) ^ u64::from(crate::thread::id());
    let arguments = [&raw mut number as usize, size_of::<u64>(), libc::GRND_NONBLOCK as usize, 0];
    // SAFETY: the call writes at most the number.
    unsafe { arch::syscall(libc::SYS_getrandom, arguments) };
    number
}

/// Whether `setitimer` has been asked for SIGPROF.
pub fn has_profiling_timer() -> bool {
    let mut setting = [0i64; 4];
    let arguments = [libc::ITIMER_PROF as usize, setting.as_mut_ptr() as usize, 0, 0];
    // SAFETY: the array has the size of an `itimerval`.
    unsafe { syscall(libc::SYS_getitimer, arguments) };
    setting != [0; 4]
}

/// Sends one thread a signal that carries a value. Such a signal never merges with another, and
/// does not outlive an `exec`. Errors are `errno`s.
pub struct Timer(c_int);

impl Timer {
    /// On the thread's own CPU clock.
    pub fn periodic(
        tid: u32,
        (signal, value): (c_int, u64),
        first: Duration,
        period: Duration,
    ) -> Result<Self, c_int> {
        Self::create(cpu_clock(tid), tid, signal, value)?.arm(first, period)
    }

    /// Fires once, without delay.
    pub fn once(tid: u32, (signal, value): (c_int, u64)) -> Result<Self, c_int> {
        let timer = Self::create(libc::CLOCK_MONOTONIC, tid, signal, value)?;
        timer.arm(Duration::from_nanos(1), Duration::ZERO)
    }

    fn create(clock: c_int, tid: u32, signal: c_int, value: u64) -> Result<Self, c_int> {
        let mut id: c_int = 0;
        // SAFETY: all zeros is a valid `sigevent`, and both pointers are valid.
        check(unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = tid as c_int;
            event.sigev_value.sival_ptr = value as *mut c_void;
            let arguments = [clock as usize, &raw const event as usize, &raw mut id as usize, 0];
            syscall(libc::SYS_timer_create, arguments)
        })?;
        Ok(Self(id))
    }

    fn arm(self, first: Duration, period: Duration) -> Result<Self, c_int> {
        let setting = libc::itimerspec { it_interval: timespec(period), it_value: timespec(first) };
        let arguments = [self.0 as usize, 0, &raw const setting as usize, 0];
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
        unsafe { syscall(libc::SYS_timer_delete, [self.0 as usize, 0, 0, 0]) };
    }
}
