//! What runs when a timer fires. It takes no lock and never waits. Its only system call is for a
//! thread that has blocked SIGSEGV or SIGBUS.

pub mod here;
pub mod hints;
pub mod labels;
pub mod lanes;
pub mod losses;
pub mod mailbox;
pub mod marks;
pub mod perf_clock;
mod ring;
pub mod sample;
mod slots;
pub mod stack;
mod stack_space;
pub mod walk;
pub mod weight;

use core::sync::atomic::Ordering::Relaxed;

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, Context, Register};

use self::hints::Hints;
use self::labels::Labels;
use self::lanes::Buffer;
use self::losses::Loss;
use self::sample::{Event, Occasion};
use crate::slot::{Slot, Tag};

/// A thread skips one expiry for this many frames walked, and adds it to its next sample, so that
/// a runaway recursion cannot be slowed much.
const FRAMES_PER_SKIP: usize = 16 << 10;
/// About the size of the native walk's code, in cache lines.
const WALK_LINES: usize = 24;

#[inline(always)]
pub fn on_timer(tag: Tag, overruns: u32, context: &Context) {
    if tag.is_request() {
        return sample_on_request(tag, context);
    }
    let Some((slot, hints)) = Slot::at(tag.slot()).zip(Hints::of(tag.slot())) else { return };
    hints.fetch();
    arch::prefetch(core::ptr::from_ref(slot) as usize);
    lanes::prefetch();
    walk::prefetch();
    labels::prefetch();
    Cursor::prefetch_for(context.get(Register::PC));
    arch::prefetch_lines(take_sample as *const () as usize, WALK_LINES);
    hints.replay();

    let weight = weight::of_expiry(tag, slot, overruns);
    let has_perf_clock = slot.has_perf_clock.load(Relaxed);
    let is_perf_clocks_turn = has_perf_clock && !context.is_at_entry();
    if weight == 0 || is_perf_clocks_turn != tag.is_for_perf_clock() {
        return;
    }
    if slot.skips.load(Relaxed) > 0 {
        slot.skips.fetch_sub(1, Relaxed);
        slot.carried.fetch_add(weight, Relaxed);
        return;
    }
    let weight = weight + take_carried(slot);
    let token = if has_perf_clock && !is_perf_clocks_turn { context.entry_key() } else { 0 };
    let occasion = Occasion { event: Event::CPU, weight, token, tid: tag.tid(), slot: tag.slot() };
    if let Err(loss) = sample(occasion, slot, hints, context) {
        loss.count(Event::CPU, weight);
    }
}

#[inline(always)]
fn sample(
    occasion: Occasion,
    slot: &'static Slot,
    hints: &'static Hints,
    context: &Context,
) -> Result<(), Loss> {
    let mut lane = lanes::claim().ok_or(Loss::FullRing)?;
    let (spare, address, buffer) = (lane.spare_stack(), lane.address(), lane.buffer());
    let has_run = stack_space::run(context, spare, move |context| {
        slot.skips.store(take_sample(occasion, context, buffer, hints, address), Relaxed);
    });
    has_run.then(|| lane.keep()).ok_or(Loss::NoStack)
}

#[cold]
#[inline(never)]
fn sample_on_request(tag: Tag, context: &Context) {
    let Some((slot, hints)) = Slot::at(tag.slot()).zip(Hints::of(tag.slot())) else { return };
    // The collector counts the time of a request that brings no sample.
    let Some(mut lane) = lanes::claim() else { return };
    let (spare, address, buffer) = (lane.spare_stack(), lane.address(), lane.buffer());
    buffer.header.frames = 0;
    stack_space::run(context, spare, move |context| {
        // An errand reads the host's memory, which is safe only in here.
        let order = match tag.is_for_blocked() {
            true => Some((Event::WALL, slot.blocked_token.load(Relaxed).into())),
            false => crate::errand::accept(tag),
        };
        if let Some((event, token)) = order {
            let occasion = Occasion::on_request(tag.thread(), event, token);
            slot.skips.store(take_sample(occasion, context, buffer, hints, address), Relaxed);
        }
    });
    if lane.buffer().header.frames > 0 {
        lane.keep();
    }
}

/// Returns how many of the next expiries to skip.
#[inline(never)]
fn take_sample(
    occasion: Occasion,
    context: &Context,
    buffer: &mut Buffer,
    hints: &Hints,
    lane: usize,
) -> u32 {
    let top = Cursor::at_signal(context);
    let skid = top.skid();
    let depth = occasion.fill(buffer, hints, Labels::current(), |stack| {
        stack.hint(lane);
        walk::walk(top, Some(context), stack);
    });
    buffer.header.skid = skid;
    // One that takes longer than the field holds has lost its CPU meanwhile.
    let (spent, unit) = (arch::ticks().wrapping_sub(buffer.header.ticks), lanes::Header::WALK_UNIT);
    let walk_time = spent.saturating_add(unit / 2) / unit;
    buffer.header.walk_time = walk_time.try_into().unwrap_or(u16::MAX);
    // The next signal may be due already, and the thread would never get past such a place.
    (depth / FRAMES_PER_SKIP).max((buffer.header.walk_time == u16::MAX).into()) as u32
}

#[inline(always)]
fn take_carried(slot: &Slot) -> u64 {
    if slot.carried.load(Relaxed) == 0 { 0 } else { slot.carried.swap(0, Relaxed) }
}
