//! Self and total weight of each function, or of each line if the tree is spelled with lines.

use std::cmp::Reverse;

use super::{CallTree, Label, Tally};
use crate::Id;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Totals {
    pub label: Id<Label>,
    /// The samples that were running it.
    pub own: Tally,
    /// The samples that have it anywhere on their stack. Recursion counts once.
    pub total: Tally,
}

impl CallTree {
    /// A row for each label, by falling self weight, then by falling total, then by text.
    pub fn totals(&self) -> Vec<Totals> {
        let empty = Tally::default();
        let mut rows: Vec<_> = self
            .labels
            .iter()
            .map(|(label, _)| Totals { label, own: empty, total: empty })
            .collect();
        let mut path = Vec::new();
        let mut times_on_path = vec![0u32; rows.len()];
        for (node, depth) in self.walk(self.nodes.iter().map(|(id, _)| id)) {
            for left in path.drain(depth..) {
                times_on_path[left] -= 1;
            }
            let node = &self.nodes[node];
            let label: usize = node.label.index();
            rows[label].own += node.own;
            if times_on_path[label] == 0 {
                rows[label].total += node.total;
            }
            times_on_path[label] += 1;
            path.push(label);
        }
        rows.sort_unstable_by_key(|row| {
            (Reverse((row.own.weight, row.total.weight)), &self.labels[row.label].text)
        });
        rows
    }
}
