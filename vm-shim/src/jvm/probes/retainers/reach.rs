//! Gives each object one path: the shortest from the most telling kind of root.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use stacktick_events::memory::PathNode;
use stacktick_profile::FrameKind;
use stacktick_sys::with_std::*;

use super::classes::{Classes, Field, Hold};
use super::paths::{Paths, ROOT};
use super::walk::{Edge, Graph, SIZE_UNIT, kind};

const UNREACHED: u32 = u32::MAX;
const THREAD_LOCALS_VALUE: &str = "java.lang.ThreadLocal$ThreadLocalMap$Entry.value";

struct Search<'a> {
    graph: &'a Graph,
    classes: &'a Classes,
    /// Where each object's edges start.
    starts: Vec<u32>,
    paths: Paths<'a>,
    path_of: Vec<u32>,
    queue: VecDeque<u32>,
    /// Edges that count only if no other leads there.
    postponed: Vec<Edge>,
    /// The classes whose loaders only some field keeps, which is then what holds their statics.
    unloadable: FxHashSet<u32>,
}

pub fn paths(graph: &mut Graph, classes: &Classes) -> Vec<PathNode> {
    graph.edges.sort_by_key(|edge| edge.from);
    let mut starts = vec![0; graph.objects.len() + 1];
    graph.edges.iter().for_each(|edge| starts[edge.from as usize + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let (paths, queue, postponed, unloadable) = Default::default();
    let mut search = Search {
        graph,
        classes,
        starts,
        paths,
        path_of: vec![UNREACHED; graph.objects.len()],
        queue,
        postponed,
        unloadable,
    };
    search.run();
    let mut bytes = FxHashMap::<_, u64>::default();
    for (object, &path) in graph.objects.iter().zip(&search.path_of).filter(|it| *it.1 != UNREACHED)
    {
        *bytes.entry((path, object.class)).or_default() += u64::from(object.size) * SIZE_UNIT;
    }
    let name = |class| classes.names.get(&class).map_or("[unknown class]", String::as_str);
    search.paths.finish(bytes.into_iter().map(|((path, class), bytes)| (path, name(class), bytes)))
}

impl<'a> Search<'a> {
    fn edges_of(&self, object: u32) -> &'a [Edge] {
        &self.graph.edges
            [self.starts[object as usize] as usize..self.starts[object as usize + 1] as usize]
    }

    fn field(&self, edge: Edge) -> Option<&'a Field> {
        self.classes.fields.get(&self.graph.field_of(edge)?)
    }

    /// The VM also reports what only weak references lead to.
    fn alive(&self) -> Vec<bool> {
        let (mut is_alive, mut unread) = (vec![false; self.graph.objects.len()], vec![0]);
        while let Some(object) = unread.pop() {
            let holds =
                |edge: &&Edge| self.field(**edge).is_none_or(|field| field.hold != Hold::None);
            let held = self.edges_of(object).iter().filter(holds).map(|edge| edge.to);
            let next = held.chain([self.graph.objects[object as usize].class]);
            unread.extend(
                next.filter(|&it| it != 0 && !std::mem::replace(&mut is_alive[it as usize], true)),
            );
        }
        is_alive
    }

    fn find_unloadable(&self) -> FxHashSet<u32> {
        let is = |edge: &&Edge, name| self.field(**edge).is_some_and(|field| field.name == name);
        let parent = |&loader: &u32| {
            Some(self.edges_of(loader).iter().find(|it| is(it, "java.lang.ClassLoader.parent"))?.to)
        };
        let threads = self.edges_of(0).iter().filter(|root| root.kind() == kind::THREAD);
        let of_threads = threads
            .flat_map(|it| self.edges_of(it.to))
            .filter(|it| is(it, "java.lang.Thread.contextClassLoader"));
        let in_use = FxHashSet::from_iter(
            of_threads.flat_map(|it| std::iter::successors(Some(it.to), parent).take(64)),
        );
        let is_built_in = |loader: u32| {
            let name = self.classes.names.get(&self.graph.objects[loader as usize].class);
            name.is_some_and(|it| {
                it.starts_with("jdk.internal.loader.ClassLoaders$")
                    || it.starts_with("sun.misc.Launcher$")
            })
        };
        let loaders = self.graph.edges.iter().filter(|edge| edge.kind() == kind::LOADER);
        loaders
            .filter(|it| !in_use.contains(&it.to) && !is_built_in(it.to))
            .map(|it| it.from)
            .collect()
    }

    fn run(&mut self) {
        let unloadable = self.find_unloadable();
        self.unloadable.clone_from(&unloadable);
        let (is_alive, roots) = (self.alive(), self.edges_of(0));
        let is_static = |edge: &&Edge| {
            edge.kind() == kind::STATIC_FIELD
                && is_alive[edge.from as usize]
                && !unloadable.contains(&edge.from)
        };
        let threads = roots.iter().filter(|root| root.kind() == kind::THREAD);
        self.spread(threads.chain(self.graph.edges.iter().filter(is_static)).copied());
        for wanted in [kind::STACK_LOCAL, kind::JNI_GLOBAL] {
            self.spread(roots.iter().copied().filter(|root| root.kind() == wanted));
        }
        self.spread(roots.iter().copied());
        let loaded = self.paths.root("[loaded class]");
        let mut classes =
            Vec::from_iter(self.classes.names.keys().copied().filter(|&it| is_alive[it as usize]));
        classes.sort_unstable();
        classes.into_iter().for_each(|class| self.reach(class, loaded));
        loop {
            let postponed = std::mem::take(&mut self.postponed);
            self.spread(postponed.into_iter());
            if self.postponed.is_empty() {
                return;
            }
        }
    }

    /// Breadth first, from the ends of these edges.
    fn spread(&mut self, first: impl Iterator<Item = Edge>) {
        first.for_each(|edge| self.follow(edge));
        while let Some(object) = self.queue.pop_front() {
            let class = self.graph.objects[object as usize].class;
            if self.unloadable.contains(&class) {
                self.reach(class, self.path_of[object as usize]);
            }
            for &edge in self.edges_of(object) {
                match self.field(edge).map(|field| field.hold) {
                    Some(Hold::None) => {}
                    Some(Hold::Strong) => self.follow(edge),
                    None if edge.kind() == kind::ELEMENT
                        || edge.kind() == kind::LOADER && self.unloadable.contains(&object) =>
                    {
                        self.follow(edge)
                    }
                    // A class's loader is better explained by a field of the program's.
                    _ => self.postponed.push(edge),
                }
            }
        }
    }

    fn reach(&mut self, object: u32, path: u32) {
        if self.path_of[object as usize] == UNREACHED {
            self.path_of[object as usize] = path;
            self.queue.push_back(object);
        }
    }

    fn follow(&mut self, edge: Edge) {
        if self.path_of[edge.to as usize] != UNREACHED {
            return;
        }
        let above = self.path_of[edge.from as usize];
        if let Some(Field { name, .. }) = self.field(edge) {
            let path = match edge.kind() {
                kind::STATIC_FIELD if !self.unloadable.contains(&edge.from) => {
                    self.paths.child(ROOT, name, FrameKind::Java)
                }
                _ if name == THREAD_LOCALS_VALUE => self.paths.child(
                    above,
                    self.name_of_key(edge.from).unwrap_or(name),
                    FrameKind::Java,
                ),
                _ => self.paths.through_field(above, name),
            };
            return self.reach(edge.to, path);
        }
        let path = match edge.kind() {
            kind::STACK_LOCAL => {
                let root = self.paths.root("[local variable]");
                self.classes
                    .methods
                    .get(&edge.index())
                    .map_or(root, |it| self.paths.child(root, it, FrameKind::Java))
            }
            kind::THREAD => self.paths.root("[thread]"),
            kind::JNI_GLOBAL | kind::JNI_LOCAL => self.paths.root("[JNI reference]"),
            kind::SYSTEM_CLASS | kind::STATIC_FIELD => self.paths.root("[loaded class]"),
            _ if edge.from == 0 => self.paths.root("[JVM]"),
            _ => above,
        };
        self.reach(edge.to, path);
    }

    /// A thread local's value is known by the field that has its `ThreadLocal`.
    fn name_of_key(&self, entry: u32) -> Option<&'a str> {
        let is_key =
            |edge: &&Edge| self.field(**edge).is_some_and(|it| it.name.ends_with(".referent"));
        let path = self.path_of[self.edges_of(entry).iter().find(is_key)?.to as usize];
        (path != UNREACHED).then(|| self.paths.name(path))
    }
}
