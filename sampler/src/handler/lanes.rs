//! The memory that samples wait in. A lane is a ring and a spare stack. Lanes belong to no
//! thread, so their size depends on the number of CPUs alone: a handler takes the first free one.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{ptr, slice};

use stacktick_sys::{mapping, thread};
use stacktick_unwind::arch;

use super::labels::{LABEL_BYTES, LabelList, Labels, virtual_threads};
use super::ring::Ring;
use super::sample::Event;
use super::stack::{RawFrame, STACK_SLOTS};

const UNITS: usize = (512 << 10) / size_of::<RawFrame>();
const HEADER_UNITS: usize = size_of::<Header>() / size_of::<RawFrame>();
const SPARE_STACK: usize = 128 << 10;
const MOST_LANES: usize = 256;

const _: () = assert!(size_of::<Header>().is_multiple_of(size_of::<RawFrame>()));

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Header {
    /// See [`arch::ticks`].
    pub ticks: u64,
    pub weight: u64,
    /// See [`crate::Stack::vm_thread`].
    pub vm_thread: u64,
    /// Lets the event match the sample with what it knows, such as a wait or a block of the heap.
    pub token: u64,
    pub tid: u32,
    pub slot: u16,
    pub frames: u16,
    /// What the handler spent on it, in units of [`Self::WALK_UNIT`] ticks.
    pub walk_time: u16,
    /// How long the labels are that follow the frames.
    pub label_bytes: u16,
    /// The bits below.
    pub flags: u16,
    pub event: Event,
    /// Of the innermost frame.
    pub skid: arch::Skid,
}

impl Header {
    /// Some of the thread's labels found no room.
    pub const HAS_DROPPED_LABELS: u16 = 1;
    /// The outermost frame is a marker.
    pub const HAS_FAILED: u16 = 2;
    /// It is of a virtual thread that has no carrier.
    pub const IS_PARKED: u16 = 4;
    pub const WALK_UNIT: u64 = 16;
    pub(super) const EMPTY: Self = Self {
        ticks: 0,
        weight: 0,
        vm_thread: 0,
        token: 0,
        tid: 0,
        slot: 0,
        frames: 0,
        label_bytes: 0,
        walk_time: 0,
        flags: 0,
        event: Event::CPU,
        skid: arch::Skid::NONE,
    };

    /// For frames that came by another way than a ring.
    pub fn outside_rings(tid: u32, ticks: u64, vm_thread: u64) -> Self {
        Self { tid, ticks, vm_thread, ..Self::EMPTY }
    }

    #[inline(always)]
    fn record_units(&self) -> usize {
        let labels = (self.label_bytes as usize).div_ceil(size_of::<RawFrame>());
        HEADER_UNITS + usize::from(self.frames) + labels
    }
}

pub struct Record<'a> {
    pub header: &'a Header,
    /// Innermost first.
    pub frames: &'a [RawFrame],
    pub labels: LabelList<'a>,
}

#[repr(C, align(4096))]
struct Lane {
    ring: Ring,
    units: UnsafeCell<[RawFrame; UNITS]>,
    stack: UnsafeCell<[u8; SPARE_STACK]>,
}

#[repr(align(32))]
struct Lanes {
    start: AtomicUsize,
    count: AtomicUsize,
    /// Later ones have never been claimed, and to look at each would cost a page.
    used: AtomicUsize,
}

static LANES: Lanes =
    Lanes { start: AtomicUsize::new(0), count: AtomicUsize::new(0), used: AtomicUsize::new(0) };

pub fn allocate() -> Option<()> {
    // Ticks fall at the same time on all CPUs, and a handler may be preempted.
    let count = thread::cpu_count().map_or(MOST_LANES, |cpus| (8 + 2 * cpus).min(MOST_LANES));
    LANES.start.store(mapping::map(count * size_of::<Lane>())?, Relaxed);
    LANES.count.store(count, Release);
    Some(())
}

/// # Safety
/// No other thread may use a lane.
pub unsafe fn clear() {
    // SAFETY: the lanes come from `map`, zeros are empty lanes, and the rest is the caller's promise.
    unsafe { mapping::clear(LANES.start.load(Relaxed), size_of_val(all())) }
}

#[inline(always)]
fn all() -> &'static [Lane] {
    match LANES.count.load(Acquire) {
        0 => &[],
        // SAFETY: `allocate` mapped that many for good, and all zeros is a valid lane.
        count => unsafe { slice::from_raw_parts(LANES.start.load(Relaxed) as *const Lane, count) },
    }
}

fn used() -> impl Iterator<Item = &'static Lane> {
    all().iter().take(LANES.used.load(Relaxed))
}

#[inline(always)]
pub fn prefetch() {
    arch::prefetch(LANES.start.as_ptr() as usize);
}

