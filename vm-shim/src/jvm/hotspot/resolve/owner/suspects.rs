//! The bytecodes that an instruction can have come from.

use std::ops::Range;

use stacktick_sys::with_std::*;

use super::Owner;
use super::bytecodes::Bytecode;
use super::landmarks::{Ahead, Passed};
use super::operation::Operation::{self, Load, Move, Multiply, Other, Store, Test};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::scopes::{self, Scope};

const WHOLE: Range<u32> = 0..u32::MAX;
/// An nmethod with more is not searched as a whole.
const MOST_ROWS: usize = 500;

/// A bytecode of an inlined call. `None` stands for those of a method that cannot be decoded.
type Place = (Scope, Option<Bytecode>);

/// What is known of one instruction.
pub struct Search {
    pub nmethod: Blob,
    pub operation: Operation,
    pub last: Option<Passed>,
    pub ahead: Option<Ahead>,
}

impl Search {
    /// Those of the smallest search that finds any, the nearest to the place ahead first.
    pub fn suspects(&self) -> Vec<Owner> {
        let operation = self.operation;
        if matches!(operation, Move | Other) {
            return self.unexplained();
        }
        let is_by_c1 = self.nmethod.is_by_c2() == Some(false);
        // C1's code counts the branches that it takes.
        let may_count = is_by_c1 && matches!(operation, Load | Store);
        let makes = |it: Bytecode| it.may_make(operation) || may_count && it.may_make(Test);
        let between = between(operation, self.last, self.ahead.map(|it| it.scope));
        let makers = between.iter().rev().filter(|place| place.1.is_none_or(makes));
        let mut found = Vec::from_iter(makers.clone().map(|&place| self.owner(place)));
        // A division multiplies only if its divisor is constant, so a call is at least as likely.
        let is_division = |place: &Place| place.1.is_some_and(Bytecode::is_division);
        if operation == Multiply && !found.is_empty() && makers.clone().all(is_division) {
            let calls = between.iter().filter(|place| is_invoke(**place));
            found.extend(calls.map(|&place| self.owner(place)).filter(|it| it.is_doubtful));
        }
        // C2 moves instructions about, and an unrolled loop has rows in only some of its turns.
        if found.is_empty() && !is_by_c1 {
            found = self.anywhere_in(self.neighbours());
            if found.is_empty() && (operation.is_rare() || matches!(operation, Load | Store)) {
                found = self.in_nmethod(&between).unwrap_or_else(|| self.anyone());
            }
        }
        if found.is_empty() { self.unexplained() } else { found }
    }

    fn neighbours(&self) -> impl Iterator<Item = Scope> {
        self.ahead.map(|it| it.scope).into_iter().chain(self.last.map(|it| it.scope))
    }

    fn unexplained(&self) -> Vec<Owner> {
        self.neighbours().map(Owner::sure).collect()
    }

    fn anyone(&self) -> Vec<Owner> {
        let outermost = self.neighbours().filter_map(|scope| scope.outwards().last());
        outermost.map(|scope| Owner { scope, is_doubtful: true }).collect()
    }

    /// A call without a row may have been inlined.
    fn owner(&self, place: Place) -> Owner {
        let has_row =
            self.ahead.is_some_and(|it| it.is_only_way && it.scope.is_same_place(place.0));
        Owner { scope: place.0, is_doubtful: is_invoke(place) && !has_row }
    }

    fn anywhere_in(&self, calls: impl Iterator<Item = Scope>) -> Vec<Owner> {
        let makes = |it: Bytecode| it.may_make(self.operation) && !it.is_invoke();
        let first_maker = |call| places(call, WHOLE).into_iter().find(|it| it.1.is_none_or(makes));
        calls.filter_map(first_maker).map(|place| self.owner(place)).collect()
    }

    /// `None` if it is too large, or the owner is a method that no row names.
    fn in_nmethod(&self, between: &[Place]) -> Option<Vec<Owner>> {
        let calls = described_calls(self.nmethod)?;
        let sites = Vec::from_iter(calls.iter().filter_map(|call| call.outwards().nth(1)));
        let is_opaque = |place: &&Place| {
            is_invoke(**place) && !sites.iter().any(|it| it.is_same_place(place.0))
        };
        let opaque = between.iter().rev().filter(is_opaque).map(|&place| self.owner(place));
        let mut found = Vec::from_iter(opaque);
        let has_intrinsic_ahead = found.first().is_some_and(|owner| !owner.is_doubtful);
        let makers = self.anywhere_in(calls.into_iter());
        (has_intrinsic_ahead || !makers.is_empty()).then_some(())?;
        found.extend(makers);
        Some(found)
    }
}

fn is_invoke(place: Place) -> bool {
    place.1.is_some_and(Bytecode::is_invoke)
}

/// In the order of the source: the rest of the calls that `last` is in, and the start of those that
/// `next` is in.
fn between(operation: Operation, last: Option<Passed>, next: Option<Scope>) -> Vec<Place> {
    let Some(last) = last else {
        return Vec::from_iter(next.map(|next| (next, Bytecode::at(next))));
    };
    let (from, to) = (last.scope.inwards(), next.map_or(Vec::new(), Scope::inwards));
    let index = |scope: &Scope| scope.index.unwrap_or(0);
    let has_same_callee = |depth: &usize| {
        let callees = from.get(depth + 1).zip(to.get(depth + 1));
        callees.is_some_and(|(a, b)| a.method.1 == b.method.1)
            && from[*depth].index == to[*depth].index
    };
    let shared = (0..).take_while(has_same_callee).count();

    // A bytecode that has had its instruction makes no other of the kind.
    let is_spent =
        last.operation == operation || Bytecode::at(last.scope).is_some_and(Bytecode::is_invoke);
    let after = |depth: usize, end: u32| {
        let passed = from[depth].index.filter(|_| is_spent || depth + 1 < from.len());
        let all = places(from[depth], index(&from[depth])..end).into_iter();
        all.filter(move |(scope, bytecode)| bytecode.is_none() || scope.index != passed)
    };
    let end_of = |depth: usize| index(&to[depth]) + u32::from(depth + 1 == to.len());
    let mut all = Vec::from_iter((shared + 1..from.len()).rev().flat_map(|it| after(it, u32::MAX)));
    match to.get(shared) {
        Some(to) if index(&from[shared]) <= index(to) => all.extend(after(shared, end_of(shared))),
        // Round a loop.
        Some(&to) => all.extend(after(shared, u32::MAX).chain(places(to, 0..end_of(shared)))),
        None => all.extend(after(shared, u32::MAX)),
    }
    all.extend((shared + 1..to.len()).flat_map(|depth| places(to[depth], 0..end_of(depth))));
    all
}

fn places(call: Scope, indexes: Range<u32>) -> Vec<Place> {
    let Some(bytecodes) = Bytecode::all(call.method, indexes) else { return vec![(call, None)] };
    bytecodes.into_iter().map(|(index, bytecode)| (call.at(Some(index)), Some(bytecode))).collect()
}

/// A scope in each inlined call that some row is in. `None` if there are too many rows.
fn described_calls(nmethod: Blob) -> Option<Vec<Scope>> {
    let rows = scopes::all(nmethod, MOST_ROWS)?;
    let mut calls: Vec<Scope> = Vec::new();
    for scope in rows {
        let is_new = |scope: &Scope| !calls.iter().any(|call| call.is_same_call(*scope));
        calls.extend(Vec::from_iter(scope.outwards().take_while(is_new)));
    }
    Some(calls)
}
