//! The analyses, on x86-64 code.

use crate::Cursor;
use crate::arch::Register;
use crate::code::*;
use crate::eh_frame::{Cfa, Saved};

mod lookahead {
    use super::*;

    const RETURN_ADDRESS: usize = 0xca11;
    const CALLER_FP: usize = 0xf00;

    /// Runs `code` with the stack pointer `depth` words below the return address.
    fn caller(code: &[u8], depth: usize, fp: usize) -> (Stop, usize, usize) {
        let stack = std::hint::black_box([1, 2, CALLER_FP, RETURN_ADDRESS, 5]);
        let address = |index: usize| &raw const stack[index] as usize;
        let cursor = Cursor::at_return(code.as_ptr() as usize, address(3 - depth), fp);
        let mut ahead =
            Lookahead::new(&cursor, cursor.pc..cursor.pc + code.len(), Branches::FallThrough);
        let stop = ahead.run(&mut 10);
        let caller = if stop == Stop::Entered { ahead.caller_of_entered() } else { ahead.caller() };
        let caller = caller.unwrap();
        assert_eq!(caller.sp, address(4));
        (stop, caller.pc, caller.fp)
    }

    #[test]
    fn every_point_of_an_epilogue_leads_to_the_caller() {
        // add rsp, 16; pop rbp; cmp rsp, [r15+0x28]; ja +0; ret
        let code = [0x48, 0x83, 0xc4, 16, 0x5d, 0x49, 0x3b, 0x67, 0x28, 0x77, 0, 0xc3];
        for (offset, depth, fp) in [(0, 3, 7), (4, 1, 7), (5, 0, CALLER_FP), (11, 0, CALLER_FP)] {
            assert_eq!(
                caller(&code[offset..], depth, fp),
                (Stop::Return, RETURN_ADDRESS, CALLER_FP)
            );
        }
    }

    #[test]
    fn every_point_of_a_prologue_leads_to_the_caller() {
        // push rbp; mov rbp, rsp; nop
        let code = [0x55, 0x48, 0x89, 0xe5, 0x90];
        for (offset, depth) in [(0, 0), (1, 1)] {
            let found = caller(&code[offset..], depth, CALLER_FP);
            assert_eq!(found, (Stop::Entered, RETURN_ADDRESS, CALLER_FP));
        }
    }
}

mod inference {
    use std::hint::black_box;

    use super::*;

    const RETURN: u8 = 0xc3;
    const TRAP: u8 = 0xcc;

    /// For a frame that stands at `code[at..]`, after a call, on a stack of zeros.
    fn row(code: &[u8], at: usize) -> Option<(Cfa, Saved)> {
        let (code, stack) = (black_box([code, &[TRAP; 16]].concat()), black_box([0_usize; 32]));
        let bounds = code.as_ptr_range().start as usize..code.as_ptr_range().end as usize;
        let sp = stack.as_ptr() as usize;
        match infer(&Cursor::at_return(bounds.start + at, sp, sp + 64), &bounds)? {
            Inference::Row(row) => Some((row.cfa, row.fp)),
            _ => panic!("there is no row"),
        }
    }

    #[test]
    fn loops_and_dead_ends_are_left() {
        // top: je out; jmp top; out: jne trap; add rsp, 16; pop rbp; ret; trap:
        let code = [0x74, 2, 0xeb, 0xfc, 0x75, 6, 0x48, 0x83, 0xc4, 16, 0x5d, RETURN];
        assert_eq!(row(&code, 2), Some((Cfa::Register(Register::SP, 32), Saved::At(-16))));
        assert_eq!(row(&[0xeb, 0xfe], 0), None);
    }

    #[test]
    fn a_frame_of_unknown_size_is_left_by_its_pointer() {
        // sub rsp, rax; leave; ret
        let found = row(&[0x48, 0x29, 0xc4, 0xc9, RETURN], 0);
        assert_eq!(found, Some((Cfa::Register(Register::FP, 16), Saved::At(-16))));
    }

    #[test]
    fn a_call_that_may_never_return_does_not_lead_into_the_next_function() {
        // call callee; push rbx; pop rbx; ret; callee:
        let calling =
            |callee: &[u8]| row(&[&[0xe8, 3, 0, 0, 0, 0x53, 0x5b, RETURN], callee].concat(), 5);
        let frameless = (Cfa::Register(Register::SP, 8), Saved::Unchanged);
        assert_eq!(calling(&[RETURN]), Some(frameless));
        assert_eq!(calling(&[0xeb, 0xfe]), None);
        // jmp [rip]
        assert_eq!(calling(&[0xff, 0x25, 0, 0, 0, 0]), None);
    }
}

mod copies {
    use std::hint::black_box;

    use super::*;

    const CALL: [u8; 5] = [0xe8, 0, 0, 0, 0];
    const SLOT: Home = Home::Stack(8);

