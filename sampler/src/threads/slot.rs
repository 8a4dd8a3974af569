//! What the handler knows of a thread.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::{mem, ptr};

use super::Sampled;

pub const MAX_THREADS: usize = u16::MAX as usize;

#[repr(align(32))]
pub struct Slot {
    /// Weight that waits for the next sample, and how many expiries to skip until then.
    pub carried: AtomicU64,
    pub skips: AtomicU32,
    pub young_ticks: AtomicU32,
    pub has_samples: AtomicBool,
    pub has_fine_clock: AtomicBool,
    /// The host believes that the thread blocks the spare signal.
    pub blocks_spare: AtomicBool,
}

// SAFETY: a slot holds only atomics, for which zero is valid.
static SLOTS: [Slot; MAX_THREADS] = unsafe { mem::zeroed() };
/// The thread-specific key plus one, or 0.
static KEY: AtomicU32 = AtomicU32::new(0);

pub fn create_key(on_exit: unsafe extern "C" fn(*mut c_void)) -> Option<()> {
    let mut key = 0;
    // SAFETY: `key` is writable, and this library is never unloaded.
    (unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0)
        .then(|| KEY.store(key + 1, Relaxed))
}

impl Slot {
    /// The index of a thread that has no slot.
    pub const NONE: u16 = u16::MAX;

    #[inline(always)]
    pub fn at(index: u16) -> Option<&'static Self> {
        SLOTS.get(usize::from(index))
    }

    pub fn index(&'static self) -> u16 {
        ((ptr::from_ref(self) as usize - SLOTS.as_ptr() as usize) / size_of::<Self>()) as u16
    }

    pub fn current() -> Option<&'static Self> {
        let key = KEY.load(Relaxed).checked_sub(1)?;
        // SAFETY: the key exists. glibc reads it without a lock or an allocation.
        Self::from_key_value(unsafe { libc::pthread_getspecific(key) }).map(|(_, slot)| slot)
    }

    pub fn from_key_value(value: *mut c_void) -> Option<(u16, &'static Self)> {
        let index = (value as usize).checked_sub(1)? as u16;
        Some((index, Self::at(index)?))
    }

    pub fn make_current(&'static self) -> bool {
        let value = (usize::from(self.index()) + 1) as *const c_void;
        // SAFETY: the key exists, and its value is never taken for a pointer.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed).wrapping_sub(1), value) == 0 }
    }

    pub fn reset(&self) {
        self.carried.store(0, Relaxed);
        self.skips.store(0, Relaxed);
        self.young_ticks.store(0, Relaxed);
        self.has_samples.store(false, Relaxed);
        self.has_fine_clock.store(false, Relaxed);
    }
}

/// The value that a timer's signal carries. It marks the signal as ours, and names its thread.
#[derive(Clone, Copy)]
pub struct Tag(pub u64);

/// No pointer has these top bits.
const SIGNATURE: u64 = 0x7e1c;
const YOUNG: u64 = 1 << 47;
const FOR_REST: u64 = 1 << 46;
const FOR_FINE_CLOCK: u64 = 1 << 45;
/// The kernel's limit.
const TID_BITS: u32 = 22;

impl Tag {
    pub fn new(slot: u16, tid: u32, is_young: bool) -> Self {
        Self(
            SIGNATURE << 48
                | if is_young { YOUNG } else { 0 }
                | u64::from(tid) << 16
                | u64::from(slot),
        )
    }

    /// For a signal that asks a waiting thread for its stack.
    pub fn for_rest(thread: Sampled) -> Self {
        Self(Self::new(thread.slot, thread.tid, false).0 | FOR_REST)
    }

    pub fn for_fine_clock(thread: Sampled) -> Self {
        Self(Self::new(thread.slot, thread.tid, false).0 | FOR_FINE_CLOCK)
    }

    pub fn is_for_fine_clock(self) -> bool {
        self.0 & FOR_FINE_CLOCK != 0
    }

    pub fn is_for_rest(self) -> bool {
        self.0 & FOR_REST != 0
    }

    #[inline(always)]
    pub fn from_value(value: u64) -> Option<Self> {
        (value >> 48 == SIGNATURE).then_some(Self(value))
    }

    pub fn slot(self) -> u16 {
        self.0 as u16
    }

    pub fn tid(self) -> u32 {
        (self.0 >> 16) as u32 & ((1 << TID_BITS) - 1)
    }

    pub fn is_young(self) -> bool {
        self.0 & YOUNG != 0
    }
}
