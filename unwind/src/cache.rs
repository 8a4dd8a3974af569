//! A lossy map from code addresses to a word, which any number of signal handlers may share.

use stacktick_sys::atomic::AtomicU64;
use stacktick_sys::atomic::Ordering::Relaxed;

const WAYS: usize = 4;
const PAGE: usize = 4096;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Holds four entries in each of its `SETS` cache lines. The key 0 is never found.
pub struct PcCache<const SETS: usize>([Set; SETS]);

#[repr(align(64))]
struct Set([Entry; WAYS]);

/// The two words are written without a lock. A reader that sees halves of two different writes
/// finds that the seal does not match, and misses.
struct Entry {
    seal: AtomicU64,
    value: AtomicU64,
}

fn seal(key: u64, value: u64) -> u64 {
    key ^ value.wrapping_mul(GOLDEN_RATIO)
}

impl<const SETS: usize> PcCache<SETS> {
    #[allow(clippy::new_without_default, reason = "it is too large for a stack")]
    pub const fn new() -> Self {
        Self([const { Set([const { Entry::empty() }; WAYS]) }; SETS])
    }

    #[inline(always)]
    fn set(&self, key: u64) -> Option<&[Entry; WAYS]> {
        self.0.get((key.wrapping_mul(GOLDEN_RATIO) >> 40) as usize % SETS).map(|set| &set.0)
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<u64> {
        self.set(key).filter(|_| key != 0)?.iter().find_map(|entry| entry.value_for(key))
    }

    /// The memory that [`Self::get`] reads for this key.
    #[inline(always)]
    pub fn address_of(&self, key: u64) -> usize {
        self.set(key).map_or(0, |set| set.as_ptr() as usize)
    }

    /// Starts to bring every page into the TLB.
    #[inline(always)]
    pub fn prefetch_pages(&self) {
        let pages = self.0.iter().step_by(PAGE / size_of::<Set>());
        pages.for_each(|set| crate::arch::prefetch(core::ptr::from_ref(set) as usize));
    }

    pub fn insert(&self, key: u64, value: u64) {
        let Some(set) = self.set(key) else { return };
        let is_free =
            |entry: &&Entry| entry.value_for(key).is_some() || entry.seal.load(Relaxed) == 0;
        let victim = || set.get((crate::arch::ticks() >> 6) as usize % WAYS);
        if let Some(entry) = set.iter().find(is_free).or_else(victim) {
            entry.value.store(value, Relaxed);
            entry.seal.store(seal(key, value), Relaxed);
        }
    }

    pub fn clear(&self) {
        for entry in self.0.iter().flat_map(|set| &set.0) {
            entry.seal.store(0, Relaxed);
            entry.value.store(0, Relaxed);
        }
    }

    /// Takes the page faults that a handler would otherwise take one at a time.
    pub fn prefault(&self) {
        for Set([entry, ..]) in self.0.iter().step_by(PAGE / size_of::<Set>()) {
            let _ = entry.seal.compare_exchange(0, 0, Relaxed, Relaxed);
        }
    }
}

impl Entry {
    const fn empty() -> Self {
        Self { seal: AtomicU64::new(0), value: AtomicU64::new(0) }
    }

    #[inline(always)]
    fn value_for(&self, key: u64) -> Option<u64> {
        let value = self.value.load(Relaxed);
        (self.seal.load(Relaxed) == seal(key, value)).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_forgets_but_never_lies() {
        let cache = PcCache::<4>::new();
        (1..=1000).for_each(|key| cache.insert(key, key * 3));
        let found: Vec<_> = (0..=1000).filter_map(|key| Some((key, cache.get(key)?))).collect();
        assert_eq!(found.len(), 16);
        assert!(found.iter().all(|&(key, value)| value == key * 3), "{found:?}");
        cache.insert(1000, 7);
        assert_eq!(cache.get(1000), Some(7));
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn racing_writes_never_give_a_key_the_value_of_another() {
        static CACHE: PcCache<1> = PcCache::new();
        check(3, || {
            let put_and_get = |own: u64, other| {
                move || {
                    CACHE.insert(own, own * 3);
                    assert!(CACHE.get(other).is_none_or(|value| value == other * 3));
                }
            };
            race(put_and_get(1, 2), put_and_get(2, 1));
        });
    }
}
