//! Splits the resident size into its parts, now and then.

use std::time::Duration;

use stacktick_profile::{Account, MemoryPart};
use stacktick_sampler::signals;
use stacktick_sys::mapping::page_size;
use stacktick_sys::proc::{Backing, MemoryLimit, Tasks};
use stacktick_sys::{loader, time, tls};

use super::glibc;
use super::mappings::Mappings;
use super::survey::{Survey, VmMemory};
use crate::VmProbes;

/// The time until the next look is at least so many times what the last one cost.
const THRIFT: u32 = 200;
const SHORTEST_GAP: Duration = Duration::from_millis(70);
const USUAL_GAP: Duration = Duration::from_secs(1);
/// A recording that is still short gets about so many looks.
const EARLY_LOOKS: u32 = 30;
/// Of the C library's descriptor of a thread, which ends the thread's stack.
const DESCRIPTOR_SIZE: usize = 2048;
const LARGEST_GUARD: usize = 1 << 20;

pub struct Accountant {
    probes: &'static dyn VmProbes,
    vm: Option<Box<dyn VmMemory>>,
    limit: Option<MemoryLimit>,
    started: Duration,
    due: Duration,
    last_cost: Duration,
    has_ended: bool,
}

impl Accountant {
    pub fn new(probes: &'static dyn VmProbes) -> Self {
        let (vm, limit, started, due, last_cost, has_ended) = Default::default();
        Self { probes, vm, limit, started, due, last_cost, has_ended }
    }

    pub fn start(&mut self, now: Duration) {
        self.started = now;
    }

    pub fn begin_file(&mut self, now: Duration) {
        self.due = now;
    }

    /// The account and the container's limit, if a look is due.
    pub fn look(
        &mut self,
        now: Duration,
        is_last: bool,
        mappings: &mut Mappings,
    ) -> Option<(Account, u64)> {
        if now < self.due && !is_last || self.has_ended {
            return None;
        }
        let can_read = signals::sees_faults_first();
        if self.vm.is_none() && can_read {
            self.vm = self.probes.memory();
        }
        // Until a VM is up, its heap would pass for the program's mappings.
        if self.vm.is_none()
            && self.probes.is_present()
            && !is_last
            && now < self.started + USUAL_GAP
        {
            return None;
        }
        let before = time::own_cpu();
        let account = self.survey(can_read, mappings);
        let limit = self.limit.get_or_insert_with(MemoryLimit::find).read().unwrap_or(0);
        let gap = (now.saturating_sub(self.started) / EARLY_LOOKS).clamp(SHORTEST_GAP, USUAL_GAP);
        // The first look at a VM costs more than the others.
        let cost = time::own_cpu().saturating_sub(before);
        self.due = now + gap.max(cost.min(std::mem::replace(&mut self.last_cost, cost)) * THRIFT);
        self.has_ended = is_last;
        Some((account?, limit))
    }

    /// What is most certain is claimed first, since the kernel joins areas that lie side by side.
    fn survey(&mut self, can_read: bool, mappings: &mut Mappings) -> Option<Account> {
        let mut survey = Survey::take()?;
        for (range, part) in self.vm.iter().flat_map(|vm| vm.ranges()) {
            if part == MemoryPart::JavaHeap {
                mappings.remove(&range, u64::MAX);
            }
            survey.claim(range, part);
        }
        let (guarded, others): (Vec<_>, Vec<_>) =
            descriptors().into_iter().partition(|&it| has_guard(&survey, it));
        let mut stacks =
            Vec::from_iter(guarded.into_iter().filter_map(|it| claim_stack(&mut survey, it)));
        if can_read {
            claim_data_of_files(&mut survey);
            glibc::claim(&mut survey);
        }
        stacks.extend(others.into_iter().filter_map(|it| claim_stack(&mut survey, it)));
        mappings.measure(&survey, &stacks);
        mappings.ranges(false).for_each(|range| _ = survey.claim(range, MemoryPart::Mappings));
        if let Some(vm) = self.vm.as_mut().filter(|_| can_read) {
            for piece in survey.pieces() {
                vm.recognise(&piece, &survey).map(|part| survey.claim(piece, part));
            }
        }
        mappings.ranges(true).for_each(|range| _ = survey.claim(range, MemoryPart::Mappings));
        Some(survey.account)
    }
}

/// In order. That of the main thread is apart from its stack.
fn descriptors() -> Vec<usize> {
    let tids = Tasks::open().map(|tasks| tasks.list()).unwrap_or_default();
    let others = tids.into_iter().filter(|&tid| tid != std::process::id());
    let mut descriptors = Vec::from_iter(others.filter_map(tls::descriptor_of));
    descriptors.sort_unstable();
    descriptors
}

fn start_of_area(survey: &Survey, address: usize) -> Option<usize> {
    Some(survey.areas_in(address..address + 1).next()?.range.start)
}

/// Without a guard, the stack's area may begin with something else.
fn has_guard(survey: &Survey, descriptor: usize) -> bool {
    let below = start_of_area(survey, descriptor)
        .and_then(|start| survey.areas_in(start - 1..start).next());
    below.is_some_and(|area| {
        area.backing == Backing::Anonymous && !area.is_writable && area.range.len() <= LARGEST_GUARD
    })
}

/// Gives the descriptor with the resident size of its stack.
fn claim_stack(survey: &mut Survey, descriptor: usize) -> Option<(usize, u64)> {
    let end = (descriptor + DESCRIPTOR_SIZE).next_multiple_of(page_size());
    Some((descriptor, survey.claim(start_of_area(survey, descriptor)?..end, MemoryPart::Stacks)))
}

/// A binary's zeroed data is anonymous, and follows the areas of its file.
fn claim_data_of_files(survey: &mut Survey) {
    let own = loader::find(claim_stack as *const () as usize).map(|own| own.range());
    let follows_file = survey.areas.windows(2).filter(|pair| {
        pair[0].backing == Backing::File
            && pair[0].is_writable
            && pair[1].backing == Backing::Anonymous
    });
    for object in Vec::from_iter(follows_file.filter_map(|pair| loader::find(pair[0].range.start)))
    {
        survey.claim(object.start..object.end.next_multiple_of(page_size()), MemoryPart::Files);
    }
    if let Some(own) = own {
        survey.transfer(survey.resident(&own), MemoryPart::Files, MemoryPart::Agent);
    }
}
