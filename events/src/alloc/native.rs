//! `malloc` and its family. Each thread counts down to its next sample.

use std::cell::Cell;
use std::ffi::c_int;

use stacktick_sampler::{Event, sample_here};
use stacktick_sys::arch;
use stacktick_sys::errno::shield;

use super::blocks;
use super::chance::{bytes_behind_sample, bytes_to_next_sample};
use crate::probe::{self as wishes, Probe, may_walk, walk_under};

// Pointers are plain numbers here. An operator with fewer arguments ignores those that follow.
probes! {
    Allocate fn malloc(size: usize) -> usize = |real| note(&PROBE, real(), size);
    Allocate fn calloc(count: usize, size: usize) -> usize =
        |real| note(&PROBE, real(), count.wrapping_mul(size));
    Allocate fn aligned_alloc(align: usize, size: usize) -> usize = |real| note(&PROBE, real(), size);
    Allocate fn memalign(align: usize, size: usize) -> usize = |real| note(&PROBE, real(), size);
    Allocate fn valloc(size: usize) -> usize = |real| note(&PROBE, real(), size);
    Allocate fn pvalloc(size: usize) -> usize = |real| note(&PROBE, real(), size);
    Allocate fn posix_memalign(result: *mut usize, align: usize, size: usize) -> c_int = |real| {
        let status = real();
        if status == 0 {
            // SAFETY: the real function has just written there.
            note(&PROBE, unsafe { *result }, size);
        }
        status
    };
    Allocate fn realloc(old: usize, size: usize) -> usize = |real| {
        let (token, new) = (blocks::find(old), real());
        token.filter(|_| new != 0 || size == 0).into_iter().for_each(blocks::release);
        note(&PROBE, new, size)
    };
    Free fn free(block: usize) = |real| freeing(block, real);
    Free fn free_sized(block: usize, size: usize) = |real| freeing(block, real);
    Free fn free_aligned_sized(block: usize, align: usize, size: usize) = |real| freeing(block, real);

    New fn _Znwm(size: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _Znam(size: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _ZnwmRKSt9nothrow_t(size: usize, tag: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _ZnamRKSt9nothrow_t(size: usize, tag: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _ZnwmSt11align_val_t(size: usize, align: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _ZnamSt11align_val_t(size: usize, align: usize) -> usize = |real| note(&PROBE, real(), size);
    New fn _ZnwmSt11align_val_tRKSt9nothrow_t(size: usize, align: usize, tag: usize) -> usize =
        |real| note(&PROBE, real(), size);
    New fn _ZnamSt11align_val_tRKSt9nothrow_t(size: usize, align: usize, tag: usize) -> usize =
        |real| note(&PROBE, real(), size);
    Delete fn _ZdlPvRKSt9nothrow_t(block: usize, tag: usize) = |real| freeing(block, real);
    Delete fn _ZdaPvRKSt9nothrow_t(block: usize, tag: usize) = |real| freeing(block, real);
    Delete fn _ZdlPvSt11align_val_tRKSt9nothrow_t(block: usize, align: usize, tag: usize) =
        |real| freeing(block, real);
    Delete fn _ZdaPvSt11align_val_tRKSt9nothrow_t(block: usize, align: usize, tag: usize) =
        |real| freeing(block, real);
    Delete fn _ZdlPv(block: usize) = |real| freeing(block, real);
    Delete fn _ZdaPv(block: usize) = |real| freeing(block, real);
    Delete fn _ZdlPvm(block: usize, size: usize) = |real| freeing(block, real);
    Delete fn _ZdaPvm(block: usize, size: usize) = |real| freeing(block, real);
    Delete fn _ZdlPvSt11align_val_t(block: usize, align: usize) = |real| freeing(block, real);
    Delete fn _ZdaPvSt11align_val_t(block: usize, align: usize) = |real| freeing(block, real);
    Delete fn _ZdlPvmSt11align_val_t(block: usize, size: usize, align: usize) = |real| freeing(block, real);
    Delete fn _ZdaPvmSt11align_val_t(block: usize, size: usize, align: usize) = |real| freeing(block, real);
}

struct Countdown {
    bytes: Cell<u64>,
    /// What it was drawn for.
    interval: Cell<u64>,
    last_block: Cell<usize>,
}

thread_local! {
    static COUNTDOWN: Countdown =
        const { Countdown { bytes: Cell::new(0), interval: Cell::new(0), last_block: Cell::new(0) } };
}

#[inline(always)]
fn freeing(block: usize, free: impl FnOnce()) {
    blocks::forget(block);
    free();
}

#[inline(always)]
fn note(probe: &Probe, block: usize, size: usize) -> usize {
    count(Some(probe), block, size);
    block
}

/// For an allocator that tells of its blocks itself. One that has just come from `malloc` has counted.
pub extern "C" fn allocated(block: usize, size: usize) {
    if wishes::allocation_interval() != 0 && COUNTDOWN.with(|it| it.last_block.take()) != block {
        count(None, block, size);
    }
}

pub extern "C" fn forget(block: usize) {
    blocks::forget(block);
}

#[inline(always)]
fn count(probe: Option<&Probe>, block: usize, size: usize) {
    // The first use of a thread-local variable may allocate, and is fatal if that fails too.
    if block == 0 {
        return;
    }
    // A block that was freed behind our back shows when its address is given out again.
    if wishes::wants_frees() {
        blocks::forget(block);
    }
    let interval = wishes::allocation_interval();
    COUNTDOWN.with(|countdown| {
        countdown.last_block.set(if probe.is_some() { block } else { 0 });
        match countdown.bytes.get().checked_sub(size as u64) {
            Some(left) if countdown.interval.get() == interval => countdown.bytes.set(left),
            _ => count_out(probe, block, size as u64, interval, countdown),
        }
    });
}

#[cold]
#[inline(never)]
fn count_out(probe: Option<&Probe>, block: usize, size: u64, interval: u64, countdown: &Countdown) {
    if interval == 0 {
        return;
    }
    let draw = |salt| bytes_to_next_sample(interval, arch::ticks() ^ salt);
    let is_first = countdown.interval.replace(interval) != interval;
    let is_sampled = !is_first || draw(block as u64) < size;
    countdown.bytes.set(draw(!0));
    let is_wanted = wishes::wants_mappings() || !wishes::is_left_to_vm();
    if is_sampled && is_wanted {
        shield(|| {
            if may_walk() {
                let token = if wishes::wants_frees() { blocks::follow(block) } else { 0 };
                let weight = bytes_behind_sample(size, interval);
                match probe {
                    Some(probe) => _ = sample_here(Event::MALLOC, weight, token, probe.walk()),
                    // Its allocator's mappings are in `nativemem` already.
                    None if wishes::is_left_to_vm() => blocks::forget(block),
                    None => {
                        _ = sample_here(Event::ALLOC, weight, token, walk_under("__rust_alloc"))
                    }
                }
            }
        });
    }
}
