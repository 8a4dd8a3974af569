//! The step out of code that `.eh_frame` does not cover. It goes by the code's own instructions
//! where those prove the caller, and otherwise by the frame pointer.

use core::ops::Range;

use super::{Cursor, NativeFrame, Step, UNKNOWN_CALLER};
use crate::arch::{self, PUSHED_BY_CALL, WORD, go};
use crate::code::{self, Branches, Inference, Lookahead, Stop};
use crate::modules::{self, Module};
use crate::rule::{self, Rule, Way};
use stacktick_sys::memory::read;

/// A frame pointer further than this above the stack pointer is taken for something else.
const LARGEST_UNCOVERED_FRAME: usize = 1 << 20;
/// Functions that are written by hand are short, such as those that change stacks.
const LONGEST_HANDWRITTEN: usize = 4096;
const LOOKAHEAD_STEPS: u32 = 48;
/// For an interrupted frame whose registers we cannot read: no address near it is mapped.
const LOST_CONTEXT: usize = 1;

impl Cursor {
    /// The caller, if a run of the code within `bounds` up to its return proves one.
    pub fn inferred_caller(&self, bounds: &Range<usize>) -> Option<Self> {
        match code::infer(self, bounds)? {
            Inference::Row(row) | Inference::Preemption(row) => self.caller_by_row(&row),
            Inference::Caller(caller) => Some(caller),
            Inference::OtherStack | Inference::Unreadable => None,
        }
    }

    /// The caller, if the frame pointer leads up the stack to a return address.
    pub fn by_frame_pointer(&self) -> Option<Self> {
        let size = self.fp.checked_sub(self.sp)?;
        if size < LARGEST_UNCOVERED_FRAME { self.by_frame_record() } else { None }
    }

    /// A better rule for a pc that has none.
    #[cold]
    pub(super) fn infer_rule(&self, rule: Rule) -> Option<Rule> {
        let inference = code::infer(self, &modules::get(rule.module())?.range())?;
        Some(rule.inferred(&inference))
    }

    #[cold]
    pub(super) fn step_generated(&mut self) -> (Option<NativeFrame>, Step) {
        // An emulator has its way back from a handler outside any library.
        if arch::is_signal_return(self.pc) {
            return (None, self.leave_signal().map_or(Step::Failed, |()| Step::Caller));
        }
        if !self.is_interrupted() && !arch::follows_call(self.pc) && self.pc != UNKNOWN_CALLER {
            return (None, if self.pc == 0 { Step::Root } else { Step::Failed });
        }
        let frame = NativeFrame { module: None, address: self.address() };
        (Some(frame), self.move_to(self.caller_ahead().or_else(|| self.by_frame_pointer())))
    }

    #[inline(never)]
    pub(super) fn step_uncovered(
        &mut self,
        frame: NativeFrame,
        rule: Rule,
    ) -> (Option<NativeFrame>, Step) {
        if let Some((resumed, auxiliary_at)) = go::preempted(self) {
            *self = Self { context: LOST_CONTEXT, auxiliary_at, ..resumed };
            return (None, Step::Caller);
        }
        let mut caller = *self;
        let has_left = match rule.way() {
            _ if self.has_loose_sp => false,
            Way::InferredFromSp | Way::Preemption => caller.leave(self.sp, rule).is_some(),
            Way::InferredFromFp => caller.leave(self.fp, rule).is_some(),
            _ => false,
        };
        if has_left && rule.way() == Way::Preemption {
            // Our signal waited for Go's handler to return, and the function has yet to run.
            let has_begun = !go::starts_preemption(self.pc);
            *self = Self { context: if has_begun { LOST_CONTEXT } else { self.context }, ..caller };
            return (has_begun.then_some(frame), Step::Caller);
        }
        let caller = if has_left && caller.is_return_address() {
            let has_record = rule.fp_below() == rule.return_below() + WORD
                && self.fp == caller.sp - rule.fp_below();
            Some(Self { came_by_frame_pointer: has_record, ..caller })
        } else {
            modules::get(rule.module()).and_then(|module| self.caller_without_rule(module, rule))
        };
        (Some(frame), self.move_to(caller))
    }

