use super::*;

const FP_SAVED: u8 = 0x80 | 29;
const LR_SAVED: u8 = 0x80 | 30;
const FP_RESTORED: u8 = 0xc0 | 29;
const LR_RESTORED: u8 = 0xc0 | 30;
const SAVED_SIGNED_OFFSET: u8 = 0x11;
const TOGGLE_SIGNING: u8 = 0x2d;

/// The rest of the common entry. On entry the CFA is sp, and the return address is in x30.
pub const COMMON: &[u8] = &[4, 0x78, 30, 1, 0x03, CFA, 31, 0];

/// The link register is the stack's word with that index.
fn interrupted(link: usize, fp: usize) -> Cursor {
    Cursor { auxiliary_at: SP + link * WORD, ..with_fp(fp) }
}

fn signed(mut address: usize) -> usize {
    // SAFETY: `paciaz` changes only that register.
    unsafe { core::arch::asm!("hint #24", inout("x30") address) };
    address
}

#[test]
fn each_instruction_of_a_signing_prologue_and_epilogue_finds_the_caller() {
    #[rustfmt::skip]
    let program = [
        advance(1), TOGGLE_SIGNING,                           //  0: paciasp
        advance(1), CFA_OFFSET, 32, FP_SAVED, 4, LR_SAVED, 3, //  4: stp x29, x30, [sp, #-32]!
        advance(6), CFA_OFFSET, 0, FP_RESTORED, LR_RESTORED,  // 28: ldp x29, x30, [sp], #32
        advance(1), TOGGLE_SIGNING,                           // 32: autiasp
    ];
    for (offset, link) in [(0, RETURN), (4, signed(RETURN)), (32, signed(RETURN)), (36, RETURN)] {
        let found = caller(&program, offset, interrupted(0, CALLERS_FP), &[link]);
        assert_eq!(found, Some([RETURN, SP, CALLERS_FP]), "at {offset}");
    }
    let found = caller(&program, 8, interrupted(2, SP), &[CALLERS_FP, signed(RETURN), 7, 7]);
    assert_eq!(found, Some([RETURN, SP + 32, CALLERS_FP]));
}

#[test]
fn a_frame_may_be_addressed_from_a_record_in_its_middle() {
    let program = [CFA, 29, 32, FP_SAVED, 4, LR_SAVED, 3];
    let found = caller(&program, 8, with_fp(SP + 16), &[7, 7, CALLERS_FP, RETURN, 7, 7]);
    assert_eq!(found, Some([RETURN, SP + 48, CALLERS_FP]));
}

#[test]
fn what_the_plt_has_pushed_for_lazy_binding_is_left_too() {
    // x30 is at CFA + 8.
    let program = [CFA_OFFSET, 16, SAVED_SIGNED_OFFSET, 30, 0x7f];
    assert_eq!(caller(&program, 8, with_fp(1), &[7, 7, 7, RETURN]), Some([RETURN, SP + 32, 1]));
}

#[test]
fn no_caller_is_made_up() {
    assert_eq!(caller(&[], 8, with_fp(1), &[RETURN; 2]), None, "a caller's link register is gone");
    assert_eq!(caller(&[UNDEFINED, 30], 8, interrupted(0, 1), &[RETURN]), None, "a first function");
}
