//! Calls, as seen from their return addresses.

use super::decode::{Instruction, SIZE, Target, decode, far_target};
use crate::code::Effect;
use stacktick_sys::memory::read;

/// `_start` makes its call within so many bytes.
pub const START_SIZE: usize = 64;

fn is_direct(call: Instruction) -> bool {
    call.is(0xfc00_0000, 0x9400_0000)
}

/// With or without a signature to check.
fn is_through_register(call: Instruction) -> bool {
    call.is(0xfeff_f000, 0xd63f_0000)
}

fn before(address: usize) -> Option<Instruction> {
    Instruction::at(address.wrapping_sub(SIZE))
}

/// Whether the instruction before `address` is a call.
pub fn follows_call(address: usize) -> bool {
    before(address).is_some_and(|call| is_direct(call) || is_through_register(call))
}

/// Where the direct call that ends at `return_address` leads.
pub fn call_target(return_address: usize) -> Option<usize> {
    let call = before(return_address).filter(|&call| is_direct(call))?;
    Some(call.relative(return_address - SIZE, 0, 26))
}

pub fn direct_target(_call: usize, next: usize) -> Option<usize> {
    call_target(next)
}

/// The function that a direct call before `return_address` led to, through a stub for an import or
/// for a long way.
pub fn callee(return_address: usize) -> Option<usize> {
    const LONGEST_STUB: usize = 6;
    let target = call_target(return_address)?;
    let mut stub = (target..).step_by(SIZE).take(LONGEST_STUB);
    let is_plain = |pc| {
        matches!(
            decode(pc),
            Some((Effect::None | Effect::Clobber(_) | Effect::Load(..) | Effect::Address(..), _))
        )
    };
    let is_br = |&pc: &usize| Instruction::at(pc).is_some_and(|it| it.is(0xffff_fc1f, 0xd61f_0000));
    match stub.find(|&pc| !is_plain(pc)).filter(is_br).and_then(far_target) {
        Some(Target::At(far)) => Some(far),
        Some(Target::InSlot(slot)) => read(slot).map(crate::arch::unsigned),
        None => Some(target),
    }
}

/// Either instruction of `mov x8, 139; svc 0`, for which most kernels have no `.eh_frame`.
pub fn is_signal_return(address: usize) -> bool {
    const CODE: u64 = 0xd400_0001_d280_1168;
    [address, address.wrapping_sub(SIZE)].into_iter().any(|start| read(start) == Some(CODE))
}

/// The function that is called just after a call through a pointer has returned.
pub fn receiver_of_result(return_address: usize) -> Option<usize> {
    is_through_register(before(return_address)?).then(|| call_target(return_address + SIZE))?
}