    fn move_to(&mut self, caller: Option<Self>) -> Step {
        match caller {
            Some(caller) => {
                *self = caller;
                Step::Caller
            }
            // A chain of frame pointers ends with a null one.
            None if self.fp == 0 && self.came_by_frame_pointer => Step::Root,
            None => Step::Failed,
        }
    }

    fn caller_without_rule(&self, module: &Module, rule: Rule) -> Option<Self> {
        // The module's `.debug_frame` may have been loaded since the rule was cached.
        if let Some(found) = rule::row_in_debug_frame(module, self.address()) {
            return self.caller_by_row(&found.row);
        }
        let is_inferred = rule.way() == Way::InferredEachTime && !self.has_loose_sp;
        let inferred = is_inferred.then(|| self.infer_anew(module));
        let proved = inferred.flatten().filter(Self::is_return_address);
        proved
            .or_else(|| self.caller_ahead())
            .or_else(|| self.caller_of_leaf())
            .or_else(|| self.by_frame_pointer().filter(|caller| !caller.calls_covered_function()))
    }

    fn infer_anew(&self, module: &Module) -> Option<Self> {
        go::caller_of_c_call(self).or_else(|| match code::infer(self, &module.range())? {
            Inference::Row(row) | Inference::Preemption(row) => self.caller_by_row(&row),
            Inference::Caller(caller) => Some(caller),
            Inference::OtherStack => self.by_frame_record().filter(|caller| {
                let function = arch::callee(caller.pc).unwrap_or(0);
                self.pc.wrapping_sub(function) < LONGEST_HANDWRITTEN
            }),
            Inference::Unreadable => None,
        })
    }

    /// Then the frame pointer that led here was that function's, and frames have been skipped.
    fn calls_covered_function(&self) -> bool {
        let is_covered = |function| {
            modules::containing(function)
                .is_some_and(|found| rule::row_in(found.module, function).is_some())
        };
        arch::callee(self.pc).is_some_and(is_covered)
    }

    /// In a prologue, an epilogue or a frameless leaf the frame pointer is still the caller's,
    /// and following it would skip the caller.
    fn caller_ahead(&self) -> Option<Self> {
        if !self.is_interrupted() {
            return None;
        }
        [Branches::FallThrough, Branches::TakeForward].into_iter().find_map(|branches| {
            let mut ahead = Lookahead::new(self, 0..usize::MAX, branches);
            let caller = match ahead.run(&mut { LOOKAHEAD_STEPS }) {
                Stop::Return | Stop::ImportJump => ahead.caller(),
                Stop::Entered => ahead.caller_of_entered(),
                _ => None,
            };
            caller.filter(|caller| {
                caller.sp >= self.sp + PUSHED_BY_CALL && arch::follows_call(caller.pc)
            })
        })
    }

    /// A leaf's way out may lie behind a jump table, but the link register leads to its start.
    pub fn caller_of_leaf(&self) -> Option<Self> {
        let caller = Self::at_return(self.register(arch::LINK?)?, self.sp, self.fp);
        let start = arch::callee(caller.pc)?;
        let is_near = self.pc.wrapping_sub(start) < LONGEST_HANDWRITTEN;
        (is_near && code::is_frameless(start, self.pc)).then_some(caller)
    }

    fn by_frame_record(&self) -> Option<Self> {
        if !self.fp.is_multiple_of(WORD) {
            return None;
        }
        let (fp, pc) = (read(self.fp)?, read(self.fp.wrapping_add(WORD))?);
        let caller = Self::by_record(self.fp, pc, fp);
        caller.is_return_address().then_some(Self { came_by_frame_pointer: true, ..caller })
    }

    fn is_return_address(&self) -> bool {
        // Go ends a goroutine's chain with a null frame pointer and a planted return address.
        let is_planted = || {
            let way = Rule::find(self.pc.wrapping_sub(1), true).map(Rule::way);
            matches!(way, Some(Way::SignalReturn | Way::PlantedRoot))
                || self.fp == 0 && way == Some(Way::Uncovered)
        };
        arch::follows_call(self.pc) || arch::is_signal_return(self.pc) || is_planted()
    }
}
