//! Growing a [`CallTree`] from a profile, visiting each stack node once for each root.

use rustc_hash::FxHashMap;

use super::{Branches, CallNode, CallTree, Label, Spelling, Tally};
use super::{frame_name, process_name, thread_name};
use crate::{Frame, FrameKind, Id, Location, Profile, Sample, StackNode, Table, Thread};

impl CallTree {
    pub fn new(profile: &Profile, spelling: Spelling) -> Self {
        Self::of_samples(profile, &profile.samples, spelling)
    }

    /// For a part of the profile's samples.
    pub fn of_samples<'a>(
        profile: &Profile,
        samples: impl IntoIterator<Item = &'a Sample>,
        spelling: Spelling,
    ) -> Self {
        let mut builder = TreeBuilder::new(profile, spelling);
        let mut roots = vec![None; profile.threads.len()];
        for sample in samples {
            let root =
                *roots[sample.thread.index()].get_or_insert_with(|| builder.root(sample.thread));
            let visit = builder.visit(root, sample.stack);
            let visit = &mut builder.visits[visit];
            visit.weight = visit.weight.saturating_add(sample.weight);
            builder.tree.nodes[visit.node].own += Tally::of(sample);
        }
        builder.choose_kinds();
        builder.tree.add_up();
        builder.tree
    }

    fn add_up(&mut self) {
        for id in (0..self.nodes.len()).rev().map(Id::from_index) {
            let node = &mut self.nodes[id];
            node.total += node.own;
            let total = node.total;
            match node.parent {
                Some(parent) => self.nodes[parent].total += total,
                None => self.total += total,
            }
        }
    }
}

/// A stack node as it is seen below one root. It spans a call node for each of its frames.
struct Visit {
    root: Parent,
    caller: Option<Id<Visit>>,
    location: Id<Location>,
    /// The node of the innermost frame.
    node: Id<CallNode>,
    weight: u64,
}

type Parent = Option<Id<CallNode>>;

struct TreeBuilder<'a> {
    profile: &'a Profile,
    spelling: Spelling,
    tree: CallTree,
    visits: Table<Visit>,
    /// By stack node. Most are seen below one root only, and never reach `later_visits`.
    first_visits: Vec<Option<Id<Visit>>>,
    later_visits: FxHashMap<(Parent, Id<StackNode>), Id<Visit>>,
    children: Branches<CallNode, Id<Label>>,
    labels_by_text: FxHashMap<String, Id<Label>>,
    /// The labels of each location's frames. Empty until the location is met.
    labels_by_location: Vec<Vec<Id<Label>>>,
}

impl<'a> TreeBuilder<'a> {
    fn new(profile: &'a Profile, spelling: Spelling) -> Self {
        Self {
            profile,
            spelling,
            tree: CallTree::default(),
            visits: Table::default(),
            first_visits: vec![None; profile.stacks.len()],
            later_visits: FxHashMap::default(),
            children: Branches::default(),
            labels_by_text: FxHashMap::default(),
            labels_by_location: vec![Vec::new(); profile.locations.len()],
        }
    }

    fn root(&mut self, thread: Id<Thread>) -> Parent {
        let thread = &self.profile.threads[thread];
        let process = &self.profile.processes[thread.process];
        let process = self.spelling.processes.then(|| process_name(process));
        let thread = self.spelling.threads.then(|| thread_name(thread));
        process.into_iter().chain(thread).fold(None, |parent, text| {
            let label = self.label(text, None);
            Some(self.child(parent, label))
        })
    }

    fn visit(&mut self, root: Parent, stack: Id<StackNode>) -> Id<Visit> {
        let profile = self.profile;
        let mut unseen = Vec::new();
        let mut caller = None;
        for stack in std::iter::successors(Some(stack), |&stack| profile.stacks[stack].caller) {
            caller = match self.first_visits[stack.index()] {
                Some(first) if self.visits[first].root != root => {
                    self.later_visits.get(&(root, stack)).copied()
                }
                first => first,
            };
            if caller.is_some() {
                break;
            }
            unseen.push(stack);
        }
        for stack in unseen.into_iter().rev() {
            let location = profile.stacks[stack].location;
            let mut node = caller.map_or(root, |caller| Some(self.visits[caller].node));
            for (index, frame) in profile.locations[location].frames.iter().enumerate() {
                let label = self.frame_label(location, index, frame);
                node = Some(self.child(node, label));
            }
            let node = node.expect("a location has a frame");
            let visit = self.visits.push(Visit { root, caller, location, node, weight: 0 });
            if *self.first_visits[stack.index()].get_or_insert(visit) != visit {
                self.later_visits.insert((root, stack), visit);
            }
            caller = Some(visit);
        }
        caller.expect("a stack has a node")
    }

    fn child(&mut self, parent: Parent, label: Id<Label>) -> Id<CallNode> {
        let (kind, empty) = (FrameKind::Marker, Tally::default());
        let node = CallNode { parent, label, kind, inlined: false, own: empty, total: empty };
        self.children.child(&mut self.tree.nodes, parent, node, |node| node.label)
    }

    /// Must be asked for a location's frames in their order.
    fn frame_label(&mut self, location: Id<Location>, index: usize, frame: &Frame) -> Id<Label> {
        if let Some(&label) = self.labels_by_location[location.index()].get(index) {
            return label;
        }
        let text = frame_name(self.profile, frame, self.spelling.lines);
        let label = self.label(text.into_owned(), Some(*frame));
        self.labels_by_location[location.index()].push(label);
        label
    }

    fn label(&mut self, text: String, frame: Option<Frame>) -> Id<Label> {
        let entry = self.labels_by_text.entry(text);
        *entry.or_insert_with_key(|text| self.tree.labels.push(Label { text: text.clone(), frame }))
    }

    fn choose_kinds(&mut self) {
        // The weight of each node's leading kind, and of the few others that it has run as.
        let mut leading = vec![0u64; self.tree.nodes.len()];
        let mut trailing = FxHashMap::<_, u64>::default();
        for id in (0..self.visits.len()).rev().map(Id::from_index) {
            let Visit { caller, location, node, weight, .. } = self.visits[id];
            if let Some(caller) = caller {
                self.visits[caller].weight = self.visits[caller].weight.saturating_add(weight);
            }
            let mut next = Some(node);
            for frame in self.profile.locations[location].frames.iter().rev() {
                let Some(id) = next else { break };
                let node = &mut self.tree.nodes[id];
                let lead = &mut leading[id.index()];
                if *lead == 0 || (node.kind, node.inlined) == (frame.kind, frame.inlined) {
                    *lead = lead.saturating_add(weight);
                    (node.kind, node.inlined) = (frame.kind, frame.inlined);
                } else {
                    let sum = trailing.entry((id, frame.kind, frame.inlined)).or_default();
                    *sum = sum.saturating_add(weight);
                    if *sum > *lead {
                        let overtaken = std::mem::replace(lead, *sum);
                        trailing.insert((id, node.kind, node.inlined), overtaken);
                        (node.kind, node.inlined) = (frame.kind, frame.inlined);
                    }
                }
                next = node.parent;
            }
        }
    }
}
