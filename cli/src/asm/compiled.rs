//! The lines and inlined methods of JIT code's instructions.

use std::iter::successors;

use stacktick_profile::{Compilation, Id, InlinedScope};

use super::decode::{Flow, Instruction};
use super::{Notes, spell_scopes};

/// A compiler describes only some instructions. Those before one count as its own, but only back to
/// the last jump: beyond that, control may never get there.
pub(super) fn notes(compilation: &Compilation, instructions: &[Instruction]) -> Vec<Notes> {
    let mut described = &compilation.described[..];
    let mut scope = None;
    let notes = |instruction: &Instruction| {
        let ends_here;
        let first = described.partition_point(|&(end, _)| u64::from(end) <= instruction.address);
        (described, ends_here) = described.split_at(first);
        match ends_here.first() {
            Some(&(_, described)) => scope = described,
            None if instruction.flow == Flow::Jump => scope = None,
            None => {}
        }
        Notes { scopes: spell(compilation, scope), target: None }
    };
    let mut all = Vec::from_iter(instructions.iter().rev().map(notes));
    all.reverse();
    all
}

fn spell(compilation: &Compilation, innermost: Option<Id<InlinedScope>>) -> Vec<String> {
    let Compilation { scopes, functions, .. } = compilation;
    let chain = Vec::from_iter(successors(innermost, |&id| scopes[id].caller).map(|id| scopes[id]));
    spell_scopes(chain.iter().rev().map(|scope| (&functions[scope.function], scope.line)))
}
