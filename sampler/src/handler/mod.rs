//! What runs when a timer fires. It takes no lock and never waits. Its only system call is for a
//! thread that has blocked SIGSEGV or SIGBUS.

pub mod fine;
pub mod here;
pub mod labels;
pub mod lanes;
pub mod losses;
pub mod resting;
mod ring;
pub mod room;
pub mod sample;
pub mod stack;
pub mod trail;
pub mod walk;
pub mod weight;

use core::sync::atomic::Ordering::Relaxed;

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, Context, Register};

use self::labels::Labels;
use self::lanes::Room;
use self::losses::Loss;
use self::sample::{Event, Occasion};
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
    if tag.is_for_rest() {
        return resting::on_request(tag, overruns, context);
    }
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
    let has_fine_clock = slot.has_fine_clock.load(Relaxed);
    let is_fine_clocks_turn = has_fine_clock && !context.is_at_entry();
    if weight == 0 || is_fine_clocks_turn != tag.is_for_fine_clock() {
        return;
    }
    if slot.skips.load(Relaxed) > 0 {
        slot.skips.fetch_sub(1, Relaxed);
        slot.carried.fetch_add(weight, Relaxed);
        return;
    }
    let weight = weight + take_carried(slot);
    let token = if has_fine_clock && !is_fine_clocks_turn { context.entry_key() } else { 0 };
    let occasion = Occasion { event: Event::CPU, weight, token, tid: tag.tid(), slot: tag.slot() };
    if let Err(loss) = sample(occasion, slot, trail, context) {
        loss.count(Event::CPU, weight);
    }
}

#[inline(always)]
fn sample(
    occasion: Occasion,
    slot: &'static Slot,
    trail: &'static Trail,
    context: &Context,
) -> Result<(), Loss> {
    open_faults(context);
    let mut lane = lanes::claim().ok_or(Loss::FullRing)?;
    let (spare, address, room) = (lane.spare_stack(), lane.address(), lane.room());
    let has_run = room::run_with_room(context, spare, move |context| {
        let depth = take_sample(occasion, context, room, trail, address);
        slot.skips.store((depth / FRAMES_PER_SKIP) as u32, Relaxed);
    });
    has_run.then(|| lane.keep()).ok_or(Loss::NoStack)
}

/// Otherwise a guarded read would be fatal. The mask is put back when the handler returns.
#[inline(always)]
pub(crate) fn open_faults(context: &Context) {
    if context.blocked() & FAULTS != 0 {
        sys::change_mask(libc::SIG_UNBLOCK, FAULTS);
    }
}

#[inline(never)]
fn take_sample(
    occasion: Occasion,
    context: &Context,
    room: &mut Room,
    trail: &Trail,
    lane: usize,
) -> usize {
    let top = Cursor::at_signal(context);
    let skid = top.skid();
    let depth = occasion.fill(room, trail, Labels::current(), |stack| {
        stack.hint(lane);
        walk::walk(top, Some(context), stack);
    });
    room.header.skid = skid;
    // One that takes longer than the field holds has lost its CPU meanwhile.
    let walk_time = arch::ticks().wrapping_sub(room.header.ticks) / lanes::Header::WALK_UNIT;
    room.header.walk_time = walk_time.try_into().unwrap_or(u16::MAX);
    depth
}

#[inline(always)]
fn take_carried(slot: &Slot) -> u64 {
    if slot.carried.load(Relaxed) == 0 { 0 } else { slot.carried.swap(0, Relaxed) }
}
