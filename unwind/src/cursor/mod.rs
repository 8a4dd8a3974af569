//! A position in a stack, and the step from it to its caller.

#[cfg(test)]
mod tests;
mod uncovered;

use crate::arch::{self, Context, LINK, PUSHED_BY_CALL, Register, Skid, WORD};
use crate::eh_frame::{Cfa, Row, Saved};
use crate::modules::{self, ModuleId};
use crate::rule::{self, Rule, Way};
use crate::{PcCache, code, digest};
use stacktick_sys::memory::read;

/// A return address is met again and again, so those get a cache that the far more varied
/// interrupted addresses cannot flush.
struct Rules {
    of_callers: PcCache<1024>,
    of_tops: PcCache<256>,
}

static RULES: Rules = Rules { of_callers: PcCache::new(), of_tops: PcCache::new() };

/// As a return address, it stands for a function that is known to be there, and nothing more.
pub(crate) const UNKNOWN_CALLER: usize = 2;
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
    /// Where [`Register::AUXILIARY`] is saved, or 0. It is seldom needed, so it is read late.
    auxiliary_at: usize,
    /// Where the kernel saved all registers, or 0 if `pc` is a return address.
    context: usize,
    /// A module that was seen to be loaded during this walk.
    verified: ModuleId,
    came_by_frame_pointer: bool,
    /// `sp` is only the least that it can be: see [`Self::by_record`].
    has_loose_sp: bool,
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
            pc: arch::unsigned(pc),
            sp,
            fp,
            auxiliary_at: 0,
            context: 0,
            verified: NO_MODULE,
            came_by_frame_pointer: false,
            has_loose_sp: false,
        }
    }

    /// The frame that the record at `record` leads to. Where a function stores its own return
    /// address, it may keep more above the record.
    #[inline(always)]
    pub(crate) fn by_record(record: usize, pc: usize, fp: usize) -> Self {
        Self {
            has_loose_sp: LINK.is_some(),
            ..Self::at_return(pc, record.wrapping_add(2 * WORD), fp)
        }
    }

    /// The calling function's own frame, which must outlive the cursor.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp) = arch::here();
        Self::at_return(pc, sp, fp)
    }

    fn interrupted(pc: usize, sp: usize, fp: usize, context: usize) -> Self {
        let auxiliary_at = Context::slot(context, Register::AUXILIARY);
        Self { pc, auxiliary_at, context, ..Self::at_return(0, sp, fp) }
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
            Register::AUXILIARY => read(self.auxiliary_at),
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
        let Some(rule) = self.rule(address) else { return self.step_generated() };
        let mut frame = NativeFrame { module: Some(rule.module()), address };
        let moved = |moved: Option<()>| moved.map_or(Step::Failed, |()| Step::Caller);
        let step = match rule.way() {
            Way::FromSp if LINK.is_some() && self.has_loose_sp => moved(self.leave_loose(rule)),
            // A thread's first function in an old C library has made a call, and saved nothing.
            Way::FromSp if rule.return_below() == 0 && self.fp == 0 && !self.is_interrupted() => {
                Step::Root
            }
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
        let lowest = self.sp.wrapping_add(PUSHED_BY_CALL);
        let frame = from.checked_add(rule.offset()).filter(|&frame| frame >= lowest)?;
        let pc = match rule.return_below() {
            0 => read(self.auxiliary_at)?,
            below => read(frame.wrapping_sub(below))?,
        };
        if rule.fp_below() != 0 {
            self.fp = read(frame.wrapping_sub(rule.fp_below()))?;
        }
        if LINK.is_some() {
            // The caller's own call has overwritten it.
            (self.auxiliary_at, self.has_loose_sp) = (0, false);
        } else if rule.auxiliary_below() != 0 {
            self.auxiliary_at = frame.wrapping_sub(rule.auxiliary_below());
        }
        (self.pc, self.sp) = (arch::unsigned(pc), frame);
        (self.context, self.came_by_frame_pointer) = (0, false);
        Some(())
    }

    /// The frame pointer says where the frame is, if the function is one that sets it.
    #[cold]
    fn leave_loose(&mut self, rule: Rule) -> Option<()> {
        let start = rule::row_in(modules::get(rule.module())?, self.address())?.function_start;
        let has_record = rule.fp_below() != 0 && code::sets_frame_pointer(start, self.pc);
        let sp = self.fp.checked_add(rule.fp_below())?.checked_sub(rule.offset())?;
        if has_record && sp >= self.sp { self.leave(sp, rule) } else { None }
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
            Cfa::Register(Register::SP, _) if self.has_loose_sp => return None,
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
        let auxiliary_at = match row.auxiliary {
            _ if LINK.is_some() => None,
            Saved::Unchanged => Some(self.auxiliary_at),
            saved => place(saved),
        };
        let pc = match row.return_address {
            Saved::Unchanged => register(LINK?),
            saved => value(saved),
        };
        // glibc's rules for lazy binding leave out what the PLT has pushed, but for the address.
        let frame = match row.return_address {
            Saved::At(at @ 0..) if LINK.is_some() => frame.wrapping_add(at as usize + WORD),
            _ => frame,
        };
        let pc = pc.filter(|&pc| (pc, frame) != (self.pc, self.sp))?;
        Some(Self { auxiliary_at: auxiliary_at.unwrap_or(0), ..Self::at_return(pc, frame, fp) })
    }

    #[cold]
    fn leave_signal(&mut self) -> Option<()> {
        *self = Self::in_context(Context::of_signal_frame(self.sp))?;
        Some(())
    }

    #[cold]
    fn in_context(context: usize) -> Option<Self> {
        let saved = |register| read(Context::slot(context, register));
        let (pc, sp, fp) = (saved(Register::PC)?, saved(Register::SP)?, saved(Register::FP)?);
        Some(Self::interrupted(pc, sp, fp, context))
    }
}
