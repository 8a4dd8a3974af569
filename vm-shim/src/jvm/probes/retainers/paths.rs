//! The tree of paths. It leaves out the inner nodes of collections, and goes round no circle twice.

use rustc_hash::FxHashMap;
use stacktick_events::memory::PathNode;
use stacktick_profile::FrameKind;
use stacktick_sys::with_std::*;

pub const ROOT: u32 = 0;
const DEEPEST: usize = 48;
const MOST_PATHS: usize = 1 << 20;
/// What is less than one part in so many of all the bytes gets no frame of its own.
const FINEST_SHARE: u64 = 10_000;

pub struct Paths<'a> {
    /// A parent, which comes earlier, a name and a kind.
    nodes: Vec<(u32, &'a str, FrameKind)>,
    children: FxHashMap<(u32, &'a str), u32>,
}

impl Default for Paths<'_> {
    fn default() -> Self {
        Self { nodes: vec![(ROOT, "", FrameKind::Marker)], children: FxHashMap::default() }
    }
}

fn class_of(field: &str) -> &str {
    field.rsplit_once('.').map_or("", |(class, _)| class)
}

impl<'a> Paths<'a> {
    pub fn name(&self, path: u32) -> &'a str {
        self.nodes[path as usize].1
    }

    pub fn root(&mut self, name: &'a str) -> u32 {
        self.child(ROOT, name, FrameKind::Marker)
    }

    pub fn child(&mut self, parent: u32, name: &'a str, kind: FrameKind) -> u32 {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push((parent, name, kind));
            self.nodes.len() as u32 - 1
        })
    }

    pub fn through_field(&mut self, parent: u32, field: &'a str) -> u32 {
        if field.starts_with("java.util.") && field.contains('$') {
            return parent;
        }
        if let Some(&known) = self.children.get(&(parent, field)) {
            return known;
        }
        let above = |&path: &u32| Some(self.nodes[path as usize].0).filter(|&it| it != ROOT);
        let line = Vec::from_iter(std::iter::successors(Some(parent), above));
        // As in a list or a tree of one class, or where the same two fields come in turn again.
        let mut of_one_class =
            line.iter().take_while(|&&it| class_of(self.name(it)) == class_of(field));
        let is_repeated =
            |pair: &&[u32]| [self.name(pair[0]), self.name(pair[1])] == [field, self.name(parent)];
        let earlier = of_one_class
            .find(|&&it| self.name(it) == field)
            .or_else(|| line.windows(2).find(is_repeated).map(|pair| &pair[0]));
        let is_full = line.len() >= DEEPEST || self.nodes.len() >= MOST_PATHS;
        match earlier.copied().or(is_full.then_some(parent)) {
            Some(path) if !is_full => *self.children.entry((parent, field)).or_insert(path),
            Some(path) => path,
            None => self.child(parent, field, FrameKind::Java),
        }
    }

    /// `ends` has the bytes of each class at each path.
    pub fn finish(mut self, ends: impl Iterator<Item = (u32, &'a str, u64)>) -> Vec<PathNode> {
        let ends = Vec::from_iter(
            ends.map(|(path, class, bytes)| (self.child(path, class, FrameKind::Class), bytes)),
        );
        let mut totals = vec![0; self.nodes.len()];
        ends.iter().for_each(|&(end, bytes)| totals[end as usize] += bytes);
        (1..totals.len()).rev().for_each(|at| totals[self.nodes[at].0 as usize] += totals[at]);
        let least = (totals[0] / FINEST_SHARE).max(1);
        // For each node that is shown, its position. The root has none.
        let (mut shown, mut positions) = (Vec::new(), FxHashMap::from_iter([(ROOT, None)]));
        let mut small = FxHashMap::<_, u64>::default();
        for (id, (&(parent, name, kind), &total)) in
            (0..).zip(self.nodes.iter().zip(&totals)).skip(1)
        {
            let Some(&parent) = positions.get(&parent) else { continue };
            if total < least {
                *small.entry(parent).or_default() += total;
            } else {
                positions.insert(id, Some(shown.len()));
                let bytes = if kind == FrameKind::Class { total } else { 0 };
                shown.push(PathNode { parent, name: name.into(), kind, bytes });
            }
        }
        let rest = |(parent, bytes)| PathNode {
            parent,
            name: "[small parts]".into(),
            kind: FrameKind::Class,
            bytes,
        };
        shown.extend(small.into_iter().filter(|it| it.1 > 0).map(rest));
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(fields: &[&'static str]) -> String {
        let mut paths = Paths::default();
        let end = fields.iter().fold(ROOT, |path, field| paths.through_field(path, field));
        let nodes = paths.finish([(end, "byte[]", 16)].into_iter());
        Vec::from_iter(nodes.iter().map(|node| &*node.name)).join(";")
    }

    #[test]
    fn circles_and_the_insides_of_collections_take_no_frames() {
        let map = [
            "S.A",
            "java.util.HashMap.table",
            "java.util.HashMap$Node.next",
            "java.util.HashMap$Node.value",
        ];
        assert_eq!(folded(&map), "S.A;java.util.HashMap.table;byte[]");
        assert_eq!(
            folded(&["S.A", "T.left", "T.right", "T.right", "T.left", "T.data"]),
            "S.A;T.left;T.data;byte[]"
        );
        assert_eq!(
            folded(&["S.A", "A.b", "B.a", "A.b", "B.a", "A.b", "B.a"]),
            "S.A;A.b;B.a;byte[]"
        );
        assert_eq!(
            folded(&["S.A", "M.table", "U.attributes", "M.table"]),
            "S.A;M.table;U.attributes;M.table;byte[]"
        );
    }
}
