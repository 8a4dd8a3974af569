//! Numbers for the distinct values that a file refers to.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Numbering<T> {
    numbers: FxHashMap<T, u64>,
    values: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { numbers: FxHashMap::default(), values: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    /// From 0, in order of first use.
    pub fn number(&mut self, value: T) -> u64 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u64 - 1
        })
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}
