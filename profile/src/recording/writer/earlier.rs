//! Carries samples that are held for later into a writer's next generation.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{FunctionName, Known, StreamWriter, WrittenSample, id, wire};
use crate::{Id, LabelSet, Module, StackNode, Table, ThreadRole};

/// What a writer has forgotten.
pub struct Earlier {
    known: Known,
    /// Made for the first sample, since most recordings hold none.
    rows: Option<Rows>,
}

/// The definitions by number.
struct Rows {
    strings: ByNumber<String>,
    modules: ByNumber<Module>,
    biases: Vec<u64>,
    functions: ByNumber<[u32; 4]>,
    locations: ByNumber<wire::Location>,
    nodes: Table<StackNode>,
    threads: ByNumber<wire::Thread>,
    label_sets: ByNumber<wire::LabelSet>,
    carried_nodes: FxHashMap<Id<StackNode>, Id<StackNode>>,
}

struct ByNumber<T>(Vec<T>);

impl<T: Eq + Hash> ByNumber<T> {
    fn new(numbers: FxHashMap<T, u32>) -> Self {
        let mut rows: Vec<_> = numbers.into_iter().collect();
        rows.sort_unstable_by_key(|row| row.1);
        Self(rows.into_iter().map(|row| row.0).collect())
    }

    fn get(&self, number: u32) -> &T {
        &self.0[number as usize - 1]
    }
}

impl Earlier {
    pub(super) fn new(known: Known) -> Self {
        Self { known, rows: None }
    }

    /// Defines again all that the sample refers to, and gives it the new ids.
    pub fn carry(&mut self, sample: &mut WrittenSample, writer: &mut StreamWriter) {
        let rows = self.rows.get_or_insert_with(|| Rows::new(std::mem::take(&mut self.known)));
        let thread = &rows.threads.0[sample.thread.index()];
        let role = thread.role.try_into().unwrap_or(ThreadRole::Application);
        sample.thread = writer.thread(thread.tid, &thread.name, role);
        sample.labels = sample.labels.map(|labels| writer.label_set(&rows.labels(labels)));
        sample.stack = rows.path(sample.stack, writer);
    }
}

impl Rows {
    fn new(known: Known) -> Self {
        Self {
            strings: ByNumber::new(known.strings),
            modules: ByNumber::new(known.modules),
            biases: known.biases,
            functions: ByNumber::new(known.functions),
            locations: ByNumber::new(known.locations),
            nodes: known.nodes,
            threads: ByNumber::new(known.threads),
            label_sets: ByNumber::new(known.label_sets),
            carried_nodes: FxHashMap::default(),
        }
    }

    fn text(&self, number: u32) -> &str {
        if number == 0 { "" } else { self.strings.get(number) }
    }

    fn labels(&self, labels: Id<LabelSet>) -> LabelSet {
        let (pairs, _) = self.label_sets.0[labels.index()].pairs.as_chunks();
        let text = |number| self.text(number).to_owned();
        LabelSet(pairs.iter().map(|&[key, value]| (text(key), text(value))).collect())
    }

    fn path(&mut self, innermost: Id<StackNode>, writer: &mut StreamWriter) -> Id<StackNode> {
        let outwards = std::iter::successors(Some(innermost), |&node| self.nodes[node].caller);
        let missing =
            Vec::from_iter(outwards.take_while(|it| !self.carried_nodes.contains_key(it)));
        for node in missing.into_iter().rev() {
            let StackNode { caller, location } = self.nodes[node];
            let location = id(self.location(super::number(Some(location)), writer));
            let carried = writer.node(caller.map(|it| self.carried_nodes[&it]), location);
            self.carried_nodes.insert(node, carried);
        }
        self.carried_nodes[&innermost]
    }

    fn location(&self, number: u32, writer: &mut StreamWriter) -> u32 {
        let mut row = self.locations.get(number).clone();
        if row.module != 0 {
            let bias = self.biases[row.module as usize - 1];
            row.module = super::number(Some(writer.module(self.modules.get(row.module), bias)));
        }
        for [function, ..] in row.frames.as_chunks_mut::<4>().0 {
            let [scope, name, file, signature] =
                self.functions.get(*function).map(|n| self.text(n));
            let name = FunctionName { scope, name, file, signature };
            *function = super::number(Some(writer.function(name)));
        }
        writer.location_number(row)
    }
}
