//! Which code is at each address, and which was there a moment ago.

use std::collections::BTreeMap;
use std::ops::Range;

const MOST_REPLACED: usize = 1 << 14;

/// Where a name stands in the map's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    pub offset: u64,
    pub length: u16,
    /// Of the text, which is no longer there if the map has been written anew.
    pub checksum: u32,
}

#[derive(Clone, Copy)]
struct Code {
    end: usize,
    name: Name,
    /// It was not there before this time.
    earliest: u64,
}

#[derive(Default)]
pub struct History {
    /// By start. They do not overlap.
    present: BTreeMap<usize, Code>,
    /// Each with its start, and the time by which it was surely gone.
    replaced: Vec<(usize, Code, u64)>,
    /// Code that was gone by this time has been dropped.
    forgotten_until: u64,
}

impl History {
    pub fn starting_at(time: u64) -> Self {
        Self { forgotten_until: time, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.present.len()
    }

    /// Code that is partly overwritten is all gone. It happened at some time in `when`.
    pub fn remove(&mut self, addresses: Range<usize>, when: Range<u64>) {
        while let Some((&start, &code)) = self.present.range(..addresses.end).next_back()
            && code.end > addresses.start
        {
            self.present.remove(&start);
            if self.replaced.len() < MOST_REPLACED {
                self.replaced.push((start, code, when.end));
            } else {
                self.forgotten_until = when.end;
            }
        }
    }

    pub fn add(&mut self, addresses: Range<usize>, name: Name, earliest: u64) {
        self.present.insert(addresses.start, Code { end: addresses.end, name, earliest });
    }

    /// No sample from before `time` is left to name.
    pub fn forget_before(&mut self, time: u64) {
        self.replaced.retain(|&(.., gone)| gone >= time);
    }

    pub fn has_forgotten(&self, time: u64) -> bool {
        time < self.forgotten_until
    }

    /// All that may have been at `address` at `time`.
    pub fn candidates(&self, address: usize, time: u64) -> Vec<Name> {
        let replaced = self.replaced.iter().filter(|old| old.0 <= address && time < old.2);
        let present = self.present.range(..=address).next_back().map(|(_, code)| code);
        let all = replaced.map(|old| &old.1).chain(present);
        all.filter(|code| address < code.end && code.earliest <= time).map(|c| c.name).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_two_candidates_only_while_the_change_cannot_be_dated() {
        let [old, new] = [1, 2].map(|offset| Name { offset, length: 1, checksum: 0 });
        let mut history = History::default();
        history.add(100..200, old, 0);
        history.remove(150..250, 10..20);
        history.add(150..250, new, 10);
        let at = |address| [5, 15, 25].map(|time| history.candidates(address, time));
        assert_eq!(at(160), [vec![old], vec![old, new], vec![new]]);
        assert_eq!(at(149), [vec![old], vec![old], vec![]]);
        assert_eq!(at(200), [vec![], vec![new], vec![new]]);
        assert_eq!(at(250), [vec![], vec![], vec![]]);
    }
}
