//! Who holds the locks that threads want, and the cycles among them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use stacktick_protocol::messages::WantedLock;

use super::frames::{Address, Frame};

/// A mutex's function is among so many innermost frames.
const DEEPEST_MUTEX_CALL: usize = 6;

/// A thread, by the id that it is shown with.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadId {
    Tid(u32),
    VirtualId(u64),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Lock {
    pub class: String,
    pub address: Address,
    pub holder: Option<ThreadId>,
}

impl Lock {
    /// `outer` turns the process's own thread ids into ours.
    pub fn new(raw: &WantedLock, frames: &[Frame], outer: impl Fn(u32) -> u32) -> Option<Self> {
        let innermost = || frames.iter().take(DEEPEST_MUTEX_CALL).map(|frame| &frame.name);
        // A condition's waiter sleeps on another word, until it wants its mutex back.
        let is_mutex =
            innermost().any(|name| name.contains("pthread_mutex_") && name.contains("lock"));
        let class =
            if raw.class.is_empty() { is_mutex.then_some("pthread_mutex_t")? } else { &raw.class };
        let holder = match (raw.holder_virtual_id, raw.holder_tid) {
            (0, 0) => None,
            (0, tid) => Some(ThreadId::Tid(outer(tid))),
            (id, _) => Some(ThreadId::VirtualId(id)),
        };
        Some(Self { class: class.into(), address: Address(raw.address), holder })
    }
}

/// Each thread wants a lock that the next one holds, and the last one that of the first.
pub type Cycle = Vec<ThreadId>;

/// `wants` has each waiting thread's lock. A cycle starts with its lowest id.
pub fn cycles(wants: &BTreeMap<ThreadId, &Lock>) -> Vec<Cycle> {
    let (mut cycles, mut search_of) = (Vec::new(), HashMap::new());
    for &start in wants.keys() {
        let path = std::iter::successors(Some(start), |thread| wants.get(thread)?.holder);
        let mut path = path.map(|thread| {
            (thread, search_of.contains_key(&thread), *search_of.entry(thread).or_insert(start))
        });
        if let Some((first, ..)) = path.find(|step| step.1).filter(|step| step.2 == start) {
            let next = |thread: &ThreadId| wants[thread].holder.filter(|&holder| holder != first);
            let mut cycle = Vec::from_iter(std::iter::successors(Some(first), next));
            let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}

/// By holder, the locks that others want.
pub fn held<'a>(locks: impl Iterator<Item = &'a Lock>) -> HashMap<ThreadId, BTreeSet<Lock>> {
    let mut held = HashMap::<_, BTreeSet<_>>::new();
    for lock in locks {
        lock.holder.map(|holder| held.entry(holder).or_default().insert(lock.clone()));
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_leaves_out_the_threads_that_only_wait_for_it() {
        let edges = [(1, 5), (5, 4), (4, 3), (3, 5), (6, 7), (8, 8), (9, 1)];
        let lock = |holder| Lock {
            class: String::new(),
            address: Address(0),
            holder: Some(ThreadId::Tid(holder)),
        };
        let locks = edges.map(|(waiter, holder)| (ThreadId::Tid(waiter), lock(holder)));
        let found = cycles(&locks.iter().map(|(waiter, lock)| (*waiter, lock)).collect());
        assert!(found == [&[3, 5, 4].map(ThreadId::Tid)[..], &[ThreadId::Tid(8)]]);
    }
}
