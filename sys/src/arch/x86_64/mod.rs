mod calls;
mod context;
mod entries;
pub(crate) mod guarded;
mod redirect;
pub(super) mod sleeps;

pub use redirect::redirect_calls;

use core::arch::asm;
use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch, _rdtsc};

pub use calls::{call_on_stack, syscall};
pub use context::{Context, Register};
pub use entries::{ENTRY_REGISTERS, SHOWS_ENTRIES, entry_key};

pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// Where a call leaves its return address, unless it pushes it.
pub const LINK: Option<Register> = None;
/// No user address reaches this, unless a program asks for one.
pub const ADDRESS_LIMIT: usize = 1 << 47;
/// The ELF relocations that fill in the address of an imported function.
pub const IMPORT_RELOCATIONS: [u32; 2] = [6, LAZY_RELOCATION];
/// The one that the loader may put off until the first call.
pub const LAZY_RELOCATION: u32 = 7;
/// The one for a variable that starts out as a function's address.
pub const POINTER_RELOCATION: u32 = 1;

/// A counter that rises at a steady rate, and that is read without a system call.
#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { _rdtsc() }
}

/// A new thread inherits its creator's traps and rounding.
pub fn reset_float_control() {
    const DEFAULT: u32 = 0x1f80;
    // SAFETY: it is the state that compiled code assumes.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &DEFAULT, options(nostack, readonly)) };
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults, whatever its address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

/// A return address as it was before anything signed it.
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    address
}

/// The pc, stack pointer and frame pointer of the calling function.
#[inline(always)]
pub fn here() -> (usize, usize, usize) {
    let (pc, sp, fp);
    // SAFETY: it only copies registers.
    unsafe {
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") pc, out("rcx") sp, out("rdx") fp, options(nomem, preserves_flags));
    }
    (pc, sp, fp)
}

/// glibc's symbol version of today's `posix_spawn`.
pub(crate) const SPAWN_VERSION: &core::ffi::CStr = c"GLIBC_2.15";

/// Goes on in a new thread, on the same stack and thread-local storage, and ends the old one, which
/// touches neither again. Returns 0, or a negative `errno` on the old thread.
///
/// # Safety
/// Every signal must be blocked. The kernel writes the new id to `tid`, and clears `cleared` when
/// the new thread ends, if the flags say so.
pub(crate) unsafe fn clone_in_place(flags: usize, tid: usize, cleared: usize) -> isize {
    let result;
    // SAFETY: the caller's promise. The old thread uses only registers until it ends.
    unsafe {
        core::arch::asm!(
            "syscall",
            "test rax, rax",
            "jle 2f",
            "xor edi, edi",
            "mov eax, {set_tid_address}",
            "syscall",
            "mov eax, {exit}",
            "syscall",
            "2:",
            set_tid_address = const libc::SYS_set_tid_address,
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone as isize => result,
            inout("rdi") flags => _,
            in("rsi") 0,
            in("rdx") tid,
            in("r10") cleared,
            in("r8") 0,
            out("rcx") _,
            out("r11") _,
        );
    }
    result
}
