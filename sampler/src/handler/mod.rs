//! What runs when a timer fires. It takes no lock and never waits. Its only system call is for a
//! thread that has blocked SIGSEGV or SIGBUS.

pub mod labels;
pub mod lanes;
pub mod losses;
mod ring;
mod room;
pub mod stack;
mod trail;
pub mod walk;
pub mod weight;

use core::sync::atomic::Ordering::Relaxed;

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, Context, Register};

use self::lanes::{Header, Room};
use self::losses::Loss;
use self::stack::Stack;
use self::trail::Trail;
use crate::signals::FAULTS;
use crate::sys;
use crate::threads::{Slot, Tag};

/// A thread skips one expiry for this many frames walked, and adds it to its next sample, so that
/// a runaway recursion cannot be slowed much.
const FRAMES_PER_SKIP: usize = 16 << 10;
/// About the size of the native walk's code, in cache lines.
const WALK_LINES: usize = 24;

#[inline(always)]
pub fn on_timer(tag: Tag, overruns: u32, context: &Context) {
    let Some((slot, trail)) = Slot::at(tag.slot()).zip(Trail::of(tag.slot())) else { return };
    trail.fetch();
    arch::prefetch(core::ptr::from_ref(slot) as usize);
    lanes::prefetch();
    walk::prefetch();
    labels::prefetch();
    Cursor::prefetch_for(context.get(Register::PC));
    arch::prefetch_lines(take_sample as *const () as usize, WALK_LINES);
    trail.replay();

    let weight = weight::of_expiry(tag, slot, overruns);
    if weight == 0 {
        return;
    }
    if slot.skips.load(Relaxed) > 0 {
        slot.skips.fetch_sub(1, Relaxed);
        slot.carried.fetch_add(weight, Relaxed);
        return;
    }
    let weight = weight + take_carried(slot);
    if context.blocked() & FAULTS != 0 {
        // A guarded read would be fatal. The mask is put back when the handler returns.
        sys::change_mask(libc::SIG_UNBLOCK, FAULTS);
    }
    let Some(mut lane) = lanes::claim() else { return Loss::FullRing.count(weight) };
    let (spare, address, room) = (lane.spare_stack(), lane.address(), lane.room());
    if room::run_with_room(context, spare, move |context| {
        take_sample(tag, slot, weight, context, room, trail, address)
    }) {
        lane.keep();
    } else {
        Loss::NoStack.count(weight);
    }
}

#[inline(never)]
fn take_sample(
    tag: Tag,
    slot: &Slot,
    weight: u64,
    context: &Context,
    room: &mut Room,
    trail: &Trail,
    lane: usize,
) {
    let (ticks, mut stack) = (arch::ticks(), Stack::new(&mut room.frames, trail));
    stack.hint(lane);
    walk::walk(Cursor::at_signal(context), Some(context), &mut stack);
    slot.skips.store((stack.depth() / FRAMES_PER_SKIP) as u32, Relaxed);
    slot.has_samples.store(true, Relaxed);
    let (vm_thread, frames) = (stack.vm_thread, stack.finish());
    let (tid, slot, (labels, has_dropped)) = (tag.tid(), tag.slot(), labels::current());
    let (label_bytes, has_dropped_labels) = (labels.len() as u64, has_dropped.into());
    room.header =
        Header { ticks, weight, vm_thread, tid, slot, frames, label_bytes, has_dropped_labels };
    if !labels.is_empty() {
        room.append_labels(labels);
    }
}

#[inline(always)]
fn take_carried(slot: &Slot) -> u64 {
    if slot.carried.load(Relaxed) == 0 { 0 } else { slot.carried.swap(0, Relaxed) }
}
