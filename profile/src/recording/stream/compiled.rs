//! Reads JIT code.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Assembly, Error, Stream, wire};
use crate::{Compilation, CompilationId, Function, Id, InlinedScope, Line, Process, Table};

impl Stream {
    /// One that refers to a lost definition is left out. Its samples keep their frames.
    pub(super) fn add_compilations(
        &self,
        rows: Vec<wire::Compilation>,
        process: Id<Process>,
        into: &mut Assembly,
    ) -> Result<(), Error> {
        for row in rows {
            let architecture = &into.profile.processes[process].architecture;
            let numbers = row.scopes.len() + row.described.len();
            into.spend(2 * size_of::<Compilation>() + architecture.len() + 8 * numbers)?;
            let Some((used, scopes)) = self.scopes(&row) else { continue };
            let Some(described) = described(&row, scopes.len()) else { continue };
            let mut functions = Table::default();
            for id in used {
                let function = into.profile.functions[id].clone();
                let text = function.name.len() + function.file.len() + function.signature.len();
                into.spend(size_of::<Function>() + text)?;
                functions.push(function);
            }
            let architecture = into.profile.processes[process].architecture.clone();
            let compilation =
                Compilation { architecture, code: row.code, functions, scopes, described };
            let id = CompilationId { stream: self.id, number: row.number };
            into.profile.compilations.insert(id, Arc::new(compilation));
        }
        Ok(())
    }

    /// The profile's ids of the functions, and scopes that refer to those by their positions.
    fn scopes(&self, row: &wire::Compilation) -> Option<(Vec<Id<Function>>, Table<InlinedScope>)> {
        let mut used = vec![*self.functions.get(row.method)?];
        let mut positions = FxHashMap::from_iter([(used[0], 0)]);
        let (mut scopes, mut depths) = (Table::default(), Vec::new());
        for &[distance, function, line] in row.scopes.as_chunks().0 {
            let caller = match distance {
                0 => None,
                _ => Some(scopes.len().checked_sub(distance as usize)?),
            };
            let depth = caller.map_or(0, |caller| depths[caller]) + 1;
            depths.push(Some(depth).filter(|&depth| depth <= Compilation::DEEPEST_INLINING)?);
            let position =
                positions.entry(*self.functions.get(function)?).or_insert_with_key(|id| {
                    used.push(*id);
                    used.len() - 1
                });
            scopes.push(InlinedScope {
                caller: caller.map(Id::from_index),
                function: Id::from_index(*position),
                line: Line::from_code(line.into()),
            });
        }
        Some((used, scopes))
    }
}

fn described(
    row: &wire::Compilation,
    scopes: usize,
) -> Option<Vec<(u32, Option<Id<InlinedScope>>)>> {
    let mut end = 0u32;
    let place = |&[distance, scope]: &[u32; 2]| {
        end = end.checked_add(distance)?;
        let index = (scope as usize).checked_sub(1);
        (scope as usize <= scopes).then(|| (end, index.map(Id::from_index)))
    };
    row.described.as_chunks().0.iter().map(place).collect()
}
