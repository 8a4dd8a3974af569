//! The instructions that copy a value from one home to another.

use super::decode::Instruction;
use crate::arch::Register;
use crate::code::{Effect, Home, Move, Moves};

/// `ldr wzr, [address]`, which faults when the VM wants the thread to stop.
pub fn is_poll(pc: usize) -> bool {
    Instruction::at(pc).is_some_and(|it| it.is(0xffff_fc1f, 0xb940_001f))
}

/// `None` if the path cannot go on. Instructions that cannot carry a pointer need not be known: a
/// compiler does not let them overwrite one that it still needs.
pub fn of(pc: usize, effect: Effect) -> Option<Moves> {
    let instruction = Instruction::at(pc)?;
    let made = |register: Register| (Home::Register(register.0), None);
    let others = match effect {
        Effect::None | Effect::Store(..) => [None; 2],
        Effect::Clobber(to)
        | Effect::Address(to, _)
        | Effect::Load(to, _)
        | Effect::Mask(to, ..) => [Some(made(to)), None],
        Effect::Transfer(transfer) if transfer.step != 0 => {
            let loaded = transfer.registers.map(|it| it.filter(|_| transfer.is_load));
            // There is no room for a third.
            loaded[1].is_none().then_some([Some(made(transfer.base)), loaded[0].map(made)])?
        }
        Effect::Transfer(transfer) => {
            transfer.registers.map(|it| it.filter(|_| transfer.is_load).map(made))
        }
        _ => return None,
    };
    let copy = || between_registers(instruction).map(|copy| [Some(copy), None]);
    Some(with_stack(instruction).or_else(copy).unwrap_or(others))
}

/// A move of 32 or 64 bits. C2 parks values in vector registers when it runs out of others.
fn between_registers(it: Instruction) -> Option<Move> {
    let [to, from, second] = [0, 5, 16].map(|lowest| it.bits(lowest, 5) as u8);
    if it.is(0x7fe0_ffe0, 0x2a00_03e0) {
        general(to).map(|to| (to, general(second)))
    } else if it.is(0x7fbf_fc00, 0x1e26_0000) {
        general(to).map(|to| (to, Some(Home::Vector(from))))
    } else if it.is(0x7fbf_fc00, 0x1e27_0000) {
        Some((Home::Vector(to), general(from)))
    } else {
        let is_copy =
            it.is(0xffbf_fc00, 0x1e20_4000) || it.is(0xbfe0_fc00, 0x0ea0_1c00) && from == second;
        is_copy.then_some((Home::Vector(to), Some(Home::Vector(from))))
    }
}

/// `None` for the zero register.
fn general(number: u8) -> Option<Home> {
    (number != Register::SP.0).then_some(Home::Register(number))
}

/// A load or a store of one or two values of 32 or 64 bits, which leaves the stack pointer alone.
fn with_stack(it: Instruction) -> Option<Moves> {
    let is_vector = it.has(26);
    let (size, offset, count) = if it.is(0xbb80_03e0, 0xb900_03e0) {
        let size = 1 << it.bits(30, 2);
        (size, size * it.bits(10, 12) as i32, 1)
    } else if it.is(0xbba0_0fe0, 0xb800_03e0) {
        (1 << it.bits(30, 2), it.signed(12, 9), 1)
    } else if it.is(0x3b80_03e0, 0x2900_03e0) {
        let size = match (is_vector, it.bits(30, 2)) {
            (_, 0) => 4,
            (true, 1) | (false, 2) => 8,
            _ => return None,
        };
        (size, size * it.signed(15, 7), 2)
    } else {
        return None;
    };
    let part = |index: i32| {
        let number = it.bits(if index == 0 { 0 } else { 10 }, 5) as u8;
        let register = if is_vector { Some(Home::Vector(number)) } else { general(number) };
        let slot = Home::Stack((offset + index * size).try_into().ok().filter(|_| index < count)?);
        if it.has(22) { Some((register?, Some(slot))) } else { Some((slot, register)) }
    };
    Some([part(0), part(1)])
}
