//! Tests of each way to reach an instruction, on x86-64 code.

use stacktick_sys::with_std::*;

use self::Instruction::*;
use super::*;

const EQUAL: Skid = Skid::with_flags(1 << 6);
const UNEQUAL: Skid = Skid::with_flags(0);

/// A jump has the index of its target.
#[derive(Clone, Copy)]
enum Instruction {
    Work,
    Padding,
    Call,
    Return,
    Dispatch,
    Jump(usize),
    IfEqual(usize),
}

/// Each instruction takes two bytes.
fn assemble(instructions: &[Instruction]) -> Vec<u8> {
    let encode = |(index, instruction): (usize, &Instruction)| {
        let to = |target: usize| (2 * target).wrapping_sub(2 * index + 2) as u8;
        match *instruction {
            Work => [0x8b, 0x07],
            Padding => [0x66, 0x90],
            Call => [0xff, 0xd0],
            Return => [0xf3, 0xc3],
            Dispatch => [0xff, 0xe0],
            Jump(target) => [0xeb, to(target)],
            IfEqual(target) => [0x74, to(target)],
        }
    };
    instructions.iter().enumerate().flat_map(encode).collect()
}

/// The index of the instruction that ran, for a signal at the one with the index `at`.
fn running(instructions: &[Instruction], at: usize, skid: Skid) -> Option<usize> {
    let code = assemble(instructions);
    let start = std::hint::black_box(&code).as_ptr() as usize;
    match Skids::default().running(start..start + code.len(), 0, start + 2 * at, skid) {
        Running::At(pc) => Some((pc - start) / 2),
        Running::Entry => None,
    }
}

#[test]
fn straight_code_steps_back_unless_the_instruction_is_unfinished() {
    let code = [Work, Work, Call, Return];
    assert_eq!([0, 1, 3].map(|at| running(&code, at, EQUAL)), [None, Some(0), Some(2)]);
    assert_eq!([0, 1].map(|at| running(&code, at, Skid::NONE)), [Some(0), Some(1)]);
}

#[test]
fn a_loop_head_comes_from_the_end_of_the_loop() {
    let code = [Work, Work, Work, IfEqual(1), Return];
    assert_eq!(running(&code, 1, EQUAL), Some(3));
    assert_eq!(running(&code, 1, UNEQUAL), Some(0));
    assert_eq!(running(&[Work, IfEqual(0), Return], 0, EQUAL), Some(1));
}

#[test]
fn the_flags_tell_whether_guarded_code_was_skipped() {
    let code = [IfEqual(2), Work, Work, Return];
    assert_eq!([EQUAL, UNEQUAL].map(|skid| running(&code, 2, skid)), [Some(0), Some(1)]);
}

#[test]
fn nothing_comes_from_a_return_or_the_padding_after_it() {
    let code = [IfEqual(4), Return, Padding, Padding, Work, Return];
    assert_eq!(running(&code, 4, EQUAL), Some(0));
    assert_eq!(running(&[Dispatch, Return, Padding, Work], 3, EQUAL), Some(0));
}

#[test]
fn a_join_that_either_way_may_have_led_to_keeps_its_pc() {
    let diamond = [IfEqual(3), Work, Jump(4), Work, Work, Return];
    assert_eq!(running(&diamond, 4, EQUAL), Some(4));
    let slow_path = [IfEqual(4), Work, Work, Return, Work, Jump(2)];
    assert_eq!(running(&slow_path, 2, EQUAL), Some(2));
}
