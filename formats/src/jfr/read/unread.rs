//! Counts the events that have stacks and are not read, so that no part of a file goes unmentioned.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::chunk::{Chunk, Value};
use crate::error::Result;
use crate::import::Import;

const MOST_NAMES: usize = 12;

#[derive(Default)]
pub struct Unread(BTreeMap<String, u64>);

impl Unread {
    pub fn note(
        &mut self,
        chunk: &Chunk,
        name: &str,
        event: Value,
        import: &mut Import,
    ) -> Result<()> {
        if !chunk.fields(event, ["stackTrace"]).is_ok_and(|[stack]| stack.number() != 0) {
            return Ok(());
        }
        if let Some(count) = self.0.get_mut(name) {
            *count += 1;
            return Ok(());
        }
        self.0.insert(name.into(), 1);
        import.spend_row(name.len())
    }

    pub fn warning(self) -> Option<String> {
        let mut kinds = Vec::from_iter(self.0);
        kinds.sort_by_key(|&(_, count)| Reverse(count));
        let listed = kinds.iter().take(MOST_NAMES).map(|(name, count)| format!("{count} {name}"));
        let mut listed: Vec<_> = listed.collect();
        if kinds.len() > MOST_NAMES {
            listed.push(format!("and {} more kinds", kinds.len() - MOST_NAMES));
        }
        (!kinds.is_empty()).then(|| {
            format!("these JFR events were not read: {}; `jfr print` shows them", listed.join(", "))
        })
    }
}
