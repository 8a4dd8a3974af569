//! A position in a stack, and the step from it to its caller.

#[cfg(all(test, target_arch = "x86_64"))]
#[path = "tests/x86_64.rs"]
mod tests;
mod uncovered;

use crate::arch::{self, Context, Register, Skid, WORD};
use crate::eh_frame::{Cfa, Row, Saved};
use crate::modules::{self, ModuleId};
use crate::rule::{self, Rule, Way};
use crate::{PcCache, digest};
use stacktick_sys::memory::read;

/// A return address is met again and again, so those get a cache that the far more varied
/// interrupted addresses cannot flush.
struct Rules {
    of_callers: PcCache<1024>,
    of_tops: PcCache<256>,
}

static RULES: Rules = Rules { of_callers: PcCache::new(), of_tops: PcCache::new() };

const NO_MODULE: ModuleId = ModuleId(u16::MAX);

/// Not for a handler.
pub fn prefault_rules() {
    RULES.of_callers.prefault();
    RULES.of_tops.prefault();
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// Where [`Register::BASE`] is saved, or 0. It is hardly ever needed, so it is read late.
    base_at: usize,
    /// Where the kernel saved all registers, or 0 if `pc` is a return address.
    context: usize,
    /// A module that was seen to be loaded during this walk.
    verified: ModuleId,
    came_by_frame_pointer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    /// `None` for generated code.
    pub module: Option<ModuleId>,
    /// Inside the instruction that runs: for a caller, its call.
    pub address: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The cursor has moved to the caller.
    Caller,
    Root,
    Failed,
}

impl Cursor {
    pub fn at_signal(context: &Context) -> Self {
        let [pc, sp, fp] = [Register::PC, Register::SP, Register::FP].map(|r| context.get(r));
        // A signal that was pending along with ours goes first, but its handler has used no time.
        let beneath = context.beneath().and_then(Self::in_context);
        beneath.unwrap_or_else(|| Self::interrupted(pc, sp, fp, context.address()))
    }

    /// Starts to fetch what the first step from `pc` will need.
    #[inline(always)]
    pub fn prefetch_for(pc: usize) {
        arch::prefetch(RULES.of_tops.address_of(pc as u64));
        arch::prefetch(modules::first_table());
        digest::prefetch(pc);
    }

    /// The memory that the next step will read, other than the stack.
    #[inline(always)]
    pub fn rule_address(&self) -> usize {
        RULES.of_callers.address_of(self.address() as u64)
    }

    /// The frame that a call returns to.
    #[inline(always)]
    pub fn at_return(pc: usize, sp: usize, fp: usize) -> Self {
        Self {
            pc,
            sp,
            fp,
            base_at: 0,
            context: 0,
            verified: NO_MODULE,
            came_by_frame_pointer: false,
        }
    }

