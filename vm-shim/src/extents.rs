//! Splits code into functions where neither symbols nor unwind rules do.
//!
//! A function ends where control stops and no branch so far leads further. That may split one
//! whose parts only a jump table joins, but seldom takes two for one.

use std::collections::BTreeMap;
use std::ops::Range;

use stacktick_sys::memory::read;
use stacktick_sys::with_std::*;
use stacktick_unwind::code::Control;

/// Decoding starts at most twice this far back. It finds the instructions' bounds within a few.
const REACH: usize = 64 << 10;
const FUNCTION_ALIGNMENT: usize = 16;

/// The ends of the functions that were found, by their starts.
#[derive(Default)]
pub struct Extents(BTreeMap<usize, usize>);

impl Extents {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The function that holds `pc`, within `code`, which starts between two functions.
    pub fn around(&mut self, pc: usize, code: Range<usize>) -> Option<Range<usize>> {
        let mut from = code.start.max(pc.saturating_sub(REACH) / REACH * REACH);
        if let Some((&start, &end)) = self.0.range(..=pc).next_back() {
            if pc < end {
                return Some(start..end);
            }
            from = from.max(end);
        }
        let limit = code.end.min(pc + REACH);
        loop {
            let start = past_padding(from);
            if start > pc {
                return None;
            }
            from = end_of_function(start, limit)?;
            self.0.insert(start, from);
            if pc < from {
                return Some(start..from);
            }
        }
    }
}

fn past_padding(mut pc: usize) -> usize {
    while let Some((Control::Padding | Control::Trap, next)) = Control::at(pc) {
        pc = next;
    }
    pc
}

/// `None` if the code is gone.
fn end_of_function(start: usize, limit: usize) -> Option<usize> {
    let (mut pc, mut furthest) = (start, start);
    while pc < limit {
        let unknown = || read::<u8>(pc).map(|_| (Control::Next, pc + 1));
        let (control, next) = Control::at(pc).or_else(unknown)?;
        let may_be_last = || past_padding(next).is_multiple_of(FUNCTION_ALIGNMENT);
        match control {
            Control::Branch(target) if target < limit => furthest = furthest.max(target),
            // Otherwise it may be a tail call.
            Control::Jump(target) if target < limit && !may_be_last() => {
                furthest = furthest.max(target);
            }
            _ => {}
        }
        let never_returns = matches!(control, Control::Call(_)) && past_padding(next) > next;
        if furthest < next && (!control.may_fall_through() || never_returns && may_be_last()) {
            return Some(next);
        }
        pc = next;
    }
    Some(limit)
}
