use std::io::{self, BufWriter, Write};

use stacktick_profile::Profile;
use stacktick_profile::query::{CallTree, Spelling, escape_for_terminal};

use super::counts::split_again;
use crate::numbering::Numbering;

/// Writes all samples, whatever their event, as lines in byte order.
pub fn write_folded(profile: &Profile, spelling: Spelling, out: impl Write) -> io::Result<()> {
    let tree = CallTree::new(profile, spelling);
    let mut names = Numbering::default();
    let mut fields: Vec<_> = tree.labels.rows().iter().map(|label| field(&label.text)).collect();
    // If every line ended in two numbers, readers would take the file for two profiles.
    let mut leaves = tree.nodes.rows().iter().filter(|node| node.own.weight > 0);
    if leaves.all(|node| split_again(&fields[node.label.index()]).is_some()) {
        for field in fields.iter_mut().filter(|field| split_again(field).is_some()) {
            *field = field.replace(char::is_whitespace, "_");
        }
    }
    let labels: Vec<_> = fields.into_iter().map(|field| names.number(field)).collect();

    // Names that differ only in what `field` changes share their lines.
    let mut paths = Numbering::<(Option<u64>, u64)>::default();
    let mut path_of_node = Vec::new();
    let mut counts = Vec::<u64>::new();
    for node in tree.nodes.rows() {
        let parent = node.parent.map(|parent| path_of_node[parent.index()]);
        let path = paths.number((parent, labels[node.label.index()]));
        path_of_node.push(path);
        counts.resize(paths.values().len(), 0);
        counts[path as usize] = counts[path as usize].saturating_add(node.own.weight);
    }
    let name = |path: u64| names.values()[paths.values()[path as usize].1 as usize].as_bytes();

    // A node's own line and the lines below it need not be neighbours: `f 1`, `f2 1`, `f;g 1`.
    let mut entries = Vec::new();
    for ((node, &(parent, _)), count) in (0..).zip(paths.values()).zip(counts) {
        entries.extend((count > 0).then_some(Entry { parent, node, count: Some(count) }));
        entries.push(Entry { parent, node, count: None });
    }
    let text = |entry: &Entry| [name(entry.node), entry.ending().as_bytes()].concat();
    entries.sort_unstable_by_key(|entry| entry.parent);
    for siblings in entries.chunk_by_mut(|a, b| a.parent == b.parent) {
        siblings.sort_by_cached_key(text);
    }
    let below = |parent: Option<u64>| {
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
    parent: Option<u64>,
    node: u64,
    count: Option<u64>,
}

impl Entry {
    fn ending(&self) -> String {
        self.count.map_or_else(|| ";".into(), |count| format!(" {count}\n"))
    }
}

/// The format has no escapes, and Rust has names such as `[u8; 2]`.
fn field(name: &str) -> String {
    match name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') {
        "" => crate::import::UNKNOWN.into(),
        // At the start of a line, this would make a comment of it.
        name if name == "#" || name.starts_with("# ") => {
            format!("\\u{{23}}{}", spelled(&name[1..]))
        }
        name => spelled(name),
    }
}

fn spelled(name: &str) -> String {
    escape_for_terminal(name).replace(';', ":")
}
