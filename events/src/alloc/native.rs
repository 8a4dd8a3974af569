//! `malloc` and its family. Each thread counts down to its next sample.

use std::cell::Cell;
use std::ffi::c_int;

use stacktick_sampler::{Event, sample_here};
use stacktick_sys::arch;
use stacktick_sys::errno::shield;

use super::blocks;
use super::chance::{bytes_behind_sample, bytes_to_next_sample};
use crate::probe::{self as wishes, Probe, may_walk};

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

#[derive(Clone, Copy)]
struct Countdown {
    bytes: u64,
    /// What it was drawn for.
    interval: u64,
}

thread_local! {
    static COUNTDOWN: Cell<Countdown> = const { Cell::new(Countdown { bytes: 0, interval: 0 }) };
}

#[inline(always)]
fn freeing(block: usize, free: impl FnOnce()) {
    blocks::forget(block);
    free();
}

#[inline(always)]
fn note(probe: &Probe, block: usize, size: usize) -> usize {
    let interval = wishes::allocation_interval();
    COUNTDOWN.with(|countdown| match countdown.get() {
        old if old.interval == interval && old.bytes >= size as u64 => {
            countdown.set(Countdown { bytes: old.bytes - size as u64, interval });
        }
        _ => count_out(probe, block, size as u64, interval, countdown),
    });
    block
}

#[cold]
#[inline(never)]
fn count_out(probe: &Probe, block: usize, size: u64, interval: u64, countdown: &Cell<Countdown>) {
    if interval == 0 || block == 0 {
        return;
    }
    let draw = |salt| bytes_to_next_sample(interval, arch::ticks() ^ salt);
    let is_first = countdown.get().interval != interval;
    let is_sampled = !is_first || draw(block as u64) < size;
    countdown.set(Countdown { bytes: draw(!0), interval });
    let wanted = wishes::wanted();
    if is_sampled && wanted.allocations {
        shield(|| {
            if may_walk() {
                let token = if wanted.frees { blocks::follow(block) } else { 0 };
                sample_here(Event::ALLOC, bytes_behind_sample(size, interval), token, probe.walk());
            }
        });
    }
}
