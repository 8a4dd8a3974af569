//! Spans: the stretches of labels, and calls of traced methods. Each goes into the rings as it ends.
//!
//! All are kept while there is room. Past that, one that is shorter than the floor is kept with a
//! chance in proportion to its length, so the slow ones all stay and counts have no bias.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use stacktick_sys::{arch, thread};

use crate::handler::labels::{LABEL_BYTES, LENGTHS, lengths};
use crate::slot::Slot;
use crate::{Event, Header, LabelList, Record, submit_here};

/// A span counts once for each so many bytes of its name, so that long names cannot fill the rings.
const BYTES_PER_COUNT: usize = 128;
/// The floor while no spans are wanted, in nanoseconds.
const CLOSED: u64 = 1 << 40;
/// A chance is the top bits of a time multiplied by this. Traced code works it out in the same way.
pub const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
pub const CHANCE_BITS: u32 = 20;

#[repr(align(64))]
struct Gate {
    is_open: AtomicBool,
    floor: [AtomicU64; 2],
    /// How many more may be kept whatever their length, and how many by chance.
    room: AtomicI64,
    spare: AtomicI64,
    lost: AtomicU64,
}

// SAFETY: it holds only atomics, for which zero is valid.
static GATE: Gate = unsafe { core::mem::zeroed() };

/// What a span's length is counted in. It is the record's `slot`.
#[derive(Clone, Copy)]
pub enum Clock {
    Ticks,
    Nanoseconds,
}

/// What the collector allows until its next round.
pub struct Allowance {
    /// It is added to what is left, up to `most_room`.
    pub room: i64,
    pub most_room: i64,
    pub spare: i64,
    /// By [`Clock`].
    pub floor: [u64; 2],
}

/// Returns what was left of the last spare, and how many spans were lost for want of it.
pub fn allow(allowance: &Allowance) -> (i64, u64) {
    GATE.floor.iter().zip(allowance.floor).for_each(|(own, floor)| own.store(floor, Relaxed));
    let room = GATE.room.load(Relaxed).max(0) + allowance.room;
    GATE.room.store(room.min(allowance.most_room), Relaxed);
    let left = GATE.spare.swap(allowance.spare, Relaxed);
    (left, GATE.lost.swap(0, Relaxed))
}

pub fn set_open(is_open: bool) {
    GATE.is_open.store(is_open, Relaxed);
}

/// In ticks, or 0 if no spans are wanted.
#[inline(always)]
pub(crate) fn start() -> u64 {
    if GATE.is_open.load(Relaxed) { arch::ticks() } else { 0 }
}

#[inline(always)]
fn floor(clock: Clock) -> u64 {
    let floor = GATE.floor.get(clock as usize).filter(|_| GATE.room.load(Relaxed) <= 0);
    floor.map_or(0, |floor| floor.load(Relaxed))
}

#[inline(always)]
fn is_drawn(end: u64, length: u64, floor: u64) -> bool {
    let chance = end.wrapping_mul(MIXER) >> (u64::BITS - CHANCE_BITS);
    length >= (chance * floor) >> CHANCE_BITS
}

#[inline(always)]
pub(crate) fn end_label(start: u64, label: (&[u8], &[u8]), vm_thread: u64) {
    let (end, floor) = (arch::ticks(), floor(Clock::Ticks));
    let length = end.saturating_sub(start);
    if is_drawn(end, length, floor) && GATE.is_open.load(Relaxed) {
        keep((Clock::Ticks, length, floor), end, label, vm_thread);
    }
}

/// For a call that ended at `end_ns` by its own clock, and was drawn against `old_floor`. `describe`
/// writes its name, and gives the name's length and the `vm_thread`. Returns the next call's floor.
pub fn end_call(
    (end_ns, length_ns, old_floor): (u64, u64, u64),
    describe: impl FnOnce(&mut [u8]) -> (usize, u64),
) -> u64 {
    if !GATE.is_open.load(Relaxed) {
        return CLOSED;
    }
    let (end, applied) = (arch::ticks(), floor(Clock::Nanoseconds).max(old_floor.min(CLOSED)));
    if is_drawn(end_ns, length_ns, applied) {
        let mut name = [0; LABEL_BYTES - LENGTHS];
        let (length, vm_thread) = describe(&mut name);
        let label = (&[][..], name.get(..length).unwrap_or_default());
        keep((Clock::Nanoseconds, length_ns, applied), end, label, vm_thread);
    }
    floor(Clock::Nanoseconds)
}

#[cold]
#[inline(never)]
fn keep(
    (clock, length, floor): (Clock, u64, u64),
    end: u64,
    (key, value): (&[u8], &[u8]),
    vm_thread: u64,
) {
    let (mut bytes, size) = ([0; LABEL_BYTES], key.len() + value.len() + LENGTHS);
    let lengths = lengths(key, value);
    bytes
        .iter_mut()
        .zip(key.iter().chain(value).chain(&lengths))
        .for_each(|(to, from)| *to = *from);
    let count = size.div_ceil(BYTES_PER_COUNT) as i64;
    let budget = if floor == 0 { &GATE.room } else { &GATE.spare };
    let is_allowed = budget.fetch_sub(count, Relaxed) > 0 || floor == 0;
    Slot::current().inspect(|slot| slot.has_spans.store(true, Relaxed));
    let submit = || {
        let mut header = Header::outside_rings(thread::id(), end, vm_thread);
        (header.event, header.slot) = (Event::SPAN, clock as u16);
        (header.weight, header.token) = (length, floor);
        let labels = LabelList(bytes.get(..size).unwrap_or_default());
        submit_here(Record { header: &header, frames: &[], labels })
    };
    if !(is_allowed && submit()) {
        GATE.lost.fetch_add((floor / length.max(1)).max(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_drawn_in_proportion_to_its_length() {
        let drawn = |length| (0..1_000_000).filter(|end| is_drawn(end * 37, length, 1000)).count();
        assert!((99_000..103_000).contains(&drawn(100)), "{}", drawn(100));
        assert_eq!(drawn(1000), 1_000_000);
    }
}
