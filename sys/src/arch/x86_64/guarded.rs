//! Accesses that a fault handler can make fail: see `landings.rs`.

use core::arch::asm;

macro_rules! guarded {
    ($instruction:literal, $($operands:tt)*) => {{
        let succeeded: u32;
        asm!(
            concat!("2: ", $instruction),
            "3:",
            ".pushsection .text.stacktick_landings, \"ax\", @progbits",
            "4: xor {succeeded:e}, {succeeded:e}",
            "jmp 3b",
            ".popsection",
            ".pushsection stacktick_guarded, \"aR\", @progbits",
            ".balign 4",
            ".long 2b - .",
            ".long 4b - .",
            ".popsection",
            succeeded = inout(reg) 1u32 => succeeded,
            $($operands)*
        );
        succeeded != 0
    }};
}

macro_rules! load {
    ($name:ident, $instruction:literal) => {
        #[inline(always)]
        pub fn $name(address: usize) -> Option<u64> {
            let value;
            // SAFETY: the load is invisible to the compiler and writes no memory. If it faults,
            // either the handler resumes at its landing or the process ends.
            let succeeded = unsafe {
                guarded!($instruction, address = in(reg) address, value = lateout(reg) value,
                    options(nostack, readonly))
            };
            succeeded.then_some(value)
        }
    };
}
load!(load_8, "movzx {value:e}, byte ptr [{address}]");
load!(load_16, "movzx {value:e}, word ptr [{address}]");
load!(load_32, "mov {value:e}, dword ptr [{address}]");
load!(load_64, "mov {value}, qword ptr [{address}]");

pub fn copy(address: usize, into: &mut [u8]) -> bool {
    // SAFETY: it writes only to `into`, and a fault ends as for a load.
    unsafe {
        guarded!("rep movsb", inout("rsi") address => _, inout("rdi") into.as_mut_ptr() => _,
            inout("rcx") into.len() => _, options(nostack))
    }
}

/// # Safety
/// The word must be the caller's to change, if it holds `old`.
pub unsafe fn compare_and_store(address: usize, old: usize, new: usize) -> bool {
    let found: usize;
    // SAFETY: the caller's promise, and a fault ends as for a load.
    let succeeded = unsafe {
        guarded!("lock cmpxchg qword ptr [{address}], {new}", address = in(reg) address,
            new = in(reg) new, inout("rax") old => found, options(nostack))
    };
    succeeded && found == old
}
