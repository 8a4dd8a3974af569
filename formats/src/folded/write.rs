use std::io::{self, BufWriter, Write};

use stacktick_profile::query::{CallNode, CallTree, Spelling, escape_for_terminal};
use stacktick_profile::{Id, Profile};

/// Writes all samples, whatever their event, as lines in byte order.
pub fn write_folded(profile: &Profile, spelling: Spelling, out: impl Write) -> io::Result<()> {
    let tree = CallTree::new(profile, spelling);
    let names: Vec<String> = tree.labels.rows().iter().map(|label| field(&label.text)).collect();
    let name = |node: Id<CallNode>| names[tree.nodes[node].label.index()].as_bytes();

    // A node's own line and the lines below it need not be neighbours: `f 1`, `f2 1`, `f;g 1`.
    let mut entries = Vec::new();
    for (id, node) in tree.nodes.iter() {
        if node.own.weight > 0 {
            entries.push(Entry { parent: node.parent, node: id, count: Some(node.own.weight) });
        }
        if node.total.weight > node.own.weight || node.own.weight == u64::MAX {
            entries.push(Entry { parent: node.parent, node: id, count: None });
        }
    }
    let text = |entry: &Entry| [name(entry.node), entry.ending().as_bytes()].concat();
    entries.sort_unstable_by_key(|entry| entry.parent);
    for siblings in entries.chunk_by_mut(|a, b| a.parent == b.parent) {
        siblings.sort_by_cached_key(text);
    }
    let below = |parent: Option<Id<CallNode>>| {
        let start = entries.partition_point(|entry| entry.parent < parent);
        entries[start..].iter().take_while(move |entry| entry.parent == parent)
    };

    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut line = Vec::new();
    let mut levels = vec![(below(None), 0)];
    while let Some((siblings, prefix_len)) = levels.last_mut() {
        let Some(entry) = siblings.next() else {
            levels.pop();
            continue;
        };
        line.truncate(*prefix_len);
        line.extend(name(entry.node));
        line.extend(entry.ending().as_bytes());
        match entry.count {
            Some(_) => out.write_all(&line)?,
            None => levels.push((below(Some(entry.node)), line.len())),
        }
    }
    out.flush()
}

/// A node's own line if it has a `count`, or else all the lines of its callees.
struct Entry {
    parent: Option<Id<CallNode>>,
    node: Id<CallNode>,
    count: Option<u64>,
}

impl Entry {
    fn ending(&self) -> String {
        self.count.map_or_else(|| ";".into(), |count| format!(" {count}\n"))
    }
}

/// The format has no escapes, and Rust has names such as `[u8; 2]`.
fn field(name: &str) -> String {
    match name.trim() {
        "" => crate::import::UNKNOWN.into(),
        name => escape_for_terminal(name).replace(';', ":"),
    }
}
