//! Calls that the compiler cannot make.

use core::arch::{asm, naked_asm};

/// A system call that leaves `errno` alone and that nobody can interpose. An error is negative.
///
/// # Safety
/// The arguments must be what the kernel expects of that call.
#[inline]
pub unsafe fn syscall(number: i64, arguments: [usize; 4]) -> isize {
    let result;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        asm!("svc #0", in("x8") number, inlateout("x0") arguments[0] as isize => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3], options(nostack));
    }
    result
}

/// Calls `function(argument)` with the stack pointer at `top`.
///
/// # Safety
/// `top` must be the 16-byte aligned end of enough memory that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: usize,
    function: extern "C" fn(usize),
    top: usize,
) {
    naked_asm!(
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        "ret",
    )
}

/// The body of a naked function that stands in for another without leaving a frame, for those
/// that look at their return address or take variable arguments. `$choose` gets the first
/// argument, and returns the function to jump to.
#[macro_export]
macro_rules! detour {
    ($choose:path) => {
        // A library that guards its entry points allows a jump only through x16 or x17.
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-80]!",
            ".cfi_def_cfa_offset 80",
            ".cfi_offset x29, -80",
            ".cfi_offset x30, -72",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "stp x2, x3, [sp, #32]",
            "stp x4, x5, [sp, #48]",
            "stp x6, x7, [sp, #64]",
            "bl {choose}",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]",
            "ldp x2, x3, [sp, #32]",
            "ldp x4, x5, [sp, #48]",
            "ldp x6, x7, [sp, #64]",
            "ldp x29, x30, [sp], #80",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

/// The body of a naked thread routine that leaves no frame. `$prepare` gets the argument, and
/// returns a C struct of the real routine and its argument.
#[macro_export]
macro_rules! become_call {
    ($prepare:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            "bl {prepare}",
            "mov x16, x0",
            "mov x0, x1",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            prepare = sym $prepare,
        )
    };
}

/// The body of a naked function like `execl`, whose arguments after the first are a list of
/// pointers. `$function` gets the first argument and that list as an array.
#[macro_export]
macro_rules! gather_arguments {
    ($function:path) => {
        // The seven in registers go just below those on the stack.
        core::arch::naked_asm!(
            "stp x29, x30, [sp, #-80]!",
            "mov x29, sp",
            "str x1, [sp, #24]",
            "stp x2, x3, [sp, #32]",
            "stp x4, x5, [sp, #48]",
            "stp x6, x7, [sp, #64]",
            "add x1, sp, #24",
            "bl {function}",
            "ldp x29, x30, [sp], #80",
            "ret",
            function = sym $function,
        )
    };
}
