//! The common rules, in six bits. From the low end: the CFA (2 bits, never 0), whether the frame
//! pointer is saved (1), and where rbx is (3).

use crate::rule::Exit;

pub fn number(exit: Exit) -> Option<u16> {
    let frame = match (exit.is_from_fp, exit.offset) {
        (false, words @ (1 | 2)) => words,
        (true, 2) => 3,
        _ => return None,
    };
    let (fp @ (0 | 2), rbx @ 0..8) = (exit.fp_below, exit.auxiliary_below) else { return None };
    Some((frame | fp << 1 | rbx << 3) as u16)
}

#[inline(always)]
pub fn exit(number: u16) -> Option<Exit> {
    let (bits, frame) = (u64::from(number), u64::from(number & 3));
    (frame != 0).then_some(Exit {
        is_from_fp: frame == 3,
        offset: frame.min(2),
        fp_below: bits >> 1 & 2,
        auxiliary_below: bits >> 3,
    })
}
