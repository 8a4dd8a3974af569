//! How a system call is made, and the ones that only this CPU has.

use super::Register;

pub const CALL_LENGTH: usize = 2;
pub const NUMBER: Register = Register::RAX;
pub const ARGUMENTS: [Register; 6] =
    [Register(7), Register(6), Register::RDX, Register(10), Register(8), Register(9)];

/// See [`crate::arch::Sleep::can_be_repeated`].
pub fn is_repeatable(number: libc::c_long, [_, _, third, fourth, ..]: [usize; 6]) -> bool {
    match number {
        libc::SYS_pause | libc::SYS_select => true,
        libc::SYS_poll => (third as i32) < 0,
        libc::SYS_epoll_wait => (fourth as i32) < 0,
        _ => false,
    }
}
