//! The common rules, in six bits: one more than the frame's size in pairs of words. gcc puts the
//! frame record at the bottom of any frame that has a size.

use crate::rule::Exit;

pub fn number(wanted: Exit) -> Option<u16> {
    let number = u16::try_from(wanted.offset / 2 + 1).ok().filter(|&number| number < 64)?;
    (exit(number) == Some(wanted)).then_some(number)
}

#[inline(always)]
pub fn exit(number: u16) -> Option<Exit> {
    let offset = 2 * u64::from(number.checked_sub(1)?);
    let auxiliary_below = offset.saturating_sub(1);
    Some(Exit { is_from_fp: false, offset, fp_below: offset, auxiliary_below })
}
