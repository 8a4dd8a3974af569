//! Accesses that a fault handler can make fail: see `landings.rs`.

use core::arch::asm;

/// The instructions at the `labels` may fault.
macro_rules! guarded {
    ([$($line:literal),*], $labels:literal, $($operands:tt)*) => {{
        let succeeded: u32;
        asm!(
            $($line,)*
            "3:",
            ".pushsection .text.stacktick_landings, \"ax\", @progbits",
            ".balign 4",
            "4: mov {succeeded:w}, wzr",
            "b 3b",
            ".popsection",
            ".pushsection stacktick_guarded, \"aR\", @progbits",
            ".balign 4",
            concat!(".irp access, ", $labels),
            ".long \\access - .",
            ".long 4b - .",
            ".endr",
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
                guarded!(["2:", $instruction], "2b", address = in(reg) address,
                    value = lateout(reg) value, options(nostack, readonly, preserves_flags))
            };
            succeeded.then_some(value)
        }
    };
}
load!(load_8, "ldrb {value:w}, [{address}]");
load!(load_16, "ldrh {value:w}, [{address}]");
load!(load_32, "ldr {value:w}, [{address}]");
load!(load_64, "ldr {value}, [{address}]");

pub fn copy(address: usize, into: &mut [u8]) -> bool {
    let (words, rest) = into.as_chunks_mut::<8>();
    let mut from = address;
    for word in words {
        let Some(value) = load_64(from) else { return false };
        (*word, from) = (value.to_le_bytes(), from.wrapping_add(8));
    }
    for byte in rest {
        let Some(value) = load_8(from) else { return false };
        (*byte, from) = (value as u8, from.wrapping_add(1));
    }
    true
}

/// # Safety
/// The word must be the caller's to change, if it holds `old`.
pub unsafe fn compare_and_store(address: usize, old: usize, new: usize) -> bool {
    let found: usize;
    // SAFETY: the caller's promise, and a fault ends as for a load.
    let succeeded = unsafe {
        guarded!(
            [
                "2: ldaxr {found}, [{address}]",
                "cmp {found}, {old}",
                "b.ne 3f",
                "5: stlxr {failed:w}, {new}, [{address}]",
                "cbnz {failed:w}, 2b"
            ],
            "2b, 5b", address = in(reg) address, old = in(reg) old, new = in(reg) new,
            found = out(reg) found, failed = out(reg) _, options(nostack))
    };
    succeeded && found == old
}
