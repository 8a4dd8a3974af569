//! Steps by `.eh_frame` rules over synthetic stacks, each with the instructions that it models.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;

use stacktick_sys::replay::{self, Sparse};

use super::*;
use crate::eh_frame;

const RULES_AT: usize = 0x1000_0000;
const FUNCTION: usize = 0x1000_4000;
const SP: usize = 0x7000_0000;
const RETURN: usize = 0x2000_1234;
const CALLERS_FP: usize = 0x7000_5550;

const fn advance(units: u8) -> u8 {
    0x40 | units
}
const UNDEFINED: u8 = 0x07;
const CFA: u8 = 0x0c;
const CFA_OFFSET: u8 = 0x0e;

/// An `.eh_frame_hdr`, a common entry, and the entry of one function of 64 bytes.
fn section(program: &[u8]) -> Vec<u8> {
    let sized = |body: Vec<u8>| [&(body.len() as u32).to_le_bytes()[..], &body].concat();
    let common = sized([&[0, 0, 0, 0, 1, b'z', b'R', 0], cpu::COMMON].concat());
    let fields = [common.len() as u32 + 4, FUNCTION as u32, 64].map(u32::to_le_bytes);
    let function = sized([fields.as_flattened(), &[0], program].concat());
    let table = [0, 1, (FUNCTION - RULES_AT) as u32, 20 + common.len() as u32];
    [&[1, 0x1b, 0x03, 0x3b], table.map(u32::to_le_bytes).as_flattened(), &common, &function]
        .concat()
}

/// The caller's pc, stack pointer and frame pointer, for a frame at `offset` whose stack holds
/// `words`. If the row fits in a cached rule, that must agree.
fn caller(program: &[u8], offset: usize, frame: Cursor, words: &[usize]) -> Option<[usize; 3]> {
    let stack = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let memory = Box::leak(Box::new(Sparse(vec![(RULES_AT, section(program)), (SP, stack)])));
    replay::with(memory, || {
        let frame = Cursor { pc: FUNCTION + offset, ..frame };
        let row = eh_frame::find_row(RULES_AT, RULES_AT..FUNCTION + 4096, frame.pc)?.row;
        let registers = |caller: Cursor| [caller.pc, caller.sp, caller.fp];
        let by_row = frame.caller_by_row(&row).map(registers);
        if let Some(rule) = rule::pack(&row).map(Rule) {
            let (mut moved, from) =
                (frame, if rule.way() == Way::FromSp { frame.sp } else { frame.fp });
            assert_eq!(moved.leave(from, rule).map(|()| registers(moved)), by_row, "{row:?}");
        }
        by_row
    })
}

fn with_fp(fp: usize) -> Cursor {
    Cursor::at_return(0, SP, fp)
}
