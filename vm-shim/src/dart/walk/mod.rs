//! The handler's half: native and Dart frames, and the awaiters of the innermost async one.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod chain;
mod code;
mod function;
mod heap;
mod library;
mod object;
mod origin;
mod places;
mod snapshot;
mod suspended;
mod table;
mod x86_64;

use stacktick_sampler::{Marker, RawFrame, Stack, Walker, walk_native};
use stacktick_sys::memory::read;
use stacktick_unwind::arch::{Context, WORD};
use stacktick_unwind::{Cursor, Step};

use self::code::Code;
use self::heap::Heap;
use self::origin::Origin;
use self::table::Table;
use self::x86_64 as cpu;
use super::learned::Mismatch;
use super::{Dart, NAMELESS, STUB};
use crate::awaiters::Certainty;

impl Walker for Dart {
    fn walk(&self, mut cursor: Cursor, context: Option<&Context>, stack: &mut Stack) {
        let group = (self.current_isolate_group)();
        let is_dart = |pc| pc != 0 && self.is_dart_code(pc);
        let mut walk = None;
        loop {
            match walk_native(&mut cursor, stack, is_dart) {
                Step::Caller => {}
                Step::Root => return,
                Step::Failed => break,
            }
            let walk = walk.get_or_insert_with(|| Walk::new(self, group, context, stack.depth()));
            let Some(native) = walk.dart_frames(cursor, stack) else { break };
            cursor = native;
        }
        stack.push(Marker::BROKEN);
    }
}

struct Walk<'a> {
    dart: &'a Dart,
    context: Option<&'a Context>,
    heap: Option<Heap>,
    /// That of the last precompiled frame.
    table: Option<Table>,
    seeks_awaiters: bool,
}

impl<'a> Walk<'a> {
    fn new(dart: &'a Dart, group: usize, context: Option<&'a Context>, depth: usize) -> Self {
        let certainty = if depth == 0 { Certainty::Certain } else { Certainty::Uncertain };
        let heap = (group != 0).then(|| Heap::open(group, dart.is_precompiled, certainty));
        let seeks_awaiters = Mismatch::found().is_none();
        Self { dart, context, heap: heap.flatten(), table: None, seeks_awaiters }
    }

    /// Pushes frames up to the native code that called into Dart, which it returns.
    fn dart_frames(&mut self, mut cursor: Cursor, stack: &mut Stack) -> Option<Cursor> {
        while !stack.is_endless() {
            if let Some(native) = cpu::caller_of_trampoline(&cursor) {
                return Some(native);
            }
            let frameless =
                cursor.is_interrupted().then(|| self.leave_frameless(&cursor)).flatten();
            let depth = stack.depth();
            let origin = match self.dart.is_precompiled {
                true => self.precompiled_frame(&cursor, stack),
                false => self.jit_frame(&cursor, frameless.is_none(), stack),
            };
            if let (Some(origin), Some(heap), None) = (origin, &self.heap, frameless) {
                self.seeks_awaiters = !origin.push_awaiters(heap, cursor.fp, stack);
            }
            cursor = frameless.or_else(|| cursor.by_frame_pointer()).or_else(|| {
                let caller = self.planted_caller(&cursor)?;
                // An FFI call makes a second frame for the function that it is in.
                if stack.depth() == depth + 1 && self.is_same_function(&cursor, &caller) {
                    stack.rewind(depth);
                }
                Some(caller)
            })?;
            if !self.is_in_table(cursor.pc) && !self.dart.is_dart_code(cursor.pc) {
                return Some(cursor);
            }
        }
        None
    }

    fn precompiled_frame(&mut self, cursor: &Cursor, stack: &mut Stack) -> Option<Origin> {
        let address = cursor.address();
        stack.push(snapshot::frame(address));
        let heap = self.heap.as_ref()?;
        if !self.is_in_table(address) {
            self.table = Some(Table::containing(heap, address)?);
        }
        self.seeks_awaiters.then(|| Origin::in_table(heap, self.table.as_ref()?, address))?
    }

    fn jit_frame(&self, cursor: &Cursor, has_frame: bool, stack: &mut Stack) -> Option<Origin> {
        let Some(heap) = &self.heap else {
            stack.push(RawFrame::new(NAMELESS, 0, 0));
            return None;
        };
        let slot = cursor.fp.wrapping_sub(WORD);
        let in_frame = (has_frame && slot >= cursor.sp).then(|| Code::at(slot)).flatten();
        let offset = in_frame.and_then(|code| code.offset_of(cursor.address()));
        if offset.is_none() {
            let at =
                |code: Code| Some(places::in_code(heap, code, Some(code.offset_of(cursor.pc)?)));
            let mut others = cpu::codes_outside_frame(cursor, self.context);
            let own = cursor.is_interrupted().then(|| others.find_map(at)).flatten();
            stack.push(own.unwrap_or(RawFrame::new(STUB, 0, 0)));
        }
        // A stub without a frame runs in its caller's, as does the one that deoptimizes.
        let code = in_frame.filter(|code| offset.is_some() || code.function().is_some())?;
        stack.push(places::in_code(heap, code, offset));
        self.seeks_awaiters.then(|| Origin::of(heap, code.function()?))?
    }

    fn is_in_table(&self, address: usize) -> bool {
        self.table.as_ref().is_some_and(|table| table.range.contains(&address))
    }

    fn leave_frameless(&self, top: &Cursor) -> Option<Cursor> {
        let has_prologue = || {
            let heap = self.heap.as_ref()?;
            Some(match heap.is_precompiled {
                true => cpu::is_prologue(Table::containing(heap, top.pc)?.entry(top.pc)?.start),
                false => Code::at(top.fp.wrapping_sub(WORD))?.offset_of(top.pc).is_some(),
            })
        };
        cpu::caller_of_frameless(top, || has_prologue() == Some(true))
    }

    /// FFI calls and deoptimization plant return addresses that follow no call.
    fn planted_caller(&self, cursor: &Cursor) -> Option<Cursor> {
        let sp = cursor.fp.checked_add(2 * WORD).filter(|&sp| sp > cursor.sp)?;
        let caller = Cursor::at_return(read(sp - WORD)?, sp, read(cursor.fp)?);
        (caller.fp >= sp).then_some(())?;
        if read::<usize>(caller.fp.wrapping_add(WORD))? == 0 {
            // An FFI callback makes three frames, and only the outermost has a true caller.
            return Cursor::at_return(0, sp, read(caller.fp)?).by_frame_pointer();
        }
        let is_in_function = match self.dart.is_precompiled {
            true => self.dart.is_dart_code(caller.pc) && read::<u8>(caller.pc).is_some(),
            false => self.heap.is_some() && Code::at(caller.fp.wrapping_sub(WORD)).is_some(),
        };
        is_in_function.then_some(caller)
    }

    fn is_same_function(&self, one: &Cursor, other: &Cursor) -> bool {
        let start = |at: &Cursor| {
            let table = self.table.as_ref().filter(|_| self.is_in_table(at.pc))?;
            Some(table.entry(at.address())?.start)
        };
        start(one).is_some_and(|one| Some(one) == start(other))
    }
}

/// The last index below `length` that passes `test`, given that those before it pass too.
fn last_where(length: usize, test: impl Fn(usize) -> Option<bool>) -> Option<usize> {
    let (mut low, mut high) = (0, length);
    while low < high {
        let middle = low + (high - low) / 2;
        if test(middle)? { low = middle + 1 } else { high = middle }
    }
    low.checked_sub(1)
}
