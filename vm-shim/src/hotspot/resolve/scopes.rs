//! The methods that are inlined at one pc of an nmethod.

use stacktick_unwind::arch::WORD;
use stacktick_unwind::memory::{follow, read};

use crate::hotspot::code::Blob;
use crate::hotspot::method::Method;
use crate::hotspot::stream::Stream;
use crate::hotspot::walk::frames::Position;

/// A row of the table of pcs: an offset into the code, one into the scopes, and two more ints.
const ROW_SIZE: usize = 16;
const DEEPEST_INLINING: usize = 1024;

/// Innermost first, each with its bytecode index. Where the nmethod says nothing of the pc, that
/// is its own method alone.
pub fn at(nmethod: Blob, offset: u32, position: Position) -> Option<Vec<(Method, Option<u32>)>> {
    let own = nmethod.method()?;
    let pc = (nmethod.1 + offset as usize).wrapping_sub(nmethod.code_start()?) as i32;
    // A row describes the instructions that end at its pc.
    let scopes = match position {
        _ if nmethod.is_native_wrapper() => None,
        Position::OutsideBody => None,
        Position::AtCall => decode(nmethod, pc),
        Position::Interrupted => decode(nmethod, pc.wrapping_add(1)),
    };
    // Redefinition gives an nmethod's scopes the old methods, and the nmethod a new one.
    Some(scopes.unwrap_or_else(|| vec![(own, None)]))
}

fn decode(nmethod: Blob, pc: i32) -> Option<Vec<(Method, Option<u32>)>> {
    let layout = &nmethod.0.blob;
    let (scopes, metadata) = (layout.scopes.of(nmethod.1)?, layout.metadata.of(nmethod.1)?);
    let mut next = first_scope_from(nmethod, pc)?;
    let mut found = Vec::new();
    while next != 0 && found.len() < DEEPEST_INLINING {
        let mut stream = Stream::new(nmethod.0, scopes + next as usize);
        let (caller, method, index) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
        let method = follow(metadata + method.checked_sub(1)? as usize * WORD)?;
        // Indexes are stored plus one, so that 0 can be the method's entry.
        found.push((Method(nmethod.0, method), index.checked_sub(1)));
        next = caller;
    }
    (next == 0 && !found.is_empty()).then_some(found)
}

fn first_scope_from(nmethod: Blob, pc: i32) -> Option<u32> {
    let [start, end] = nmethod.0.blob.pcs.map(|place| place.of(nmethod.1));
    let (start, count) = (start?, end?.checked_sub(start?)? / ROW_SIZE);
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = (low + high) / 2;
        if read::<i32>(start + middle * ROW_SIZE)? < pc { low = middle + 1 } else { high = middle }
    }
    (low < count).then(|| read(start + low * ROW_SIZE + 4))?
}
