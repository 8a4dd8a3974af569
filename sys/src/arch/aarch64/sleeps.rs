//! How a system call is made, and the ones that only this CPU has.

use super::Register;

pub const CALL_LENGTH: usize = 4;
pub const NUMBER: Register = Register(8);
pub const ARGUMENTS: [Register; 6] =
    [Register(0), Register(1), Register(2), Register(3), Register(4), Register(5)];

/// See [`crate::arch::Sleep::can_be_repeated`]. It has no calls of its own.
pub fn is_repeatable(_number: libc::c_long, _arguments: [usize; 6]) -> bool {
    false
}
