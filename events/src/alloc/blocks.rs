//! The sampled blocks of the native heap that have not been freed. Every `free` asks, so nothing
//! here locks, and most calls read a single byte.

use std::ops::Range;

use stacktick_sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

const BUCKET_BITS: u32 = 14;
const WAYS: usize = if cfg!(loom) { 2 } else { 32 };
const ENTRIES: usize = WAYS << BUCKET_BITS;
const MOST_FOLLOWED: usize = 1 << 17;
/// Tells these tokens from a VM's. The rest is a serial number and an entry's index.
const NATIVE: u64 = 1 << 63;

struct Blocks {
    followed: AtomicUsize,
    serial: AtomicU64,
    has_overflowed: AtomicBool,
    /// For each bucket, how many of its entries are in use.
    counts: [AtomicU8; 1 << BUCKET_BITS],
    /// A thread gains an entry by setting its address, and the right to empty it by taking its token.
    addresses: [AtomicUsize; ENTRIES],
    tokens: [AtomicU64; ENTRIES],
}

// SAFETY: it holds only atomics, for which zero is valid.
static BLOCKS: Blocks = unsafe { std::mem::zeroed() };

#[inline]
fn bucket(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKET_BITS)
}

fn entries(bucket: usize) -> Range<usize> {
    bucket * WAYS..(bucket + 1) * WAYS
}

fn index_of(token: u64) -> usize {
    token as usize % ENTRIES
}

/// Gives the block's token, or 0 if there is no room.
pub fn follow(address: usize) -> u64 {
    // An earlier block at this address was freed behind our back.
    forget(address);
    let is_gained = |&index: &usize| {
        BLOCKS.addresses[index].compare_exchange(0, address, AcqRel, Relaxed).is_ok()
    };
    let has_room = BLOCKS.followed.load(Relaxed) < MOST_FOLLOWED;
    let Some(index) = entries(bucket(address)).filter(|_| has_room).find(is_gained) else {
        BLOCKS.has_overflowed.store(true, Relaxed);
        return 0;
    };
    BLOCKS.followed.fetch_add(1, Relaxed);
    BLOCKS.counts[index / WAYS].fetch_add(1, Relaxed);
    let token =
        NATIVE | (BLOCKS.serial.fetch_add(1, Relaxed).wrapping_mul(ENTRIES as u64) + index as u64);
    BLOCKS.tokens[index].store(token, Release);
    token
}

/// The block's token, if it is followed.
#[inline]
pub fn find(address: usize) -> Option<u64> {
    let bucket = bucket(address);
    (BLOCKS.counts[bucket].load(Relaxed) != 0 && address != 0).then(|| search(bucket, address))?
}

#[inline(never)]
fn search(bucket: usize, address: usize) -> Option<u64> {
    let is_here = |&index: &usize| BLOCKS.addresses[index].load(Acquire) == address;
    entries(bucket).filter(is_here).find_map(|index| {
        // Another thread may have emptied the entry, and a third gained it.
        Some(BLOCKS.tokens[index].load(Acquire)).filter(|&token| token != 0 && is_here(&index))
    })
}

/// Before the block is freed, since its address may then be given out again at once.
#[inline]
pub fn forget(address: usize) {
    find(address).into_iter().for_each(release);
}

pub fn release(token: u64) {
    let index = index_of(token);
    if BLOCKS.tokens[index].compare_exchange(token, 0, AcqRel, Relaxed).is_ok() {
        BLOCKS.counts[index / WAYS].fetch_sub(1, Relaxed);
        BLOCKS.followed.fetch_sub(1, Relaxed);
        BLOCKS.addresses[index].store(0, Release);
    }
}

pub(super) fn is_token(token: u64) -> bool {
    token & NATIVE != 0
}

pub(super) fn is_allocated(token: u64) -> bool {
    BLOCKS.tokens[index_of(token)].load(Relaxed) == token
}

pub(super) fn has_overflowed() -> bool {
    BLOCKS.has_overflowed.load(Relaxed)
}

/// Forgets the blocks of an earlier recording, or of the parent of a `fork`.
pub fn clear() {
    let used = (0..BLOCKS.counts.len()).filter(|&bucket| BLOCKS.counts[bucket].load(Relaxed) != 0);
    let tokens = used.flat_map(entries).map(|index| BLOCKS.tokens[index].load(Acquire));
    tokens.filter(|&token| token != 0).for_each(release);
    BLOCKS.has_overflowed.store(false, Relaxed);
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_block_is_never_forgotten_in_place_of_another() {
        check(3, || {
            let mut addresses = (1..).map(|index| 16 * index).filter(|&at| bucket(at) == 0);
            let [freed, other] = [(); 2].map(|()| addresses.next().unwrap());
            let old = follow(freed);
            // The collector drops a block that its thread is freeing, and another takes its entry.
            let (_, new) = race(move || forget(freed), move || (release(old), follow(other)).1);
            assert_eq!((find(freed), find(other)), (None, Some(new)));
            assert_eq!(BLOCKS.counts[0].load(Relaxed), 1);
        });
    }
}
