//! The two uses of perf's cpu-clock. Descriptors belong to the collector's thread.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};
use stacktick_sampler::PerfClock;
use stacktick_sampler::threads::Sampled;
use stacktick_sys::mapping::page_size;
use stacktick_sys::{arch, time};

/// A round's samples at the shortest interval, of some forty frames each.
fn ring_size() -> usize {
    page_size().max(32 << 10)
}

fn mapping_size() -> usize {
    page_size() + ring_size()
}

fn open(
    tid: u32,
    interval: Duration,
    adjust: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    let mut attributes = perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = interval.as_nanos() as u64;
    attributes.set_exclude_hv(1);
    adjust(&mut attributes);
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes state their own size, and a descriptor that is returned is new.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut attributes, tid as i32, -1, -1, flags) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// Signals a thread for each interval that it spends in user mode.
pub struct UserClock {
    /// Closed first.
    _event: OwnedFd,
    _right: PerfClock,
}

impl UserClock {
    pub fn open(thread: Sampled, interval: Duration) -> io::Result<Self> {
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;
        let event = open(thread.tid, interval, |attributes| attributes.set_exclude_kernel(1))?;
        let (descriptor, owner) = (event.as_raw_fd(), [F_OWNER_TID, thread.tid as c_int]);
        // SAFETY: the descriptor is ours, and `owner` has the layout of `f_owner_ex`.
        let is_owned = unsafe { libc::fcntl(descriptor, F_SETOWN_EX, &owner) } == 0;
        // The id may have passed to a thread of another process.
        let admitted =
            time::thread_cpu(thread.tid).and_then(|_| PerfClock::admit(thread, descriptor));
        let (right, signal) = admitted.filter(|_| is_owned).ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: as above. Without the first call the signal would be SIGIO.
        let is_armed = unsafe {
            libc::fcntl(descriptor, F_SETSIG, signal) == 0
                && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0
        };
        is_armed
            .then_some(Self { _event: event, _right: right })
            .ok_or_else(io::Error::last_os_error)
    }
}

/// A kernel stack, innermost first, and the [`arch::entry_key`] of the user code beneath it.
pub struct Chain {
    pub key: u64,
    pub addresses: Vec<u64>,
}

/// Notes a thread's kernel stack for each interval that it spends there, without a signal.
pub struct KernelClock(NonNull<perf_event_mmap_page>);

// SAFETY: it owns the mapping.
unsafe impl Send for KernelClock {}

impl KernelClock {
    pub fn open(tid: u32, interval: Duration) -> io::Result<Self> {
        let event = open(tid, interval, |attributes| {
            attributes.set_exclude_user(1);
            attributes.set_exclude_callchain_user(1);
            attributes.sample_type =
                (perf::PERF_SAMPLE_CALLCHAIN | perf::PERF_SAMPLE_REGS_USER).into();
            attributes.sample_regs_user = arch::ENTRY_REGISTERS;
        })?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping overlaps nothing. It keeps the event alive without the descriptor.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                mapping_size(),
                access,
                libc::MAP_SHARED,
                event.as_raw_fd(),
                0,
            )
        };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        start.map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub fn drain(&mut self, mut take: impl FnMut(Chain)) {
        let page = self.0.as_ptr();
        // SAFETY: both are aligned words of the mapping, which the kernel uses as atomics.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        };
        let (first, words) = (page_size(), ring_size() / size_of::<u64>());
        let word = |index: usize| {
            // SAFETY: the ring follows the first page, and the kernel leaves unread words alone.
            unsafe { page.byte_add(first).cast::<u64>().add(index % words).read_volatile() }
        };
        let [mut at, end] =
            [tail, head].map(|bytes| bytes.load(Acquire) as usize / size_of::<u64>());
        while at < end {
            let (kind, length) =
                (word(at) as u32, ((word(at) >> 48) as usize / size_of::<u64>()).max(1));
            if kind == perf::PERF_RECORD_SAMPLE {
                parse(&Vec::from_iter((at + 1..at + length).map(word))).map(&mut take);
            }
            at += length;
        }
        tail.store((end * size_of::<u64>()) as u64, Release);
    }
}

fn parse(sample: &[u64]) -> Option<Chain> {
    let (&count, rest) = sample.split_first()?;
    let (addresses, [_abi, registers @ ..]) = rest.split_at_checked(count as usize)? else {
        return None;
    };
    let registers = <[u64; 4]>::try_from(registers).ok()?.map(|value| value as usize);
    let addresses = addresses.iter().copied().filter(|&address| address < perf::PERF_CONTEXT_MAX);
    Some(Chain { key: arch::entry_key(registers), addresses: addresses.collect() })
}

impl Drop for KernelClock {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), mapping_size()) };
    }
}
