//! How control came to the instruction that a signal interrupted.

use super::decode::SIZE;
use stacktick_sys::memory::read;

const SYSTEM_CALL: u32 = 0xd400_0001;

/// What a signal's registers say of the instruction that was running.
///
/// A core may finish that instruction before it takes an interrupt, or abandon it, and nothing
/// says which. So the pc stays, except after a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Skid(u8);

impl Skid {
    /// The instruction at the pc is the one that was running.
    pub const NONE: Self = Self(0);
    const AFTER_SYSTEM_CALL: Self = Self(1);

    /// For the kernel's context at `context`, whose pc is `pc`.
    #[inline(always)]
    pub(crate) fn of(context: usize, pc: usize) -> Option<Self> {
        let has_returned = context != 0 && read(pc.wrapping_sub(SIZE)) == Some(SYSTEM_CALL);
        has_returned.then_some(Self::AFTER_SYSTEM_CALL)
    }

    /// The system call that has just returned to `pc`, if one has.
    pub fn system_call_before(self, pc: usize) -> Option<usize> {
        (self == Self::AFTER_SYSTEM_CALL).then(|| pc - SIZE)
    }

    /// Whether the conditional branch at `pc` was taken. That is never known.
    pub fn takes_branch(self, _pc: usize) -> Option<bool> {
        None
    }
}
