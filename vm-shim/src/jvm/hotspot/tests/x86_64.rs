//! A stopped thread's registers.

use nix::sys::ptrace;
use nix::unistd::Pid;
use stacktick_unwind::arch::{Context, Register};

/// With the thread pointer.
pub fn of(thread: Pid) -> (Context, usize) {
    let it = ptrace::getregs(thread).unwrap();
    let mut context = Context::of_frame(it.rip as usize, 0, 0);
    let low = [it.rax, it.rcx, it.rdx, it.rbx, it.rsp, it.rbp, it.rsi, it.rdi];
    let high = [it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15];
    for (number, value) in (0..).zip(low.into_iter().chain(high)) {
        context.set(Register(number), value as usize);
    }
    (context, it.fs_base as usize)
}
