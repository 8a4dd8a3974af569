//! Copying chosen samples into a profile that holds only what they use.

use super::ProfileBuilder;
use crate::{Frame, Function, Id, Location, Profile, Sample, StackNode, Table};

/// `samples` belong to `source`, but for their stacks, which are in `nodes`. Modules all stay, since
/// they also tell where the VM was.
pub(super) fn prune(
    source: &Profile,
    nodes: &Table<StackNode>,
    mut samples: Vec<Sample>,
    keep_hidden: bool,
) -> Profile {
    let mut copier = StackCopier {
        source,
        nodes,
        keep_hidden,
        builder: ProfileBuilder::default(),
        functions: vec![None; source.functions.len()],
        locations: vec![None; source.locations.len()],
        stacks: vec![None; nodes.len()],
    };
    let (events, event_ids) = keep(&source.events, samples.iter().map(|sample| sample.event));
    let (mut threads, thread_ids) = keep(&source.threads, samples.iter().map(|s| s.thread));
    let (label_sets, label_ids) = keep(&source.label_sets, samples.iter().flat_map(|s| s.labels));
    // The first process is the recorded command, even if it has no samples itself.
    let first = source.processes.iter().next().map(|(id, _)| id);
    let used = threads.rows().iter().map(|thread| thread.process).chain(first);
    let (processes, process_ids) = keep(&source.processes, used);
    for id in (0..threads.len()).map(Id::from_index) {
        threads[id].process = process_ids[threads[id].process.index()];
    }
    for sample in &mut samples {
        sample.event = event_ids[sample.event.index()];
        sample.thread = thread_ids[sample.thread.index()];
        sample.labels = sample.labels.map(|labels| label_ids[labels.index()]);
        sample.stack = copier.stack(sample.stack);
    }
    Profile {
        start_unix_ns: source.start_unix_ns,
        duration_ns: source.duration_ns,
        run: source.run,
        modules: source.modules.clone(),
        compilations: source.compilations.clone(),
        losses: source
            .losses
            .iter()
            .filter(|loss| events.rows().iter().any(|event| event.name == loss.event))
            .cloned()
            .collect(),
        warnings: source.warnings_about(events.rows()).cloned().collect(),
        warned_events: source.warned_events.clone(),
        audit: source.audit.clone(),
        timeline: source.timeline.clone(),
        events,
        processes,
        threads,
        label_sets,
        samples,
        ..copier.builder.profile
    }
}

/// The used rows in their old order, and each one's new id at its old index.
fn keep<T: Clone>(table: &Table<T>, used: impl Iterator<Item = Id<T>>) -> (Table<T>, Vec<Id<T>>) {
    let mut is_used = vec![false; table.len()];
    used.for_each(|id| is_used[id.index()] = true);
    let mut kept = Table::default();
    let copy =
        |(id, row): (Id<T>, &T)| if is_used[id.index()] { kept.push(row.clone()) } else { id };
    let ids = table.iter().map(copy).collect();
    (kept, ids)
}

/// The vectors are indexed by the source's ids. An inner `None` means that nothing is visible.
struct StackCopier<'a> {
    source: &'a Profile,
    nodes: &'a Table<StackNode>,
    keep_hidden: bool,
    builder: ProfileBuilder,
    functions: Vec<Option<Id<Function>>>,
    locations: Vec<Option<Option<Id<Location>>>>,
    stacks: Vec<Option<Option<Id<StackNode>>>>,
}

impl StackCopier<'_> {
    #[inline]
    fn stack(&mut self, stack: Id<StackNode>) -> Id<StackNode> {
        self.stacks[stack.index()].flatten().unwrap_or_else(|| self.new_stack(stack))
    }

    fn new_stack(&mut self, stack: Id<StackNode>) -> Id<StackNode> {
        let stacks = self.nodes;
        let mut unseen = Vec::new();
        let mut copy = None;
        for node in std::iter::successors(Some(stack), |&node| stacks[node].caller) {
            if let Some(known) = self.stacks[node.index()] {
                copy = known;
                break;
            }
            unseen.push(node);
        }
        for node in unseen.into_iter().rev() {
            if let Some(location) = self.visible_location(stacks[node].location) {
                copy = Some(self.builder.call(copy, location));
            }
            self.stacks[node.index()] = Some(copy);
        }
        // A stack of hidden frames alone keeps its innermost location, so that no sample is lost.
        copy.unwrap_or_else(|| {
            let location = self.location(stacks[stack].location, true);
            self.builder.call(None, location.expect("a location has a frame"))
        })
    }

    fn visible_location(&mut self, id: Id<Location>) -> Option<Id<Location>> {
        let copy =
            self.locations[id.index()].unwrap_or_else(|| self.location(id, self.keep_hidden));
        self.locations[id.index()] = Some(copy);
        copy
    }

    fn location(&mut self, id: Id<Location>, keep_hidden: bool) -> Option<Id<Location>> {
        let location = &self.source.locations[id];
        let visible = location.frames.iter().filter(|frame| keep_hidden || !frame.hidden);
        let frames: Vec<_> = visible
            .map(|frame| Frame { function: self.function(frame.function), ..*frame })
            .collect();
        (!frames.is_empty()).then(|| self.builder.location(Location { frames, ..*location }))
    }

    fn function(&mut self, id: Id<Function>) -> Id<Function> {
        let copy = || self.builder.function(self.source.functions[id].clone());
        *self.functions[id.index()].get_or_insert_with(copy)
    }
}
