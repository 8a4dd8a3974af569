//! `--tree` and `--callers`: call paths as an outline.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anstyle::Style;
use stacktick_analysis::{Role, Study};
use stacktick_profile::query::{CallTree, Label, Spelling, Tally, escape_for_terminal};
use stacktick_profile::{FrameKind, Id};

use super::find::matching;
use super::table::{CELL, Table, note, share_with_error};
use crate::words::{FAINT, HEADING, count, percent, size};

const MOST_FUNCTIONS: usize = 5;
/// Of the outline's weight. Less is shown only with `--top 0`.
const LEAST_SHARE: f64 = 0.005;
/// Indentation starts over after so many levels, to leave room for the names.
const LEVELS: usize = 16;

/// A parent comes before its children.
struct Node {
    parent: Option<usize>,
    label: Id<Label>,
    total: Tally,
    /// The samples that end here, where that has a column.
    own: Option<Tally>,
}

pub fn tree(study: &Study, table: &Table, spelling: Spelling) -> String {
    let tree = CallTree::new(&study.profile, spelling);
    let least = least_weight(table, &tree.total);
    let (mut nodes, mut positions) = (Vec::new(), HashMap::new());
    for (id, node) in tree.nodes.iter().filter(|(_, node)| node.total.weight >= least) {
        let parent = node.parent.map(|parent| positions[&parent]);
        positions.insert(id, nodes.len());
        nodes.push(Node { parent, label: node.label, total: node.total, own: Some(node.own) });
    }
    let heading = format!("{:>6}{:17}{:>6}  Call tree", "Total", "", "Self");
    let is_whole = nodes.len() == tree.nodes.len();
    format!("\n{HEADING}{heading}{HEADING:#}\n")
        + &Outline::new(study, &tree, table).draw(&nodes, least, is_whole)
}

pub fn callers(study: &Study, table: &Table, pattern: &str, spelling: Spelling) -> String {
    let tree = CallTree::new(&study.profile, spelling);
    let function_of = |label: Id<Label>| {
        let Label { text, frame } = &tree.labels[label];
        frame.map_or(text, |frame| &study.profile.functions[frame.function].name).as_str()
    };
    let rows = stacktick_analysis::totals(&study.profile, false);
    let mut matches = matching(rows, |row| &row.name, pattern);
    matches.sort_by_key(|row| Reverse(row.total.weight));
    let outline = Outline::new(study, &tree, table);
    let mut text = String::new();
    for row in matches.iter().take(MOST_FUNCTIONS) {
        let [own, total] = [row.own, row.total].map(|part| share_with_error(&part, &table.total));
        let (name, all) = (escape_for_terminal(&row.name), size(&table.total, table.event));
        text += &format!(
            "\n{HEADING}{name}{HEADING:#}: self {}, total {} of {all}\n",
            own.trim(),
            total.trim()
        );
        let is_wanted =
            Vec::from_iter(tree.labels.iter().map(|(label, _)| function_of(label) == row.name));
        let nodes = inverted(&tree, &is_wanted);
        text += &match nodes.is_empty() {
            true => note("It is the outermost frame of its stacks"),
            false => {
                let heading = format!("{HEADING}{:>6}{:17}Called from{HEADING:#}\n", "Total", "");
                heading + &outline.draw(&nodes, least_weight(table, &row.total), true)
            }
        };
    }
    if matches.len() > MOST_FUNCTIONS {
        let more = count((matches.len() - MOST_FUNCTIONS) as u64);
        text += &note(&format!("... and {more} more with such a name; give a longer one"));
    }
    text
}

fn least_weight(table: &Table, whole: &Tally) -> u64 {
    if table.lists_all() { 0 } else { (whole.weight as f64 * LEAST_SHARE).ceil() as u64 }
}

/// The callers of the wanted labels, and theirs in turn. Only a recursion's outermost call counts.
fn inverted(tree: &CallTree, is_wanted: &[bool]) -> Vec<Node> {
    let (mut nodes, mut positions) = (Vec::<Node>::new(), HashMap::new());
    let mut is_within = Vec::with_capacity(tree.nodes.len());
    for call in tree.nodes.rows() {
        let is_nested = call.parent.is_some_and(|parent| is_within[parent.index()]);
        is_within.push(is_nested || is_wanted[call.label.index()]);
        if is_nested || !is_wanted[call.label.index()] {
            continue;
        }
        let mut parent = None;
        for caller in std::iter::successors(call.parent, |&caller| tree.nodes[caller].parent) {
            let label = tree.nodes[caller].label;
            let position = *positions.entry((parent, label)).or_insert_with(|| {
                nodes.push(Node { parent, label, total: Tally::default(), own: None });
                nodes.len() - 1
            });
            nodes[position].total += call.total;
            parent = Some(position);
        }
    }
    nodes
}

struct Outline<'a> {
    tree: &'a CallTree,
    table: &'a Table<'a>,
    /// By label: whether it is code, and not the program's own.
    is_library: Vec<bool>,
}

