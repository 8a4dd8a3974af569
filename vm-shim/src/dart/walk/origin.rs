//! The frames at which the machine stack gives way to an awaiter chain.

use stacktick_sampler::Stack;
use stacktick_unwind::arch::WORD;

use super::chain::{Awaiter, Chain};
use super::function::{Closure, Function};
use super::heap::{BuiltIn, Heap};
use super::library::Async;
use super::object::{Object, key_of};
use super::suspended::Suspended;
use super::table::Table;
use crate::awaiters::{push_chain, push_empty_chain};
use crate::dart::learned::LEARNED;
use crate::dart::learned::Mismatch;

/// From the frame pointer. Earlier arguments, and so the receiver, are further up.
const LAST_ARGUMENT: usize = 2 * WORD;
const MOST_ARGUMENTS: usize = 6;

const ORDINARY: u64 = 0;
const ASYNC: u64 = 1;

#[derive(Clone, Copy)]
pub enum Origin {
    AsyncFunction,
    /// `_FutureListener.handleValue`, which runs a callback of `then`.
    Listener,
    LinkedClosure(Function),
}

impl Origin {
    pub fn of(heap: &Heap, function: Function) -> Option<Self> {
        let traits = function.traits(heap)?;
        if traits.is_async() {
            Some(Self::AsyncFunction)
        } else if traits.is_method() {
            (!traits.is_visible() && function.is_named("handleValue")).then_some(Self::Listener)
        } else {
            function.awaiter_link().map(|_| Self::LinkedClosure(function))
        }
    }

    pub fn in_table(heap: &Heap, table: &Table, address: usize) -> Option<Self> {
        let key = key_of([address, table.range.end]);
        match LEARNED.origins.get(key) {
            Some(ORDINARY) => return None,
            Some(_) => return Some(Self::AsyncFunction),
            None => {}
        }
        // A stripped snapshot drops most functions, async ones too. Their frames still tell.
        let function = table.entry(address)?.function;
        let origin = function.map_or(Some(Self::AsyncFunction), |it| Self::of(heap, it));
        match origin {
            None if heap.is_still() => LEARNED.origins.insert(key, ORDINARY),
            Some(Self::AsyncFunction) if heap.is_still() => LEARNED.origins.insert(key, ASYNC),
            _ => {}
        }
        origin
    }

    /// Returns whether the frames outside the one at `fp` are the event loop's.
    pub fn push_awaiters(self, heap: &Heap, fp: usize, stack: &mut Stack) -> bool {
        let argument = |nth: usize| Object::at(fp.wrapping_add(LAST_ARGUMENT + nth * WORD));
        let from = |next| Awaiter { callback: None, next };
        let (depth, mut is_resumed, mut is_resuming) = (stack.depth(), false, false);
        let start = match self {
            Self::AsyncFunction => Suspended::resumed_in(heap, fp).map(|state| {
                is_resumed = true;
                from(state.outcome())
            }),
            Self::Listener => argument(1).and_then(|it| heap.listener(it)).map(|it| from(it.next)),
            Self::LinkedClosure(function) => {
                let mut closures =
                    (0..MOST_ARGUMENTS).filter_map(|nth| Closure::new(argument(nth)?));
                // Functions with identical code share one body, which names only one of them.
                let callback =
                    closures.find(|it| it.function.entry_point() == function.entry_point());
                let next = callback.and_then(|closure| closure.awaiter(heap));
                is_resuming = next.is_some_and(|next| next.is(BuiltIn::SuspendState));
                match next.and_then(|next| heap.view(next)) {
                    _ if is_resuming => Some(Awaiter { callback, next }),
                    Some(Async::Future { .. }) => Some(from(next)),
                    _ => None,
                }
            }
        };
        let Some(start) = start else { return false };
        let mut chain = Chain::new(heap, start);
        let has_awaiters = push_chain(stack, heap.certainty, || chain.link());
        if Mismatch::found().is_some() {
            stack.rewind(depth);
        } else if is_resumed && !has_awaiters {
            push_empty_chain(stack, heap.certainty);
        }
        has_awaiters || is_resumed || is_resuming
    }
}