    /// The variable is in `SLOT` at a call that follows `code`, and absent at any other.
    fn traced(code: &[u8]) -> Option<Home> {
        let code = [code, &CALL, &[0xf4; 16]].concat();
        let (start, end) = (code.as_ptr() as usize, code.as_ptr() as usize + code.len() - 16);
        trace_variable(
            start,
            start..end,
            |pc| {
                if pc == end { AtCall::In(SLOT) } else { AtCall::Absent }
            },
        )
    }

    #[test]
    fn copies_are_undone() {
        assert_eq!(traced(&[]), Some(SLOT));
        // mov r10d, r9d; mov [rsp+8], r10d
        assert_eq!(traced(&[0x45, 0x8b, 0xd1, 0x44, 0x89, 0x54, 0x24, 8]), Some(Home::Register(9)));
        // mov rax, [rsp+0x100]; mov [rsp+8], rax; xor eax, eax
        let code = [0x48, 0x8b, 0x84, 0x24, 0, 1, 0, 0, 0x48, 0x89, 0x44, 0x24, 8, 0x33, 0xc0];
        assert_eq!(traced(&code), Some(Home::Stack(0x100)));
    }

    #[test]
    fn a_value_that_is_made_on_the_way_is_not_traced() {
        let store = [0x48, 0x89, 0x44, 0x24, 8];
        // mov eax, [rsi+12]; shl rax, 3; sub rsp, 8
        for maker in [&[0x8b, 0x46, 12][..], &[0x48, 0xc1, 0xe0, 3], &[0x48, 0x83, 0xec, 8]] {
            assert_eq!(traced(&[maker, &store].concat()), None, "{maker:x?}");
        }
    }

    #[test]
    fn a_poll_serves_as_well_as_a_call() {
        // mov r8, rbx; test [r10], eax
        let code = black_box([0x49_u8, 0x89, 0xd8, 0x41, 0x85, 0x02, 0xf4, 0xf4]);
        let start = code.as_ptr() as usize;
        let home = trace_variable(start, start..start + 6, |pc| {
            if pc == start + 3 { AtCall::In(Home::Register(8)) } else { AtCall::Absent }
        });
        assert_eq!(home, Some(Home::Register(3)));
    }

    #[test]
    fn the_result_of_a_plain_call_is_not_traced() {
        let trace = |source: u8| {
            // call; mov [rsp+8], SOURCE; call
            let code = [&CALL[..], &[0x48, 0x89, 0x44 | source << 3, 0x24, 8], &CALL].concat();
            let start = code.as_ptr() as usize;
            let end = start + code.len();
            trace_variable(start, start..end, |pc| {
                if pc == end { AtCall::In(SLOT) } else { AtCall::Silent }
            })
        };
        assert_eq!((trace(0), trace(3)), (None, Some(Home::Register(3))));
    }

    #[test]
    fn a_value_is_followed_through_vector_registers() {
        let store = [0x48, 0x89, 0x44, 0x24, 8];
        let cases: [(&[u8], Home); 5] = [
            // movq rax, xmm1
            (&[0x66, 0x48, 0x0f, 0x7e, 0xc8], Home::Vector(1)),
            // vmovd eax, xmm9
            (&[0xc5, 0x79, 0x7e, 0xc8], Home::Vector(9)),
            // vmovq rax, xmm17
            (&[0x62, 0xe1, 0xfd, 0x08, 0x7e, 0xc8], Home::Vector(17)),
            // vmovd xmm0, r10d; vmovaps xmm1, xmm0; vmovd eax, xmm1
            (
                &[0xc4, 0xc1, 0x79, 0x6e, 0xc2, 0xc5, 0xf8, 0x28, 0xc8, 0xc5, 0xf9, 0x7e, 0xc8],
                Home::Register(10),
            ),
            // vmovsd xmm1, [rsp+16]; vmovd eax, xmm1
            (&[0xc5, 0xfb, 0x10, 0x4c, 0x24, 16, 0xc5, 0xf9, 0x7e, 0xc8], Home::Stack(16)),
        ];
        for (code, home) in cases {
            assert_eq!(traced(&[code, &store].concat()), Some(home), "{code:x?}");
        }
        // vmovsd [rsp+8], xmm16
        assert_eq!(traced(&[0x62, 0xe1, 0xff, 0x08, 0x11, 0x44, 0x24, 1]), Some(Home::Vector(16)));
    }

    #[test]
    fn loops_and_dead_ends_are_left() {
        // top: je +7; jne end; call; jmp top; end:
        let code = [&[0x74, 2, 0x75, 7][..], &CALL, &[0xeb, 0xf5]].concat();
        assert_eq!(traced(&code), Some(SLOT));
        assert_eq!(traced(&[0xeb, 0xfe]), None);
    }
}
