//! The call tree: stacks merged wherever their frames are spelled alike.

use super::Tally;
use crate::{Frame, FrameKind, Id, Table};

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
        let mut sorted: Vec<_> =
            self.nodes.iter().map(|(id, node)| (ranks[node.label.index()], id)).collect();
        sorted.sort_unstable();
        self.walk(sorted.into_iter().map(|(_, id)| id)).collect()
    }

    /// Like `preorder`, with siblings in the order that they have in `nodes`.
    pub(super) fn walk(
        &self,
        nodes: impl DoubleEndedIterator<Item = Id<CallNode>>,
    ) -> impl Iterator<Item = (Id<CallNode>, usize)> {
        // For each node, its first child and its next sibling.
        let mut links: Vec<[Option<Id<CallNode>>; 2]> = vec![[None; 2]; self.nodes.len()];
        let mut first_root = None;
        for id in nodes.rev() {
            let parent = self.nodes[id].parent;
            let first = parent.map_or(&mut first_root, |parent| &mut links[parent.index()][0]);
            links[id.index()][1] = first.replace(id);
        }
        let mut pending = Vec::from_iter(first_root.map(|root| (root, 0)));
        std::iter::from_fn(move || {
            let (node, depth) = pending.pop()?;
            let [child, sibling] = links[node.index()];
            pending.extend(sibling.map(|sibling| (sibling, depth)));
            pending.extend(child.map(|child| (child, depth + 1)));
            Some((node, depth))
        })
    }
}