/// Where one sample is written.
#[repr(C)]
pub struct Buffer {
    pub header: Header,
    pub frames: [RawFrame; STACK_SLOTS],
    /// Labels come right after the frames that are in use, so they may reach this far.
    overhang: [u8; LABEL_BYTES],
}

impl Buffer {
    pub fn record(&self) -> Record<'_> {
        let frames = self.frames.get(..self.header.frames.into()).unwrap_or_default();
        let end = ptr::from_ref(self).cast::<RawFrame>().wrapping_add(HEADER_UNITS + frames.len());
        let length = (self.header.label_bytes as usize).min(LABEL_BYTES);
        // SAFETY: at least the overhang's size is left in the buffer.
        let labels = LabelList(unsafe { slice::from_raw_parts(end.cast(), length) });
        Record { header: &self.header, frames, labels }
    }

    pub fn copy_from(&mut self, record: Record) {
        self.frames.iter_mut().zip(record.frames).for_each(|(slot, frame)| *slot = *frame);
        self.header =
            Header { frames: record.frames.len().min(STACK_SLOTS) as u16, ..*record.header };
        self.header.label_bytes = 0;
        self.append_label_bytes(record.labels.0);
    }

    pub fn append_labels(&mut self, labels: &Labels) {
        self.header.flags |= if labels.has_dropped() { Header::HAS_DROPPED_LABELS } else { 0 };
        self.append_label_bytes(labels.published());
    }

    #[cold]
    #[inline(never)]
    pub fn append_virtual_labels(&mut self) {
        virtual_threads::copy_of(self.header.vm_thread).inspect(|it| self.append_labels(it));
    }

    fn append_label_bytes(&mut self, labels: &[u8]) {
        let used = usize::from(self.header.label_bytes);
        if used + labels.len() > LABEL_BYTES {
            self.header.flags |= Header::HAS_DROPPED_LABELS;
            return;
        }
        self.header.label_bytes = (used + labels.len()) as u16;
        let frames = usize::from(self.header.frames).min(STACK_SLOTS);
        let end = ptr::from_mut(self).cast::<RawFrame>().wrapping_add(HEADER_UNITS + frames);
        // SAFETY: at least the overhang's size is left in the buffer, where any bytes are valid.
        unsafe { end.cast::<u8>().add(used).copy_from(labels.as_ptr(), labels.len()) };
    }
}

/// A claimed lane, with room for one sample.
pub struct Claim {
    lane: &'static Lane,
    end: usize,
}

#[inline(always)]
pub fn claim() -> Option<Claim> {
    let limit = UNITS - size_of::<Buffer>().div_ceil(size_of::<RawFrame>());
    all().iter().zip(1..).find_map(|(lane, count)| {
        let end = lane.ring.claim(limit)?;
        if LANES.used.load(Relaxed) < count {
            LANES.used.fetch_max(count, Relaxed);
        }
        Some(Claim { lane, end })
    })
}

impl Lane {
    fn unit(&self, index: usize) -> *mut RawFrame {
        self.units.get().cast::<RawFrame>().wrapping_add(index)
    }
}

impl Claim {
    pub fn address(&self) -> usize {
        core::ptr::from_ref(self.lane) as usize
    }

    pub fn spare_stack(&self) -> usize {
        self.lane.stack.get() as usize + SPARE_STACK
    }

    #[inline(always)]
    pub fn buffer(&mut self) -> &mut Buffer {
        // SAFETY: the claim left this much past `end`, where the reader does not look, and any
        // bytes are a valid `Buffer`.
        unsafe { &mut *self.lane.unit(self.end).cast() }
    }

    /// Hands the sample in the buffer to the reader.
    #[inline(always)]
    pub fn keep(mut self) {
        self.end += self.buffer().header.record_units();
        drop(self);
        crate::doorbell::rouse();
    }
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        self.lane.ring.release(self.end);
    }
}

pub fn has_records() -> bool {
    used().any(|lane| lane.ring.has_unread())
}

/// Hands over every sample that is complete.
///
/// # Safety
/// Only one thread may drain at a time.
pub unsafe fn drain(mut reader: impl FnMut(Record)) {
    for lane in used() {
        lane.ring.take(|mut unread| {
            while !unread.is_empty() {
                // SAFETY: the range holds whole records, which nobody writes until the rewind.
                let record = unsafe {
                    let header = &*lane.unit(unread.start).cast::<Header>();
                    let frames = lane.unit(unread.start + HEADER_UNITS);
                    let frames = slice::from_raw_parts(frames, header.frames.into());
                    let labels = lane.unit(unread.start + HEADER_UNITS + frames.len()).cast();
                    let labels = slice::from_raw_parts(labels, header.label_bytes as usize);
                    Record { header, frames, labels: LabelList(labels) }
                };
                unread.start += record.header.record_units();
                reader(record);
            }
        });
    }
}
