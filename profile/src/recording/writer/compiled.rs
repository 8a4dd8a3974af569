//! Writes JIT code, and the locations in it.

use super::{StreamWriter, encode_frame, id, number, wire};
use crate::{Frame, Function, Id, InlinedScope, Line, Location, Table};

/// See [`crate::Compilation`]. It must encode to less than 512 KiB.
pub struct WrittenCompilation {
    pub number: u32,
    pub code: Vec<u8>,
    pub method: Id<Function>,
    /// Their functions have the writer's ids, as `method` has.
    pub scopes: Table<InlinedScope>,
    pub described: Vec<(u32, Option<Id<InlinedScope>>)>,
}

impl StreamWriter {
    /// As [`Self::location`], at `offset` in the compilation of this number.
    pub fn compiled_location(
        &mut self,
        number: u32,
        offset: u32,
        frames: &[Frame],
    ) -> Id<Location> {
        let frames = frames.iter().flat_map(encode_frame).collect();
        let row = wire::Location { module: 0, offset: offset.into(), frames, compilation: number };
        id(self.location_number(row))
    }

    pub fn compilation(&mut self, compilation: WrittenCompilation) {
        let scope = |(id, scope): (Id<InlinedScope>, &InlinedScope)| {
            let distance = scope.caller.map_or(0, |caller| id.index() - caller.index());
            let line = if let Line::Number(line) = scope.line { line } else { 0 };
            [distance as u32, number(Some(scope.function)), line]
        };
        let mut previous = 0;
        let place =
            |&(end, scope): &(u32, _)| [end - std::mem::replace(&mut previous, end), number(scope)];
        let row = wire::Compilation {
            number: compilation.number,
            method: number(Some(compilation.method)),
            scopes: compilation.scopes.iter().flat_map(scope).collect(),
            described: compilation.described.iter().flat_map(place).collect(),
            code: compilation.code,
        };
        let size = 32 + row.code.len() + 5 * (row.scopes.len() + row.described.len());
        self.body.compilations.push(row);
        self.grew(size);
    }
}
