//! Finding a child in a tree that grows.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Id, Location, StackNode, Table};

/// Most nodes of a call tree have one child, which needs no hashing. So the map has about one
/// entry for each leaf, and stays in the cache for much larger trees.
pub struct Branches<Node, Key> {
    first_children: Vec<Option<Id<Node>>>,
    others: FxHashMap<(Option<Id<Node>>, Key), Id<Node>>,
}

impl<Node, Key> Default for Branches<Node, Key> {
    fn default() -> Self {
        Self { first_children: Vec::new(), others: FxHashMap::default() }
    }
}

impl<Node, Key: Copy + Eq + Hash> Branches<Node, Key> {
    /// The child of `parent` that has the key of `new`, which is added if there is none.
    pub fn child(
        &mut self,
        nodes: &mut Table<Node>,
        parent: Option<Id<Node>>,
        new: Node,
        key_of: impl Fn(&Node) -> Key,
    ) -> Id<Node> {
        let key = key_of(&new);
        if let Some(parent) = parent {
            self.first_children.resize(nodes.len(), None);
            match &mut self.first_children[parent.index()] {
                Some(first) if key_of(&nodes[*first]) == key => return *first,
                Some(_) => {}
                vacant => return *vacant.insert(nodes.push(new)),
            }
        }
        *self.others.entry((parent, key)).or_insert_with(|| nodes.push(new))
    }
}

/// An [`Interner`](crate::Interner) of stack nodes.
pub type StackInterner = Branches<StackNode, Id<Location>>;

impl StackInterner {
    pub fn intern(&mut self, table: &mut Table<StackNode>, node: StackNode) -> Id<StackNode> {
        self.child(table, node.caller, node, |node| node.location)
    }
}
