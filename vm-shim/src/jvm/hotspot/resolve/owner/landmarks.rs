//! The described places around an instruction: the rows, and the branches to slow paths.
//!
//! A check has no row of its own, but the call that its slow path makes always has one.

use stacktick_sys::with_std::*;
use stacktick_unwind::code::Control;

use super::bytecodes::Bytecode;
use super::operation::Operation;
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::scopes::{self, Scope};

const MOST_STEPS: usize = 4000;
const MOST_MOVES: usize = 24;
/// In bytes of code, with the zeroing of an array.
const LONGEST_ALLOCATION: usize = 400;

/// The instruction that the one at `pc` prepares for within its row, or else itself.
pub fn prepared_by(nmethod: Blob, mut pc: usize) -> Option<(usize, Operation)> {
    let end = scopes::after(nmethod, pc).map_or(0, |row| row.0);
    for _ in 0..MOST_MOVES {
        let (control, next) = Control::at(pc)?;
        let prepares = match Operation::at(pc)? {
            Operation::Move => next < end,
            Operation::Test if control == Control::Next => {
                matches!(Control::at(next), Some((Control::Branch(_), _)))
            }
            _ => false,
        };
        if !prepares {
            break;
        }
        pc = next;
    }
    Some((pc, Operation::at(pc)?))
}

/// Code that does nothing but call the VM for a bytecode whose check has failed.
struct SlowPath {
    scope: Scope,
    bytecode: Bytecode,
    after_call: usize,
}

impl SlowPath {
    fn at(nmethod: Blob, start: usize) -> Option<Self> {
        let (call, Control::Call(_), after_call) = past_moves(start)? else { return None };
        (nmethod.code_start()?..nmethod.stubs_start()?).contains(&call).then_some(())?;
        let (_, scope) = scopes::after(nmethod, call).filter(|row| row.0 == after_call)?;
        // A branch to a call of Java code is a caller's `if`, and no check.
        let bytecode = Bytecode::at(scope).filter(|it| !it.is_invoke())?;
        bytecode.may_make(Operation::Test).then_some(Self { scope, bytecode, after_call })
    }

    /// Where the fast path ends.
    fn join(&self) -> Option<usize> {
        let (_, Control::Jump(join), _) = past_moves(self.after_call)? else { return None };
        Some(join)
    }
}

/// The first instruction from `pc` that is no move, what it does, and the address of the next.
fn past_moves(mut pc: usize) -> Option<(usize, Control, usize)> {
    for _ in 0..MOST_MOVES {
        let (control, next) = Control::at(pc)?;
        // The compiler may leave a loop's counter to be worked out on the slow path.
        if !matches!(Operation::at(pc)?, Operation::Move | Operation::Add) {
            return Some((pc, control, next));
        }
        pc = next;
    }
    None
}

/// What every way on from an instruction has in common at its first described place. So it is
/// never a method that a branch skips.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub scope: Scope,
    /// Otherwise the scope's bytecode is that of just one way.
    pub is_only_way: bool,
    /// The place is the end of the instruction.
    pub is_at_once: bool,
}

impl Ahead {
    /// `None` if some way leaves the method without a described place.
    pub fn of(nmethod: Blob, pc: usize) -> Option<Self> {
        let ends = described_ahead(nmethod, pc)?;
        let &(first_pc, first) = ends.first()?;
        let is_on_every_way = |scope: &Scope| {
            ends.iter().all(|end| end.1.outwards().any(|other| other.is_same_call(*scope)))
        };
        let is_only_way = ends.iter().all(|end| end.0 == first_pc);
        Some(Self {
            scope: if is_only_way { first } else { first.outwards().find(is_on_every_way)? },
            is_only_way,
            is_at_once: is_only_way && Control::at(pc)?.1 == first_pc,
        })
    }
}

