//! Who waited for whom: the looks at locks, added up by the waiter's and the holder's own function.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use stacktick_profile::Profile;
use stacktick_profile::query::{Selection, Tally};

use crate::explain::explain;
use crate::own::Ownership;

/// No text is escaped.
pub struct Pair {
    pub waiter: String,
    /// Its class, or the C library's function.
    pub lock: String,
    pub holder: String,
    /// What the holder was doing, with the weights, the heaviest first.
    pub doing: Vec<(String, u64)>,
    pub tally: Tally,
}

/// The heaviest first.
pub fn pairs(whole: &Profile, selection: &Selection, ownership: &Ownership) -> Vec<Pair> {
    let Some([waits, holders]) = selection.holdings(whole) else { return Vec::new() };
    let mut pairs = explain(&waits, ownership, |waiters| {
        explain(&holders, ownership, |holders| {
            let mut sums = FxHashMap::<_, (Tally, FxHashMap<_, u64>)>::default();
            for ((sample, waiter), holder) in waits.samples.iter().zip(waiters).zip(holders) {
                let lock = waits.walk(sample.stack).next().and_then(|top| top.frames.last());
                let lock = lock.map_or("", |frame| &waits.functions[frame.function].name);
                let (tally, doing) =
                    sums.entry([waiter.function, lock, holder.function]).or_default();
                *tally += Tally::of(sample);
                let weight = doing.entry(holder.doing).or_default();
                *weight = weight.saturating_add(sample.weight);
            }
            Vec::from_iter(sums.into_iter().map(|(names, (tally, doing))| {
                let mut doing = Vec::from_iter(
                    doing.into_iter().map(|(text, weight)| (text.to_owned(), weight)),
                );
                doing.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
                let [waiter, lock, holder] = names.map(str::to_owned);
                Pair { waiter, lock, holder, doing, tally }
            }))
        })
    });
    pairs.sort_by_cached_key(|it| {
        (Reverse(it.tally.weight), [&it.waiter, &it.holder, &it.lock].map(String::clone))
    });
    pairs
}
