//! `mmap` and its family. Every change goes to the collector as a note, and some with their stacks.

use std::ffi::c_int;
use std::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_STACK, PROT_NONE};
use stacktick_sampler::{self as sampler, Event, Header, LabelList, Record};
use stacktick_sys::arch::{self, SMALLEST_PAGE};
use stacktick_sys::errno::shield;
use stacktick_sys::{mapping, memory};

use crate::alloc::chance::{bytes_behind_sample, of_being_missed, uniform};
use crate::probe::{self as wishes, Probe, may_walk, walk_under};

const FAILED: usize = usize::MAX;
/// A note is one word: a page's number, a kind, and a length of up to 256 GiB in pages.
const LENGTH_BITS: u32 = 26;
const KIND_BITS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unmapped,
    /// It counts with its size.
    Plain,
    /// Much of it may never be used, so only what is resident counts.
    Reserve,
    /// The page holds a new thread's descriptor, and its stack counts as a reserve does.
    Thread,
}

pub fn decode(token: u64) -> (Kind, Range<usize>) {
    let field = |shift: u32, bits: u32| (token >> shift) as usize % (1 << bits);
    let start = (token >> (KIND_BITS + LENGTH_BITS)) as usize * SMALLEST_PAGE;
    let kind =
        [Kind::Unmapped, Kind::Plain, Kind::Reserve, Kind::Thread][field(LENGTH_BITS, KIND_BITS)];
    (kind, start..start + field(0, LENGTH_BITS) * SMALLEST_PAGE)
}

fn encode(kind: Kind, start: usize, size: usize) -> u64 {
    let pages = size.checked_next_multiple_of(mapping::page_size()).unwrap_or(size) / SMALLEST_PAGE;
    let place = (start / SMALLEST_PAGE) << KIND_BITS | kind as usize;
    (place << LENGTH_BITS | pages.min((1 << LENGTH_BITS) - 1)) as u64
}

probes! {
    Map fn mmap(at: usize, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize =
        |real| mapped(Some(&PROBE), real(), size, access, flags);
    Map fn mmap64(at: usize, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize =
        |real| mapped(Some(&PROBE), real(), size, access, flags);
    Map fn munmap(start: usize, size: usize) -> c_int = |real| unmapping(start, size, real);
    Map fn mremap(old: usize, old_size: usize, size: usize, flags: c_int, at: usize) -> usize = |real| {
        let mut new = FAILED;
        unmapping(old, old_size, || { new = real(); (new == FAILED).into() });
        // If it is a file's, the next look at the areas drops it.
        mapped(Some(&PROBE), new, size, libc::PROT_READ, MAP_ANONYMOUS | MAP_NORESERVE)
    };
}

mod of_allocator {
    use super::{Probe, c_int, mapped, unmapping};

    probes! {
        AllocatorsMap fn mmap(at: usize, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize =
            |real| mapped(None, real(), size, access, flags);
        AllocatorsMap fn munmap(start: usize, size: usize) -> c_int = |real| unmapping(start, size, real);
    }
}

pub fn all_probes() -> impl Iterator<Item = &'static Probe> {
    ALL.iter().chain(of_allocator::ALL)
}

/// It is dated before the call, since the range may be mapped again at once.
#[inline(always)]
fn unmapping(start: usize, size: usize, real: impl FnOnce() -> c_int) -> c_int {
    let (ticks, status) = (arch::ticks(), real());
    if status == 0 && wishes::wants_mappings() {
        shield(|| note(encode(Kind::Unmapped, start, size), ticks));
    }
    status
}

#[inline(never)]
fn mapped(probe: Option<&Probe>, start: usize, size: usize, access: c_int, flags: c_int) -> usize {
    // A JVM maps again what it takes into use, and maps it without access to give it back.
    let is_memory = flags & MAP_ANONYMOUS != 0 && !(access == PROT_NONE && wishes::is_left_to_vm());
    let kind = match is_memory {
        _ if start == FAILED || !wishes::wants_mappings() => return start,
        false if flags & MAP_FIXED == 0 => return start,
        false => Kind::Unmapped,
        true if access == PROT_NONE || flags & (MAP_FIXED | MAP_NORESERVE | MAP_STACK) != 0 => {
            Kind::Reserve
        }
        true => Kind::Plain,
    };
    shield(|| {
        let (token, ticks) = (encode(kind, start, size), arch::ticks());
        let (size, interval) = (decode(token).1.len() as u64, wishes::allocation_interval().max(1));
        let is_drawn = kind != Kind::Unmapped && uniform(ticks) >= of_being_missed(size, interval);
        let weight = if kind == Kind::Plain { bytes_behind_sample(size, interval) } else { 1 };
        match probe.filter(|_| is_drawn && may_walk()) {
            Some(probe) => _ = sampler::sample_here(Event::MAPPING, weight, token, probe.walk()),
            None => note(token, ticks),
        }
    });
    start
}

/// One that finds the rings full is made up for by the next look at the areas.
fn note(token: u64, ticks: u64) {
    if sampler::is_own_process() {
        let header = Header { event: Event::RANGE, token, ..Header::outside_rings(0, ticks, 0) };
        sampler::submit_here(Record { header: &header, frames: &[], labels: LabelList(&[]) });
    }
}

/// The C library maps a thread's stack unseen. `id` is the address that `pthread_create` has written to.
#[inline(never)]
pub fn note_thread(id: usize) {
    if wishes::wants_mappings() {
        shield(|| {
            // The new thread may have freed that place by now.
            if let Some(descriptor) = may_walk().then(|| memory::follow(id)).flatten() {
                let token = encode(Kind::Thread, descriptor, 1);
                sampler::sample_here(Event::MAPPING, 1, token, walk_under("pthread_create"));
            }
        });
    }
}
