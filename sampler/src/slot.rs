//! What the handler knows of a thread.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::{mem, ptr};

use stacktick_sys::tls::Key;

pub const MAX_THREADS: usize = u16::MAX as usize;

#[repr(align(32))]
pub struct Slot {
    /// Weight that waits for the next sample, and how many expiries to skip until then.
    pub carried: AtomicU64,
    pub skips: AtomicU32,
    pub young_ticks: AtomicU32,
    /// For the next sample that the thread takes of itself while it is blocked.
    pub blocked_token: AtomicU32,
    pub has_samples: AtomicBool,
    pub has_spans: AtomicBool,
    pub has_perf_clock: AtomicBool,
    /// The host believes that the thread blocks the spare signal.
    pub blocks_spare: AtomicBool,
    /// Our signal stack stands in for one of the host's.
    pub hides_signal_stack: AtomicBool,
}

/// A living thread of the host.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sampled {
    pub slot: u16,
    pub tid: u32,
}

impl Sampled {
    pub fn has_spans(self) -> bool {
        Slot::at(self.slot).is_some_and(|slot| slot.has_spans.load(Relaxed))
    }
}

#[repr(C)]
struct Slots {
    /// A thread's value is its slot's index plus one.
    key: Key,
    all: [Slot; MAX_THREADS],
}

// SAFETY: it holds only atomics, for which zero is valid.
static SLOTS: Slots = unsafe { mem::zeroed() };

pub fn create_key(on_exit: extern "C" fn(*mut c_void)) -> Option<()> {
    // SAFETY: this library is never unloaded, and the function is safe for any value.
    unsafe { SLOTS.key.create(Some(on_exit)) }.then_some(())
}

impl Slot {
    /// The index of a thread that has no slot.
    pub const NONE: u16 = u16::MAX;

    #[inline(always)]
    pub fn at(index: u16) -> Option<&'static Self> {
        SLOTS.all.get(usize::from(index))
    }

    pub fn index(&'static self) -> u16 {
        ((ptr::from_ref(self) as usize - SLOTS.all.as_ptr() as usize) / size_of::<Self>()) as u16
    }

    pub fn current() -> Option<&'static Self> {
        Self::from_key_value(SLOTS.key.get()?)
    }

    pub fn from_key_value(value: usize) -> Option<&'static Self> {
        Self::at(value.checked_sub(1)? as u16)
    }

    pub fn make_current(&'static self) -> bool {
        // SAFETY: the key is ours, and its value is never taken for a pointer.
        unsafe { SLOTS.key.set(usize::from(self.index()) + 1) }
    }

    pub fn reset(&self) {
        self.carried.store(0, Relaxed);
        self.skips.store(0, Relaxed);
        self.young_ticks.store(0, Relaxed);
        self.has_samples.store(false, Relaxed);
        self.has_spans.store(false, Relaxed);
        self.has_perf_clock.store(false, Relaxed);
        self.hides_signal_stack.store(false, Relaxed);
    }
}

/// The value that a timer's signal carries. It marks the signal as ours, and names its thread.
#[derive(Clone, Copy)]
pub struct Tag(pub u64);

/// No pointer has these top bits.
const SIGNATURE: u64 = 0x7e1c;
const YOUNG: u64 = 1 << 47;
const FOR_BLOCKED: u64 = 1 << 46;
const FOR_PERF_CLOCK: u64 = 1 << 45;
const FOR_ERRAND: u64 = 1 << 44;
/// The kernel's limit.
const TID_BITS: u32 = 22;
const DESK_SHIFT: u32 = 16 + TID_BITS;

impl Tag {
    pub fn new(slot: u16, tid: u32, is_young: bool) -> Self {
        Self(
            SIGNATURE << 48
                | if is_young { YOUNG } else { 0 }
                | u64::from(tid) << 16
                | u64::from(slot),
        )
    }

    /// For a signal that asks a blocked thread for its stack.
    pub fn for_blocked(thread: Sampled) -> Self {
        Self(Self::new(thread.slot, thread.tid, false).0 | FOR_BLOCKED)
    }

    pub fn for_perf_clock(thread: Sampled) -> Self {
        Self(Self::new(thread.slot, thread.tid, false).0 | FOR_PERF_CLOCK)
    }

    pub fn for_errand(thread: Sampled, desk: usize) -> Self {
        Self(Self::new(thread.slot, thread.tid, false).0 | FOR_ERRAND | (desk as u64) << DESK_SHIFT)
    }

    pub fn desk(self) -> usize {
        (self.0 >> DESK_SHIFT) as usize % crate::errand::DESKS
    }

    /// Whether the collector has asked for one particular sample.
    pub fn is_request(self) -> bool {
        self.0 & (FOR_BLOCKED | FOR_ERRAND) != 0
    }

    pub fn is_for_perf_clock(self) -> bool {
        self.0 & FOR_PERF_CLOCK != 0
    }

    pub fn is_for_blocked(self) -> bool {
        self.0 & FOR_BLOCKED != 0
    }

    #[inline(always)]
    pub fn from_value(value: u64) -> Option<Self> {
        (value >> 48 == SIGNATURE).then_some(Self(value))
    }

    pub fn thread(self) -> Sampled {
        Sampled { slot: self.slot(), tid: self.tid() }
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
