use super::*;

const RBX_SAVED: u8 = 0x83;
const RBP_SAVED: u8 = 0x86;
const RBP_RESTORED: u8 = 0xc6;
const IN_REGISTER: u8 = 0x09;
const REMEMBER: u8 = 0x0a;
const RECALL: u8 = 0x0b;
const CFA_REGISTER: u8 = 0x0d;
const CFA_EXPRESSION: u8 = 0x0f;
const AT_EXPRESSION: u8 = 0x10;
/// DWARF's numbers.
const RBX: u8 = 3;
const RBP: u8 = 6;
const RSP: u8 = 7;
const RIP: u8 = 16;

/// The rest of the common entry. On entry the CFA is rsp+8, and the return address is just below it.
pub const COMMON: &[u8] = &[1, 0x78, RIP, 1, 0x03, CFA, RSP, 8, 0x90, 1];

#[test]
fn each_instruction_of_a_frame_pointer_prologue_and_epilogue_finds_the_caller() {
    #[rustfmt::skip]
    let program = [
        advance(1), CFA_OFFSET, 16, RBP_SAVED, 2, //  0: push rbp
        advance(3), CFA_REGISTER, RBP,            //  1: mov rbp, rsp
        advance(20), CFA, RSP, 8, RBP_RESTORED,   // 23: leave
    ];
    let at = |offset, fp, words: &[usize]| caller(&program, offset, with_fp(fp), words);
    assert_eq!(at(0, CALLERS_FP, &[RETURN]), Some([RETURN, SP + 8, CALLERS_FP]));
    assert_eq!(at(1, CALLERS_FP, &[CALLERS_FP, RETURN]), Some([RETURN, SP + 16, CALLERS_FP]));
    assert_eq!(at(23, SP + 16, &[7, 7, CALLERS_FP, RETURN]), Some([RETURN, SP + 32, CALLERS_FP]));
    assert_eq!(at(24, CALLERS_FP, &[RETURN]), Some([RETURN, SP + 8, CALLERS_FP]));
}

#[test]
fn a_function_that_uses_rbp_for_its_own_ends_gives_the_callers_back() {
    #[rustfmt::skip]
    let program = [
        advance(1), CFA_OFFSET, 16, RBP_SAVED, 2, // 0: push rbp
        advance(1), CFA_OFFSET, 24, RBX_SAVED, 3, // 1: push rbx
        advance(4), CFA_OFFSET, 32,               // 2: sub rsp, 8
    ];
    let found = caller(&program, 30, with_fp(42), &[7, 9, CALLERS_FP, RETURN]);
    assert_eq!(found, Some([RETURN, SP + 32, CALLERS_FP]));
}

#[test]
fn code_after_an_early_return_has_the_remembered_row() {
    #[rustfmt::skip]
    let program = [
        advance(4), CFA_OFFSET, 24,           //  0: sub rsp, 16
        advance(10), REMEMBER, CFA_OFFSET, 8, // 10: add rsp, 16
        advance(1), RECALL,                   // 14: ret
    ];
    let at = |offset| caller(&program, offset, with_fp(1), &[11, 7, RETURN]);
    assert_eq!([at(14), at(15)], [Some([11, SP + 8, 1]), Some([RETURN, SP + 24, 1])]);
}

#[test]
fn a_plt_entry_is_left_by_its_expression() {
    // rsp + 8, and 8 more once the entry's `push` at byte 6 has run.
    let program = [CFA_EXPRESSION, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
    let at = |offset| caller(&program, offset, with_fp(1), &[11, RETURN]);
    assert_eq!([at(16), at(27)], [Some([11, SP + 8, 1]), Some([RETURN, SP + 16, 1])]);
}

#[test]
fn a_realigned_frame_keeps_its_cfa_in_memory() {
    // lea r10, [rsp+8]; and rsp, -32; push [r10-8]; push rbp; mov rbp, rsp; push r10
    let program = [CFA_EXPRESSION, 3, 0x76, 0x78, 0x06, AT_EXPRESSION, RBP, 2, 0x76, 0];
    let found = caller(&program, 30, with_fp(SP + 8), &[SP + 40, CALLERS_FP, RETURN, 7, RETURN]);
    assert_eq!(found, Some([RETURN, SP + 40, CALLERS_FP]));
}

#[test]
fn a_frame_that_is_addressed_from_rbx_needs_its_callee_to_have_saved_that() {
    // The loader's lazy-binding trampoline: push rbx; mov rbx, rsp; and rsp, -64
    let (program, words) = ([CFA, RBX, 16], [SP + 16, 7, 9, RETURN]);
    let saved = Cursor { auxiliary_at: SP, ..with_fp(1) };
    assert_eq!(caller(&program, 9, saved, &words), Some([RETURN, SP + 32, 1]));
    assert_eq!(caller(&program, 9, with_fp(1), &words), None);
}

#[test]
fn a_return_address_may_be_in_a_register() {
    // As in `vfork`, which pops it.
    let program = [CFA_OFFSET, 0, IN_REGISTER, RIP, RBP];
    assert_eq!(caller(&program, 1, with_fp(RETURN), &[]), Some([RETURN, SP, RETURN]));
}

#[test]
fn no_caller_is_made_up() {
    let (frame, words) = (with_fp(1), [RETURN; 2]);
    assert_eq!(caller(&[], 63, frame, &words), Some([RETURN, SP + 8, 1]));
    assert_eq!(caller(&[], 64, frame, &words), None, "past the function's end");
    assert_eq!(caller(&[CFA_OFFSET, 24], 0, frame, &words), None, "past the stack's end");
    assert_eq!(caller(&[0x3f], 0, frame, &words), None, "an unknown instruction");
    assert_eq!(caller(&[RECALL], 0, frame, &words), None, "nothing was remembered");
    assert_eq!(caller(&[UNDEFINED, RIP], 0, frame, &words), None, "a thread's first function");
}
