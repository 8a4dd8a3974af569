//! The call tree: stacks merged wherever their frames are spelled alike.

use rustc_hash::FxHashMap;

use super::{Spelling, Tally, frame_name, process_name, thread_name};
use crate::{Frame, FrameKind, Function, Id, Line, Location, Profile, StackNode, Table, Thread};

/// All the samples of a profile, whatever their event: select one event first.
#[derive(Clone, Debug, Default)]
pub struct CallTree {
    /// One for each distinct spelling.
    pub labels: Table<Label>,
    /// A node's parent always comes before it.
    pub nodes: Table<CallNode>,
    /// The sum of the nodes that have no parent.
    pub total: Tally,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// Not escaped.
    pub text: String,
    /// The first frame that was spelled so. `None` for a thread or a process.
    pub frame: Option<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallNode {
    pub parent: Option<Id<CallNode>>,
    pub label: Id<Label>,
    /// With `inlined`, the way of running that has the most weight here.
    pub kind: FrameKind,
    pub inlined: bool,
    /// The samples that end at this node.
    pub own: Tally,
    pub total: Tally,
}

impl CallTree {
    pub fn new(profile: &Profile, spelling: Spelling) -> Self {
        let mut builder = TreeBuilder::new(profile, spelling);
        let mut roots = vec![None; profile.threads.len()];
        for sample in &profile.samples {
            let root =
                *roots[sample.thread.index()].get_or_insert_with(|| builder.root(sample.thread));
            let visit = builder.visit(root, sample.stack);
            let visit = &mut builder.visits[visit];
            visit.weight = visit.weight.saturating_add(sample.weight);
            builder.tree.nodes[visit.node].own += Tally::of(profile, sample);
        }
        builder.choose_kinds();
        builder.tree.add_up();
        builder.tree
    }

    /// The labels from the outermost frame down to `node`.
    pub fn path(&self, node: Id<CallNode>) -> Vec<&str> {
        let nodes = std::iter::successors(Some(node), |&node| self.nodes[node].parent);
        let mut path: Vec<_> = nodes.map(|node| self.text(node)).collect();
        path.reverse();
        path
    }

    pub fn text(&self, node: Id<CallNode>) -> &str {
        &self.labels[self.nodes[node].label].text
    }

    /// Every node with its depth from 0, each before its children, and siblings by their text.
    pub fn preorder(&self) -> Vec<(Id<CallNode>, usize)> {
        let mut by_text: Vec<_> = self.labels.iter().map(|(id, _)| id).collect();
        by_text.sort_unstable_by_key(|&id| &self.labels[id].text);
        let mut ranks = vec![0; by_text.len()];
        for (rank, label) in by_text.into_iter().enumerate() {
            ranks[label.index()] = rank;
        }
        let mut siblings: Vec<_> = self
            .nodes
            .iter()
            .map(|(id, node)| (node.parent, ranks[node.label.index()], id))
            .collect();
        siblings.sort_unstable();
        let children = |parent, depth| {
            let start = siblings.partition_point(|entry| entry.0 < parent);
            let count = siblings[start..].iter().take_while(|entry| entry.0 == parent).count();
            siblings[start..start + count].iter().rev().map(move |entry| (entry.2, depth))
        };
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut pending: Vec<_> = children(None, 0).collect();
        while let Some((node, depth)) = pending.pop() {
            order.push((node, depth));
            pending.extend(children(Some(node), depth + 1));
        }
        order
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
    visit_ids: FxHashMap<(Parent, Id<StackNode>), Id<Visit>>,
    children: FxHashMap<(Parent, Id<Label>), Id<CallNode>>,
    labels_by_text: FxHashMap<String, Id<Label>>,
    labels_by_frame: FxHashMap<(Id<Function>, Line, FrameKind), Id<Label>>,
}

impl<'a> TreeBuilder<'a> {
    fn new(profile: &'a Profile, spelling: Spelling) -> Self {
        Self {
            profile,
            spelling,
            tree: CallTree::default(),
            visits: Table::default(),
            visit_ids: FxHashMap::default(),
            children: FxHashMap::default(),
            labels_by_text: FxHashMap::default(),
            labels_by_frame: FxHashMap::default(),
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
            caller = self.visit_ids.get(&(root, stack)).copied();
            if caller.is_some() {
                break;
            }
            unseen.push(stack);
        }
        for stack in unseen.into_iter().rev() {
            let location = profile.stacks[stack].location;
            let mut node = caller.map_or(root, |caller| Some(self.visits[caller].node));
            for frame in &profile.locations[location].frames {
                let label = self.frame_label(frame);
                node = Some(self.child(node, label));
            }
            let node = node.expect("a location has a frame");
            let visit = self.visits.push(Visit { caller, location, node, weight: 0 });
            self.visit_ids.insert((root, stack), visit);
            caller = Some(visit);
        }
        caller.expect("a stack has a node")
    }

    fn child(&mut self, parent: Parent, label: Id<Label>) -> Id<CallNode> {
        *self.children.entry((parent, label)).or_insert_with(|| {
            let (kind, empty) = (FrameKind::Marker, Tally::default());
            let node = CallNode { parent, label, kind, inlined: false, own: empty, total: empty };
            self.tree.nodes.push(node)
        })
    }

    fn frame_label(&mut self, frame: &Frame) -> Id<Label> {
        let line = if self.spelling.lines { frame.line } else { Line::Unknown };
        let key = (frame.function, line, frame.kind);
        if let Some(&label) = self.labels_by_frame.get(&key) {
            return label;
        }
        let text = frame_name(self.profile, frame, self.spelling.lines);
        let label = self.label(text.into_owned(), Some(*frame));
        self.labels_by_frame.insert(key, label);
        label
    }

    fn label(&mut self, text: String, frame: Option<Frame>) -> Id<Label> {
        let entry = self.labels_by_text.entry(text);
        *entry.or_insert_with_key(|text| self.tree.labels.push(Label { text: text.clone(), frame }))
    }

    fn choose_kinds(&mut self) {
        let mut weights = FxHashMap::<_, u64>::default();
        let mut heaviest = vec![0; self.tree.nodes.len()];
        for id in (0..self.visits.len()).rev().map(Id::from_index) {
            let Visit { caller, location, node, weight } = self.visits[id];
            if let Some(caller) = caller {
                self.visits[caller].weight = self.visits[caller].weight.saturating_add(weight);
            }
            let mut next = Some(node);
            for frame in self.profile.locations[location].frames.iter().rev() {
                let Some(id) = next else { break };
                let node = &mut self.tree.nodes[id];
                let sum = weights.entry((id, frame.kind, frame.inlined)).or_default();
                *sum = sum.saturating_add(weight);
                if *sum >= heaviest[id.index()] {
                    heaviest[id.index()] = *sum;
                    (node.kind, node.inlined) = (frame.kind, frame.inlined);
                }
                next = node.parent;
            }
        }
    }
}
