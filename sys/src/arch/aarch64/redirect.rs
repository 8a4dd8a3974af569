//! Would turn a library's direct calls of one of its own functions to a probe.

use core::ops::Range;

/// # Safety
/// It does nothing.
pub unsafe fn redirect_calls(
    _: Range<usize>,
    _: (usize, usize),
    _: usize,
) -> Result<(), &'static str> {
    Err("its code is not changed on AArch64")
}
