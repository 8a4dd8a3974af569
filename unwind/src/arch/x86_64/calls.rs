//! Calls, as seen from their return addresses.

use super::decode::{decode, opcode};
use crate::code::Effect;
use stacktick_sys::memory::read;

/// `_start` makes its call within so many bytes.
pub const START_SIZE: usize = 42;

/// Whether the bytes before `address` can be read as a call.
pub fn follows_call(address: usize) -> bool {
    let Some(before) = read::<u64>(address.wrapping_sub(8)) else { return false };
    let byte = |distance: usize| (before >> (64 - 8 * distance)) as u8;
    let is_call = |length: usize| decode(address - length) == Some((Effect::Call, address));
    byte(5) == 0xe8 || [2, 3, 6, 4, 7].into_iter().any(|back| byte(back) == 0xff && is_call(back))
}

/// Where the direct call that ends at `return_address` leads.
pub fn call_target(return_address: usize) -> Option<usize> {
    (read::<u8>(return_address.wrapping_sub(5))? == 0xe8).then_some(())?;
    Some(return_address.wrapping_add(read::<i32>(return_address - 4)? as usize))
}

pub fn direct_target(call: usize, next: usize) -> Option<usize> {
    matches!(opcode(call), Some([0xe8, _])).then(|| call_target(next))?
}

/// The function that a direct call before `return_address` led to, through a stub for an import.
pub fn callee(return_address: usize) -> Option<usize> {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    let target = call_target(return_address)?;
    let first = if read(target) == Some(ENDBR64) { target + 4 } else { target };
    match decode(first)? {
        (Effect::JumpToImport, next) => read(next.wrapping_add(read::<i32>(next - 4)? as usize)),
        _ => Some(target),
    }
}

/// `mov rax, 15; syscall`, which in musl has no `.eh_frame` to say what it is.
pub fn is_signal_return(address: usize) -> bool {
    const START: u64 = u64::from_le_bytes([0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f]);
    read(address) == Some(START) && read(address + 8) == Some(5u8)
}

/// The function that is called one instruction after a call through a pointer has returned.
pub fn receiver_of_result(return_address: usize) -> Option<usize> {
    const THROUGH_POINTER: (u8, u8) = (0xff, 2);
    // Without a displacement or with one of a byte.
    let has_operand_at = |back| {
        let [opcode, operand] = read::<u16>(return_address.wrapping_sub(back))?.to_le_bytes();
        Some((opcode, operand >> 3 & 7) == THROUGH_POINTER)
    };
    (has_operand_at(2)? || has_operand_at(3)?).then_some(())?;
    let (effect, end) = decode(decode(return_address)?.1)?;
    (effect == Effect::Call).then(|| call_target(end))?
}
