//! What handlers have copied out of the heap for the collector, by whose round the VM may have
//! moved or freed it. The records are in a ring, and a position names one for ever.

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicUsize, fence};
use stacktick_unwind::PcCache;

const SIZE: usize = 1 << 18;
/// An older record is copied again. A place refers to functions, so those can be twice as old,
/// which leaves half of the ring for the collector's delay.
const FRESH: usize = SIZE / 4;
/// In words, without the one that holds the length.
pub const LONGEST_RECORD: usize = 96;

struct Journal {
    end: AtomicUsize,
    positions: PcCache<4096>,
    words: [AtomicUsize; SIZE],
}

static JOURNAL: Journal = Journal {
    end: AtomicUsize::new(0),
    positions: PcCache::new(),
    words: [const { AtomicUsize::new(0) }; SIZE],
};

/// One of the functions at a place in the code. A place's record lists them outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The position of a record of texts: see [`Style`].
    pub function: usize,
    /// 0 if unknown.
    pub line: u32,
    pub is_hidden: bool,
}

/// The first byte of a function's record. Texts follow, each ended by a 0: the script's URL, the
/// class, and the names of the function and of those around it, innermost first.
#[derive(Clone, Copy)]
pub enum Style {
    Plain = 1,
    /// The outermost function is a constructor, whose name repeats its class.
    Constructor = 2,
}

impl Scope {
    pub fn words(self) -> [usize; 2] {
        [self.function, (self.line as usize) << 1 | usize::from(self.is_hidden)]
    }

    pub fn from_words([function, rest]: [usize; 2]) -> Self {
        Self { function, line: (rest >> 1) as u32, is_hidden: rest & 1 != 0 }
    }
}

fn slot(position: usize) -> Option<&'static AtomicUsize> {
    JOURNAL.words.get(position % SIZE)
}

pub fn find(key: u64) -> Option<usize> {
    let position = JOURNAL.positions.get(key)? as usize;
    fence(Acquire);
    (JOURNAL.end.load(Relaxed).wrapping_sub(position) < FRESH).then_some(position)
}

/// Without a key the record cannot be found again.
pub fn add(key: Option<u64>, record: &[usize]) -> usize {
    let position = JOURNAL.end.fetch_add(record.len() + 1, Acquire);
    for (at, &word) in (position..).zip([record.len()].iter().chain(record)) {
        slot(at).inspect(|slot| slot.store(word, Release));
    }
    fence(Release);
    key.inspect(|&key| JOURNAL.positions.insert(key, position as u64));
    position
}

/// For the collector. `None` once the record has been overwritten.
pub fn get<T: FromIterator<usize>>(position: usize) -> Option<T> {
    let word = |at| Some(slot(at)?.load(Acquire));
    let length = word(position)?.min(LONGEST_RECORD);
    let record = (position + 1..=position + length).map(word).collect();
    (JOURNAL.end.load(Relaxed) - position <= SIZE).then_some(record)?
}

#[cfg(test)]
mod tests {
    use stacktick_sys::with_std::*;

    use super::*;

    #[test]
    fn an_old_record_is_first_copied_again_and_then_gone_but_never_another() {
        let fill = |words: usize| (0..words / 8).for_each(|_| _ = add(None, &[9; 7]));
        let position = add(Some(7), &[1, 2, 3]);
        assert_eq!(find(7), Some(position));
        fill(FRESH);
        assert_eq!((find(7), get(position)), (None, Some(vec![1, 2, 3])));
        fill(SIZE - FRESH);
        assert_eq!(get::<Vec<_>>(position), None);
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    use stacktick_sys::with_std::*;

    #[test]
    fn a_record_that_is_found_is_whole() {
        check(3, || {
            let (_, found) = race(|| add(Some(7), &[1, 2]), || find(7).and_then(get::<Vec<_>>));
            assert!(found.is_none_or(|record| record == [1, 2]));
        });
    }
}