impl<'a> Outline<'a> {
    fn new(study: &Study, tree: &'a CallTree, table: &'a Table) -> Self {
        let (frames, roles) =
            (study.profile.locations.rows().iter().flat_map(|it| &it.frames), study.roles());
        let own = frames.zip(roles.all()).filter(|(_, role)| **role == Role::Own);
        let own: HashSet<_> = own.map(|(frame, _)| frame.function).collect();
        let is_library = |label: &Label| {
            label.frame.is_some_and(|frame| {
                !own.contains(&frame.function)
                    && !matches!(frame.kind, FrameKind::Marker | FrameKind::Class)
            })
        };
        Self { tree, table, is_library: tree.labels.rows().iter().map(is_library).collect() }
    }

    /// Shows the heaviest paths, as many as the table has rows. `is_whole` says that `nodes` are all.
    fn draw(&self, nodes: &[Node], least: u64, is_whole: bool) -> String {
        // The roots are the children of one more node.
        let mut children = vec![Vec::new(); nodes.len() + 1];
        for (at, node) in nodes.iter().enumerate().filter(|(_, node)| node.total.weight >= least) {
            children[node.parent.unwrap_or(nodes.len())].push(at);
        }
        let rank = |&at: &usize| {
            (Reverse(nodes[at].total.weight), &self.tree.labels[nodes[at].label].text)
        };
        children.iter_mut().for_each(|siblings| siblings.sort_by_key(rank));
        // Each child but the heaviest starts a new path. An ancestor's comes first among equals.
        let mut branches =
            Vec::from_iter(children.iter().flat_map(|siblings| siblings.iter().skip(1).copied()));
        branches.sort_by_key(|&at| (Reverse(nodes[at].total.weight), at));
        let cut: HashSet<_> = branches.iter().skip(self.table.rows - 1).copied().collect();
        let least = cut.iter().map(|&at| nodes[at].total.weight).fold(least, u64::max);
        for siblings in &mut children {
            siblings.retain(|at| !cut.contains(at) && nodes[*at].total.weight >= least);
        }

        let (mut text, mut shown) = (String::new(), 0);
        let mut pending = Vec::from_iter(children[nodes.len()].iter().rev().map(|&at| (at, 0)));
        while let Some((first, depth)) = pending.pop() {
            let chain = Vec::from_iter(std::iter::successors(Some(first), |&at| {
                self.passes_on(nodes, &children, at, least)
            }));
            shown += chain.len();
            let (last, is_folded) =
                (chain[chain.len() - 1], chain.len() > 3 && !self.table.lists_all());
            let mut rows = Vec::from_iter(chain.iter().map(|&at| (&nodes[at], None)));
            if is_folded {
                rows.splice(1..chain.len() - 1, [(&nodes[chain[1]], Some(chain.len() - 2))]);
            }
            for (level, &(node, folded)) in rows.iter().enumerate() {
                text += &self.line(node, depth + level, folded);
            }
            pending.extend(children[last].iter().rev().map(|&at| (at, depth + rows.len())));
        }
        if shown < nodes.len() || !is_whole {
            let share = percent(least as f64 / self.table.total.weight as f64);
            text += &note(&format!("Calls of up to {share} are left out; --top 0 lists all"));
        }
        text
    }

    /// The one child of a library's frame, if that is a library's too and has all its weight to speak of.
    fn passes_on(
        &self,
        nodes: &[Node],
        children: &[Vec<usize>],
        at: usize,
        least: u64,
    ) -> Option<usize> {
        let &[child] = &children[at][..] else { return None };
        let are_libraries = [at, child].iter().all(|&at| self.is_library[nodes[at].label.index()]);
        (are_libraries && nodes[at].own.is_none_or(|own| own.weight < least.max(1)))
            .then_some(child)
    }

    fn line(&self, node: &Node, depth: usize, folded: Option<usize>) -> String {
        let mut line = self.table.cell(&node.total) + "  ";
        if let Some(own) = node.own {
            let is_blank = own.weight == 0 || folded.is_some();
            let share =
                if is_blank { "-".into() } else { percent(own.share_of(&self.table.total)) };
            line += &format!("{share:>6}  ");
        }
        let (level, restart) = (depth % LEVELS, depth - depth % LEVELS);
        let indent = format!(
            "{}{}",
            if restart > 0 { format!("+{restart} ") } else { String::new() },
            "  ".repeat(level)
        );
        let taken = CELL + indent.len() + if node.own.is_some() { 8 } else { 0 };
        let name = match folded {
            Some(frames) => format!("... {} library frames", count(frames as u64)),
            None => self.table.width.fit(&self.tree.labels[node.label].text, taken),
        };
        let style = if self.is_library[node.label.index()] { FAINT } else { Style::new() };
        format!("{line}{indent}{style}{name}{style:#}\n")
    }
}
