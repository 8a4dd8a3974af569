//! The object that holds an `async` function's frame while it waits.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::memory::read;
use stacktick_unwind::arch::WORD;

use super::code::Code;
use super::function::Closure;
use super::heap::{BuiltIn, Heap};
use super::object::Object;
use crate::dart::learned::LEARNED;
use crate::dart::learned::Mismatch;

/// Offsets in precompiled code. The JIT has one more word before them.
const FRAME_SIZE: usize = 8;
const PC: usize = 16;
const FUNCTION_DATA: usize = 24;
const THEN_CALLBACK: usize = 32;
const FRAME: usize = 48;

/// From the frame pointer: the first of the arguments with which a function is resumed.
const RESUMED_STATE: usize = 5 * WORD;

#[derive(Clone, Copy)]
pub struct Suspended {
    object: Object,
    shift: usize,
}

impl Suspended {
    pub fn new(heap: &Heap, object: Object) -> Option<Self> {
        let shift = if heap.is_precompiled { 0 } else { WORD };
        Some(Self { object: object.only(BuiltIn::SuspendState)?, shift })
    }

    /// What the frame at `fp` was resumed from. A function that has not been suspended yet has its
    /// true caller below it.
    pub fn resumed_in(heap: &Heap, fp: usize) -> Option<Self> {
        // The JIT keeps the code and its constants above the first variable.
        let variable = fp.wrapping_sub(if heap.is_precompiled { WORD } else { 3 * WORD });
        let (own, given) = (read::<usize>(variable)?, read(fp.wrapping_add(RESUMED_STATE))?);
        let is_same = own == given || !heap.is_still() && Object::new(own) == Object::new(given);
        let state = Self::new(heap, is_same.then(|| Object::new(own))??)?;
        state.validate_links(heap).or_else(|| heap.reject(Mismatch::AwaiterLinks))?;
        Some(state)
    }

    /// Where it will go on. `None` while it runs.
    pub fn return_address(self) -> Option<usize> {
        self.object.raw(PC + self.shift).filter(|&pc| pc != 0)
    }

    /// The future that it completes, or the generator that it feeds.
    pub fn outcome(self) -> Option<Object> {
        self.object.field(FUNCTION_DATA + self.shift)
    }

    /// Only the JIT's frames hold their code.
    pub fn code(self) -> Option<Code> {
        let size: usize = self.object.raw(FRAME_SIZE + self.shift)?;
        Code::new(self.object.field(size.wrapping_add(FRAME + self.shift - WORD))?)
    }

    /// The callback that resumes a function must lead back to it, unless a zone has wrapped it.
    fn validate_links(self, heap: &Heap) -> Option<()> {
        if LEARNED.are_links_validated.load(Relaxed) {
            return Some(());
        }
        let callback = self.object.field(THEN_CALLBACK + self.shift)?;
        if !callback.is(BuiltIn::Closure) {
            return Some(());
        }
        let callback = Closure::new(callback)?;
        if callback.function.is_named("thenCallback") {
            let traits = callback.function.traits(heap)?;
            let leads_back = callback.awaiter(heap) == Some(self.object);
            (leads_back && traits.is_closure() && !traits.is_visible()).then_some(())?;
            LEARNED.are_links_validated.store(true, Relaxed);
        }
        Some(())
    }
}
