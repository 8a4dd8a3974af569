//! Which inlined method an instruction of compiled code came from.
//!
//! A row of debug information describes only the last instruction before its pc. Those before that
//! have lost their origin in the compiler, and the row's method may have made none of them. But
//! only some bytecodes compile to a division, a load and so on. So we look for such bytecodes
//! between the described places on either side, and then further out. If several methods have
//! one, the caller that they share is all that is certain.

mod bytecodes;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod landmarks;
mod operation;
mod suspects;

use stacktick_sys::with_std::*;

use self::bytecodes::Bytecode;
use self::landmarks::{Ahead, Behind};
use self::operation::Operation;
use self::suspects::Search;
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::scopes::Scope;

#[derive(Clone, Copy)]
pub struct Owner {
    pub scope: Scope,
    /// The instruction may belong to a method that is inlined in that one.
    pub is_doubtful: bool,
}

impl Owner {
    fn sure(scope: Scope) -> Self {
        Self { scope, is_doubtful: false }
    }

    /// `None` if the code cannot be read, or nothing around the pc is described.
    pub fn of(nmethod: Blob, pc: usize) -> Option<Self> {
        let (pc, operation) = landmarks::prepared_by(nmethod, pc)?;
        let ahead = Ahead::of(nmethod, pc);
        let next = ahead.filter(|ahead| ahead.is_only_way).map(|ahead| ahead.scope);
        let bytecode = next.and_then(Bytecode::at);
        let is_at_once = ahead.is_some_and(|ahead| ahead.is_at_once);
        // A node of the compiler's that makes no code takes the row of the instruction before it,
        // so even the last must fit the row's bytecode. An intrinsic may end in anything.
        if is_at_once && bytecode.is_some_and(|it| it.is_invoke() || it.may_make(operation)) {
            return next.map(Self::sure);
        }
        let behind = Behind::of(nmethod, pc)?;
        if let Some(allocation) = behind.allocation {
            return Some(Self::sure(allocation));
        }
        let is_part_of_next = match operation {
            Operation::Move | Operation::Other if is_at_once => true,
            Operation::Other if bytecode.is_some_and(Bytecode::is_invoke) => true,
            _ if operation.is_rare() => false,
            _ => behind.has_inner_branch && bytecode.is_some_and(Bytecode::may_branch_inside),
        };
        if is_part_of_next {
            return next.map(Self::sure);
        }
        Self::shared_by(&Search { nmethod, operation, last: behind.last, ahead }.suspects())
    }

    /// The innermost method that all are in. The first suspect gives the lines.
    fn shared_by(suspects: &[Self]) -> Option<Self> {
        let mut shared = suspects.first()?.scope.inwards();
        let mut deepest = 0;
        for suspect in suspects {
            let calls = suspect.scope.inwards();
            let same = shared.iter().zip(&calls).take_while(|(a, b)| a.method.1 == b.method.1);
            shared.truncate(same.count());
            deepest = deepest.max(calls.len() + usize::from(suspect.is_doubtful));
        }
        Some(Self { scope: *shared.last()?, is_doubtful: deepest > shared.len() })
    }
}

impl Scope {
    /// From the nmethod's own method to this one.
    fn inwards(self) -> Vec<Self> {
        let mut scopes = Vec::from_iter(self.outwards());
        scopes.reverse();
        scopes
    }
}
