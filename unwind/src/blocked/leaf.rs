//! The caller of a leaf function that is blocked in the kernel, which does not tell the link register.
//!
//! The caller has saved its own return address, and the call before that leads to its code. It is
//! proved if that code calls the leaf, at a place where its rules put the address in just that slot.

use core::ops::Range;

use super::rules_at;
use crate::arch::{self, Register, WORD};
use crate::code::{self, Control};
use crate::cursor::UNKNOWN_CALLER;
use crate::eh_frame::{Cfa, Row, Saved};
use crate::modules;
use stacktick_sys::memory::read;

/// How far up the stack a return address is looked for.
const REACH: usize = 2048;
const LONGEST_FUNCTION: usize = 64 << 10;
const MOST_TAIL_CALLS: u32 = 2;

/// What to take for the link register, with the frame pointer if that is needed. `None` if the
/// function is no leaf, or nothing leads on from it.
pub fn caller(pc: usize, sp: usize) -> Option<(usize, Option<usize>)> {
    let leaf = rules_at(pc).filter(|found| found.row.return_address == Saved::Unchanged)?;
    let Cfa::Register(Register::SP, size) = leaf.row.cfa else { return None };
    let sp = sp.wrapping_add(size as usize);
    let proved = (sp..sp.saturating_add(REACH)).step_by(WORD).find_map(|slot| {
        let function = arch::callee(return_address_in(slot)?)?;
        let search = Search { leaf: leaf.function_start, sp, slot };
        find_along_tail_calls(function, MOST_TAIL_CALLS, &|code| search.site_in(code))
    });
    match proved {
        Some(site) => Some((site, None)),
        None => is_frame_record(sp).then_some((UNKNOWN_CALLER, Some(sp))),
    }
}

fn return_address_in(slot: usize) -> Option<usize> {
    read(slot).map(arch::unsigned).filter(|&address| arch::follows_call(address))
}

/// gcc keeps a frame's record at its very bottom.
fn is_frame_record(at: usize) -> bool {
    let leads_on = |next: usize| next > at && return_address_in(next.wrapping_add(WORD)).is_some();
    return_address_in(at.wrapping_add(WORD)).is_some() && read(at).is_some_and(leads_on)
}

/// What each instruction does, with the address of the next.
fn instructions(code: Range<usize>) -> impl Iterator<Item = (Control, usize)> {
    let first = Control::at(code.start).filter(|_| code.len() < LONGEST_FUNCTION);
    core::iter::successors(first, move |&(_, next)| (next < code.end).then(|| Control::at(next))?)
}

/// Tries the function at `start`, and then those that it jumps to.
fn find_along_tail_calls(
    start: usize,
    depth: u32,
    attempt: &dyn Fn(Range<usize>) -> Option<usize>,
) -> Option<usize> {
    let code = modules::containing(start)?.module.function_before(start)?;
    code.contains(&start).then_some(())?;
    attempt(code.clone()).or_else(|| {
        let depth = depth.checked_sub(1)?;
        instructions(code.clone()).find_map(|(control, _)| match control {
            Control::Jump(target) if !code.contains(&target) => {
                find_along_tail_calls(target, depth, attempt)
            }
            _ => None,
        })
    })
}

struct Search {
    leaf: usize,
    /// That of the leaf's caller, and where that must have saved its return address.
    sp: usize,
    slot: usize,
}

impl Search {
    fn site_in(&self, code: Range<usize>) -> Option<usize> {
        let calls = instructions(code.clone()).filter(|it| matches!(it.0, Control::Call(_)));
        let mut sites = calls.map(|call| call.1).filter(|&site| self.fits(site));
        let first = sites.next()?;
        if sites.next().is_none() {
            return Some(first);
        }
        // It is not known which, so the end of the prologue stands for them all.
        let (row, mut ends) = (rules_at(first - 1)?.row, instructions(code).map(|it| it.1));
        ends.find(|&end| {
            rules_at(end - 1).is_some_and(|found| found.row == row) && self.has_slot(end)
        })
    }

    fn fits(&self, site: usize) -> bool {
        let is_leaf = |code: Range<usize>| (code.start == self.leaf).then_some(code.start);
        let callee = arch::callee(site);
        self.has_slot(site)
            && callee.and_then(|it| find_along_tail_calls(it, 1, &is_leaf)).is_some()
    }

    fn has_slot(&self, site: usize) -> bool {
        let slot = rules_at(site - 1).and_then(|found| {
            let Row { cfa: Cfa::Register(from, offset), return_address: Saved::At(at), .. } =
                found.row
            else {
                return None;
            };
            let height = match from {
                Register::SP => 0,
                Register::FP => code::frame_pointer_height(found.function_start, site)?,
                _ => return None,
            };
            Some((self.sp + height).wrapping_add_signed(offset as isize + at as isize))
        });
        slot == Some(self.slot)
    }
}
