//! The bytecodes that an instruction can have come from.

use std::ops::Range;

use stacktick_sys::with_std::*;

use super::Owner;
use super::bytecodes::Bytecode;
use super::landmarks::{Ahead, Passed};
use super::operation::Operation::{self, Load, Store};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::scopes::{self, Scope};

const WHOLE: Range<u32> = 0..u32::MAX;
/// An nmethod with more is not searched as a whole.
const MOST_ROWS: usize = 500;

/// A bytecode of an inlined call. `None` stands for those of a method that cannot be decoded.
type Place = (Scope, Option<Bytecode>);

/// Those of the smallest search that finds any, the nearest to the place ahead first.
pub fn of(
    nmethod: Blob,
    operation: Operation,
    last: Option<Passed>,
    ahead: Option<Ahead>,
) -> Vec<Owner> {
    let neighbours = || ahead.map(|it| it.scope).into_iter().chain(last.map(|it| it.scope));
    let unexplained = || neighbours().map(Owner::sure).collect();
    if matches!(operation, Operation::Move | Operation::Other) {
        return unexplained();
    }
    let makes = |place: &Place| place.1.is_none_or(|it| it.may_make(operation));
    let is_invoke = |place: &Place| place.1.is_some_and(Bytecode::is_invoke);
    let is_ahead =
        |scope: Scope| ahead.is_some_and(|it| it.is_only_way && it.scope.is_same_place(scope));
    // A call without a row may have been inlined.
    let owner = |place: Place| Owner {
        scope: place.0,
        is_doubtful: is_invoke(&place) && !is_ahead(place.0),
    };

    let between = between(operation, last, ahead.map(|it| it.scope));
    let found = Vec::from_iter(between.iter().rev().copied().filter(makes).map(owner));
    if !found.is_empty() {
        return found;
    }
    let in_whole = |calls: &mut dyn Iterator<Item = Scope>| {
        let all = calls.flat_map(|call| {
            places(call, WHOLE).into_iter().find(|it| makes(it) && !is_invoke(it))
        });
        Vec::from_iter(all.map(owner))
    };
    // The compiler moves instructions about, and an unrolled loop has rows in only some turns.
    let found = in_whole(&mut neighbours());
    if !found.is_empty() {
        return found;
    }
    if !operation.is_rare() && !matches!(operation, Load | Store) {
        return unexplained();
    }
    let Some(calls) = described_calls(nmethod) else {
        let outermost = neighbours().filter_map(|scope| scope.outwards().last());
        return outermost.map(|scope| Owner { scope, is_doubtful: true }).collect();
    };
    let mut found = in_whole(&mut calls.iter().copied());
    let is_described = |site: Scope| {
        calls.iter().any(|call| call.outwards().nth(1).is_some_and(|it| it.is_same_place(site)))
    };
    found.extend(between.into_iter().filter(|it| is_invoke(it) && !is_described(it.0)).map(owner));
    if found.is_empty() { unexplained() } else { found }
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
    bytecodes.into_iter().map(|(index, bytecode)| (call.at(index), Some(bytecode))).collect()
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
