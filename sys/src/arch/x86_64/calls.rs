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
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], lateout("rcx") _, lateout("r11") _, options(nostack));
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
    naked_asm!("push rbp", "mov rbp, rsp", "mov rsp, rdx", "call rsi", "leave", "ret")
}

/// The body of a naked function that stands in for another without leaving a frame, for those
/// that look at their return address or take variable arguments. `$choose` gets the first
/// argument, and returns the function to jump to.
#[macro_export]
macro_rules! detour {
    ($choose:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".irp saved, rax, rdi, rsi, rdx, rcx, r8, r9",
            "push \\saved",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "call {choose}",
            "mov r11, rax",
            ".irp saved, r9, r8, rcx, rdx, rsi, rdi, rax",
            "pop \\saved",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp r11",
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
            "push rax",
            ".cfi_adjust_cfa_offset 8",
            "call {prepare}",
            "pop rcx",
            ".cfi_adjust_cfa_offset -8",
            "mov rdi, rdx",
            "jmp rax",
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
        // The five in registers take the return address's place, next to those on the stack.
        core::arch::naked_asm!(
            "pop r11",
            ".irp argument, r9, r8, rcx, rdx, rsi",
            "push \\argument",
            ".endr",
            "mov rsi, rsp",
            "push r11",
            "call {function}",
            "pop r11",
            "add rsp, 40",
            "push r11",
            "ret",
            function = sym $function,
        )
    };
}