/// The first described place on each way from `pc`.
fn described_ahead(nmethod: Blob, pc: usize) -> Option<Vec<(usize, Scope)>> {
    let body = nmethod.code_start()?..nmethod.stubs_start()?;
    let (mut starts, mut ends, mut steps) = (vec![pc], Vec::new(), 0..MOST_STEPS);
    let mut followed = 0;
    while let Some(&start) = starts.get(followed) {
        followed += 1;
        if !body.contains(&start) {
            return None;
        }
        let row = scopes::after(nmethod, start);
        let mut pc = start;
        loop {
            steps.next()?;
            let (control, next) = Control::at(pc)?;
            if let Control::Branch(target) = control
                && let Some(slow) = SlowPath::at(nmethod, target)
            {
                ends.push((next, slow.scope));
                break;
            }
            if row.is_some_and(|row| next >= row.0) {
                ends.extend(row);
                break;
            }
            match control {
                Control::Jump(target) | Control::Branch(target) => {
                    // The stubs of the GC's barriers lie past the last row, and jump back.
                    let own = row.or_else(|| scopes::before(nmethod, target));
                    if own.is_some_and(|row| row.0 == target && may_end_in_label(row.1)) {
                        ends.extend(own);
                    } else if !starts.contains(&target) {
                        starts.push(target);
                    }
                }
                Control::IndirectJump | Control::Return | Control::Trap => return None,
                _ => {}
            }
            if !control.may_fall_through() {
                break;
            }
            pc = next;
        }
    }
    Some(ends)
}

/// A jump to the end of such a row stays within its bytecode, where any other would skip it.
fn may_end_in_label(scope: Scope) -> bool {
    !scope.is_at_safepoint() && Bytecode::at(scope).is_some_and(Bytecode::may_branch_inside)
}

/// A described place that code has passed.
#[derive(Clone, Copy)]
pub struct Passed {
    pub scope: Scope,
    /// Of the instruction that ends there.
    pub operation: Operation,
}

/// What the code before an instruction says of it.
#[derive(Default)]
pub struct Behind {
    /// Unless the code from there does not run on to the instruction.
    pub last: Option<Passed>,
    /// The instruction is on the fast path of this one.
    pub allocation: Option<Scope>,
    /// It follows a branch that stays within its row.
    pub has_inner_branch: bool,
}

impl Behind {
    pub fn of(nmethod: Blob, pc: usize) -> Option<Self> {
        // Only a row says where an instruction starts.
        let start = scopes::before(nmethod, pc.saturating_sub(LONGEST_ALLOCATION));
        let mut at = start.map_or(nmethod.code_start(), |row| Some(row.0))?;
        let row = scopes::before(nmethod, pc);
        let next_row = scopes::after(nmethod, pc);
        let (row_start, row_end) = (row.map_or(at, |it| it.0), next_row.map_or(pc, |it| it.0));
        let entry = || Some(next_row?.1.outwards().last()?.at(None));
        let last = row.map(|it| it.1).or_else(entry);
        let last = last.map(|scope| Passed { scope, operation: Operation::Other });
        let (mut behind, mut previous, mut fast_path) =
            (Self { last, ..Self::default() }, at, 0..0);
        for _ in 0..MOST_STEPS {
            if at >= pc {
                return Some(behind);
            }
            let (control, next) = Control::at(at)?;
            if let Some(last) = behind.last.as_mut().filter(|_| next == row_start) {
                last.operation = Operation::at(at)?;
            }
            match control {
                Control::Branch(target)
                    if at >= row_start && (row_start..=row_end).contains(&target) =>
                {
                    behind.has_inner_branch = true;
                }
                // An allocation compares with the end of the thread's buffer.
                Control::Branch(target)
                    if next >= row_start || Operation::at(previous)? == Operation::Other =>
                {
                    if let Some(slow) = SlowPath::at(nmethod, target) {
                        if next >= row_start {
                            behind.last =
                                Some(Passed { scope: slow.scope, operation: Operation::Test });
                        }
                        let path = next..slow.join().unwrap_or(0);
                        if slow.bytecode.is_allocation()
                            && path.contains(&pc)
                            && path.len() <= LONGEST_ALLOCATION
                        {
                            (behind.allocation, fast_path) = (Some(slow.scope), path);
                        }
                    }
                }
                Control::Jump(target) if (fast_path.start..=fast_path.end).contains(&target) => {}
                _ if control.may_fall_through() => {}
                _ => {
                    behind.allocation = None;
                    behind.last = behind.last.filter(|_| next < row_start);
                }
            }
            (previous, at) = (at, next);
        }
        None
    }
}