    /// The calling function's own frame, which must outlive the cursor.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp) = arch::here();
        Self::at_return(pc, sp, fp)
    }

    fn interrupted(pc: usize, sp: usize, fp: usize, context: usize) -> Self {
        let base_at = Context::slot(context, Register::BASE);
        Self { base_at, context, ..Self::at_return(pc, sp, fp) }
    }

    /// Whether a signal stopped this frame, at any instruction, rather than a call.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.context != 0
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.pc.wrapping_sub((!self.is_interrupted()).into())
    }

    pub fn register(&self, register: Register) -> Option<usize> {
        match register {
            Register::PC => Some(self.pc),
            Register::SP => Some(self.sp),
            Register::FP => Some(self.fp),
            Register::BASE => read(self.base_at),
            _ if self.is_interrupted() => read(Context::slot(self.context, register)),
            _ => None,
        }
    }

    /// What tells which instruction was running, if the frame was interrupted.
    #[inline(always)]
    pub fn skid(&self) -> Skid {
        Skid::of(self.context, self.pc).unwrap_or(Skid::NONE)
    }

    /// The address of the kernel's context, if the frame was interrupted.
    pub(crate) fn context(&self) -> Option<usize> {
        self.is_interrupted().then_some(self.context)
    }

    /// Describes the present frame, and moves to its caller. There is no frame where the cursor
    /// turns out not to point at code, or at a function that has yet to be entered.
    #[inline(always)]
    pub fn step(&mut self) -> (Option<NativeFrame>, Step) {
        let address = self.address();
        let Some(rule) = self.rule(address) else {
            let is_code = self.is_interrupted() || arch::follows_call(self.pc);
            if !is_code {
                return (None, if self.pc == 0 { Step::Root } else { Step::Failed });
            }
            return (Some(NativeFrame { module: None, address }), self.leave_generated());
        };
        let mut frame = NativeFrame { module: Some(rule.module()), address };
        let moved = |moved: Option<()>| moved.map_or(Step::Failed, |()| Step::Caller);
        let step = match rule.way() {
            Way::FromSp => moved(self.leave(self.sp, rule)),
            Way::FromFp => moved(self.leave(self.fp, rule)),
            Way::Complex => moved(self.leave_by_row(rule.module())),
            Way::Root => Step::Root,
            way @ (Way::SignalReturn | Way::PlantedRoot) => {
                frame.address = self.pc;
                if way == Way::PlantedRoot { Step::Root } else { moved(self.leave_signal()) }
            }
            _ => return self.step_uncovered(frame, rule),
        };
        (Some(frame), step)
    }

    #[inline(always)]
    fn rule(&mut self, address: usize) -> Option<Rule> {
        let (key, is_caller) = (address as u64, !self.is_interrupted());
        let cached = if is_caller { RULES.of_callers.get(key) } else { RULES.of_tops.get(key) };
        if let Some(rule) = cached.map(Rule).filter(|&rule| self.still_holds(rule)) {
            return Some(rule);
        }
        let Some(rule) = digest::rule(address) else { return self.find_rule(address, is_caller) };
        if is_caller {
            RULES.of_callers.insert(key, rule.0);
        } else {
            RULES.of_callers.prefetch_pages();
        }
        Some(rule)
    }

    #[inline(never)]
    fn find_rule(&self, address: usize, is_caller: bool) -> Option<Rule> {
        if !is_caller {
            // A new place at the top foretells new callers.
            RULES.of_callers.prefetch_pages();
        }
        let (key, mut rule) = (address as u64, Rule::find(address, is_caller)?);
        if rule.way() == Way::Uncovered {
            rule = self.infer_rule(rule).unwrap_or(rule);
        }
        if is_caller {
            RULES.of_callers.insert(key, rule.0)
        } else {
            RULES.of_tops.insert(key, rule.0)
        }
        Some(rule)
    }

    #[inline(always)]
    fn still_holds(&mut self, rule: Rule) -> bool {
        if rule.may_be_unloaded() && rule.module() != self.verified {
            if !modules::get(rule.module()).is_some_and(modules::Module::is_current) {
                return false;
            }
            self.verified = rule.module();
        }
        true
    }

    #[inline(always)]
    fn leave(&mut self, from: usize, rule: Rule) -> Option<()> {
        let frame = from.checked_add(rule.offset()).filter(|&frame| frame > self.sp)?;
        let pc = read(frame.wrapping_sub(WORD))?;
        if rule.fp_below() != 0 {
            self.fp = read(frame.wrapping_sub(rule.fp_below()))?;
        }
        if rule.base_below() != 0 {
            self.base_at = frame.wrapping_sub(rule.base_below());
        }
        (self.pc, self.sp, self.context, self.came_by_frame_pointer) = (pc, frame, 0, false);
        Some(())
    }

    #[cold]
    fn leave_by_row(&mut self, module: ModuleId) -> Option<()> {
        let row = rule::row_in(modules::get(module)?, self.address())?.row;
        *self = self.caller_by_row(&row)?;
        Some(())
    }

    fn caller_by_row(&self, row: &Row) -> Option<Self> {
        let register = |register| self.register(register);
        let frame = match row.cfa {
            Cfa::Register(from, by) => register(from)?.wrapping_add(by as usize),
            Cfa::Expression(expression) => expression.evaluate(None, register)?,
        };
        let place = |saved| match saved {
            Saved::At(offset) => Some(frame.wrapping_add(offset as usize)),
            Saved::AtExpression(expression) => expression.evaluate(Some(frame), register),
            _ => None,
        };
        let value = |saved| match saved {
            Saved::Is(offset) => Some(frame.wrapping_add(offset as usize)),
            Saved::IsExpression(expression) => expression.evaluate(Some(frame), register),
            Saved::InRegister(other) => register(other),
            _ => read(place(saved)?),
        };
        let fp = if row.fp == Saved::Unchanged { self.fp } else { value(row.fp).unwrap_or(0) };
        let base_at =
            if row.base == Saved::Unchanged { Some(self.base_at) } else { place(row.base) };
        let pc = value(row.return_address).filter(|&pc| (pc, frame) != (self.pc, self.sp))?;
        Some(Self { base_at: base_at.unwrap_or(0), ..Self::at_return(pc, frame, fp) })
    }

    #[cold]
    fn leave_signal(&mut self) -> Option<()> {
        *self = Self::in_context(self.sp)?;
        Some(())
    }

    #[cold]
    fn in_context(context: usize) -> Option<Self> {
        let saved = |register| read(Context::slot(context, register));
        let (pc, sp, fp) = (saved(Register::PC)?, saved(Register::SP)?, saved(Register::FP)?);
        Some(Self::interrupted(pc, sp, fp, context))
    }
}
