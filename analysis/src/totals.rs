//! Self and total weight of each function or line, from one walk over the stacks as they are
//! stored. A merged call tree would take ten times the memory.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use stacktick_profile::query::{Tally, frame_name};
use stacktick_profile::{Frame, Id, Profile, StackNode, Table};

use crate::frames::PerFrame;

pub struct Row<'a> {
    /// Not escaped.
    pub name: Cow<'a, str>,
    /// The first frame that is spelled so.
    pub frame: &'a Frame,
    pub own: Tally,
    /// Recursion counts once.
    pub total: Tally,
    /// Whether it is on the heaviest path, with only frames above it that nearly all samples share.
    pub is_root: bool,
    depth: usize,
}

/// A root has at least this share of the samples: a few stacks are always broken.
const NEARLY_ALL: f64 = 0.95;

/// By falling self weight, then by falling total. Among equals, the nearest to the cost is first.
pub fn totals(profile: &Profile, lines: bool) -> Vec<Row<'_>> {
    let (mut rows, mut numbers) = (Vec::new(), FxHashMap::default());
    let rows_of = PerFrame::new(profile, |_, frame| {
        *numbers.entry(frame_name(profile, frame, lines)).or_insert_with_key(|name| {
            let (name, own, total) = (name.clone(), Tally::default(), Tally::default());
            rows.push(Row { name, frame, own, total, is_root: false, depth: 0 });
            rows.len() - 1
        })
    });
    let (whole, heaviest) = add_up(profile, &rows_of, &mut rows);
    let mut path =
        Vec::from_iter(std::iter::successors(heaviest, |&node| profile.stacks[node].caller));
    path.reverse();
    let frames = path.iter().flat_map(|&node| rows_of.of(profile.stacks[node].location)).copied();
    let is_shared = |&row: &usize| rows[row].total.share_of(&whole) >= NEARLY_ALL;
    let shared = Vec::from_iter(frames.take_while(is_shared));
    let roots = shared.iter().take_while(|&&row| rows[row].own.weight == 0).count();
    let mut deeper = 0;
    for (at, &row) in shared.iter().enumerate().rev() {
        // Where a function gets to one callee by several ways, the main way is news.
        let total = rows[row].total.weight;
        let is_a_way = at > 0 && total < rows[shared[at - 1]].total.weight && total < deeper;
        rows[row].is_root = at < roots && !is_a_way;
        deeper = deeper.max(total);
    }
    rows.retain(|row| row.total.weight > 0);
    let rank = |row: &Row| Reverse((row.own.weight, row.total.weight, row.depth));
    rows.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.name.cmp(&b.name)));
    rows
}

type Node = Option<Id<StackNode>>;

/// A node whose callees are being added up.
#[derive(Default)]
struct Visit {
    node: Node,
    next_callee: Node,
    /// In frames, with the node's own.
    depth: usize,
    total: Tally,
    /// The weight of its heaviest callee, and where the heaviest path through that ends.
    heaviest: (u64, Node),
}

/// Gives the sum of all samples, and the end of the heaviest path.
fn add_up(profile: &Profile, rows_of: &PerFrame<usize>, rows: &mut [Row]) -> (Tally, Node) {
    // Each node's callees, as a linked list.
    let (mut first_callees, mut siblings) =
        (vec![None; profile.stacks.len()], vec![None; profile.stacks.len()]);
    let mut root = Visit::default();
    for (id, node) in profile.stacks.iter().rev() {
        let first =
            node.caller.map_or(&mut root.next_callee, |caller| &mut first_callees[caller.index()]);
        siblings[id.index()] = first.replace(id);
    }
    // Most nodes have no samples of their own, and so need no tally.
    let (mut tallies, mut tally_of) = (Table::default(), vec![None; profile.stacks.len()]);
    for sample in &profile.samples {
        let id =
            *tally_of[sample.stack.index()].get_or_insert_with(|| tallies.push(Tally::default()));
        tallies[id] += Tally::of(sample);
    }

    let mut times_on_path = vec![0u32; rows.len()];
    let mut path = vec![root];
    loop {
        let visit = path.last_mut().expect("the root ends the walk");
        if let Some(node) = visit.next_callee {
            visit.next_callee = siblings[node.index()];
            let (mut depth, total) =
                (visit.depth, tally_of[node.index()].map(|id| tallies[id]).unwrap_or_default());
            let frames = rows_of.of(profile.stacks[node].location);
            for &row in frames {
                times_on_path[row] += 1;
                depth += 1;
                rows[row].depth = rows[row].depth.max(depth);
            }
            rows[*frames.last().expect("a location has a frame")].own += total;
            let (next_callee, node) = (first_callees[node.index()], Some(node));
            path.push(Visit { node, next_callee, depth, total, heaviest: (0, node) });
            continue;
        }
        let Visit { node, total, heaviest: (_, end), .. } = *visit;
        path.pop();
        let (Some(node), Some(caller)) = (node, path.last_mut()) else { return (total, end) };
        for &row in rows_of.of(profile.stacks[node].location) {
            times_on_path[row] -= 1;
            if times_on_path[row] == 0 {
                rows[row].total += total;
            }
        }
        caller.total += total;
        if total.weight > caller.heaviest.0 {
            caller.heaviest = (total.weight, end);
        }
    }
}
