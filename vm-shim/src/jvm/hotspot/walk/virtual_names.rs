//! The names of the virtual threads that were sampled lately. The handler copies them, since the
//! threads may be gone by the next drain. A thread whose place is taken goes by its id alone.

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicU16, AtomicU64, fence};

const ENTRIES: usize = 1024;
const LONGEST: usize = 60;
const WRITING: u64 = u64::MAX;

struct Entry {
    id: AtomicU64,
    name: [AtomicU16; LONGEST],
}

static NAMES: [Entry; ENTRIES] =
    [const { Entry { id: AtomicU64::new(0), name: [const { AtomicU16::new(0) }; LONGEST] } };
        ENTRIES];

/// `read` fills in the name, and returns its length.
pub fn note(id: u64, read: impl FnOnce(&mut [u16]) -> Option<usize>) -> Option<()> {
    let entry = NAMES.get(id as usize % ENTRIES)?;
    let old = Some(entry.id.load(Relaxed)).filter(|&old| old != id && old != WRITING)?;
    let mut name = [0; LONGEST];
    read(&mut name)?;
    entry.id.compare_exchange(old, WRITING, Acquire, Relaxed).ok()?;
    fence(Release);
    entry.name.iter().zip(name).for_each(|(slot, unit)| slot.store(unit, Relaxed));
    entry.id.store(id, Release);
    Some(())
}

/// For the collector.
pub fn get<T: FromIterator<u16>>(id: u64) -> Option<T> {
    let entry = NAMES.get(id as usize % ENTRIES).filter(|entry| entry.id.load(Acquire) == id)?;
    let name =
        entry.name.iter().map(|unit| unit.load(Relaxed)).take_while(|&unit| unit != 0).collect();
    fence(Acquire);
    (entry.id.load(Relaxed) == id).then_some(name)
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    use stacktick_sys::with_std::*;

    #[test]
    fn a_name_is_never_mixed_with_that_of_the_next_thread_in_its_place() {
        let name = |id: u64, unit| note(id, |name| Some(name[..2].fill(unit)).map(|()| 2));
        check(2, move || {
            name(1, 7);
            let (_, found) = race(move || name(1 + ENTRIES as u64, 8), || get::<Vec<u16>>(1));
            assert!(found.is_none_or(|name| name == [7, 7]));
        });
    }
}
