//! The virtual threads without a carrier, in groups with equal stacks. They are read share by share, so
//! that a collection spoils only one share.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use stacktick_events::onlooker::{Onlooker, Parked, Share, Survey, Unsurveyed};
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, StackNode};
use stacktick_protocol::messages::{ParkedGroup, WantedLock};
use stacktick_sampler::{Event, Header, LabelList, Record, Stack};
use stacktick_sys::arch;

use super::locks;
use crate::stacks::Stacks;

const SHARES: u64 = 256;
const MOST_NAMES: usize = 3;

#[derive(Default)]
pub struct Census {
    shares_done: u64,
    /// A set that grows moves its threads from share to share.
    seen: FxHashSet<u64>,
    by_key: FxHashMap<(Id<StackNode>, u32, Option<WantedLock>), usize>,
    pub groups: Vec<(Id<StackNode>, ParkedGroup)>,
}

impl Census {
    pub fn is_done(&self) -> bool {
        self.shares_done == SHARES
    }

    /// Returns false if a collection was in the way.
    pub fn step(
        &mut self,
        vm: &mut dyn Onlooker,
        is_wanted: impl Fn(u64, &str) -> bool,
        (stacks, writer): (&mut Stacks, &mut StreamWriter),
    ) -> bool {
        let start = (self.shares_done * Share { start: 0, count: SHARES }.length()) as u32;
        let share = Share { start, count: SHARES };
        let threads = match vm.parked(&Survey {
            share,
            is_for_locks: false,
            is_exhaustive: true,
            most_work: u64::MAX,
        }) {
            Ok((threads, _)) => threads,
            Err(Unsurveyed::Moved | Unsurveyed::TooMany) => return false,
        };
        let mut header = Header::outside_rings(0, arch::ticks(), 0);
        (header.event, header.flags) = (Event::WALL, Header::IS_PARKED);
        let mut locks = FxHashMap::default();
        for thread in &threads {
            let Parked { vm_thread, name, frames, state, lock, .. } = thread;
            let id = vm_thread & !Stack::VIRTUAL;
            if !is_wanted(id, name) || !self.seen.insert(id) {
                continue;
            }
            let wants = lock.as_ref().zip(stacks.vm.as_deref()).map(|(lock, names)| {
                locks.entry(lock.id).or_insert_with(|| locks::of_vm(lock, vm, names)).clone()
            });
            let frames = Vec::from_iter(thread.top().chain(frames.iter().copied()));
            let stack = stacks
                .path(&Record { header: &header, frames: &frames, labels: LabelList(&[]) }, writer);
            let index = match self.by_key.entry((stack, *state, wants.clone())) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    self.groups.push((
                        stack,
                        ParkedGroup { java_state: *state, wants, ..ParkedGroup::default() },
                    ));
                    *new.insert(self.groups.len() - 1)
                }
            };
            let group = &mut self.groups[index].1;
            group.ids.push(id);
            group.names.extend((group.names.len() < MOST_NAMES).then(|| name.clone()));
        }
        self.shares_done += 1;
        true
    }
}
