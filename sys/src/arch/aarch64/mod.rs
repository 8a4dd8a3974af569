mod calls;
mod context;
mod entries;
pub(crate) mod guarded;
mod redirect;
pub(super) mod sleeps;

pub use redirect::redirect_calls;

use core::arch::asm;

pub use calls::{call_on_stack, syscall};
pub use context::{Context, Register};
pub use entries::{ENTRY_REGISTERS, SHOWS_ENTRIES, entry_key};

pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// Where a call leaves its return address, unless it pushes it.
pub const LINK: Option<Register> = Some(Register::LR);
/// No user address reaches this, unless a program asks for one or tags it.
pub const ADDRESS_LIMIT: usize = 1 << 48;
/// The ELF relocations that fill in the address of an imported function.
pub const IMPORT_RELOCATIONS: [u32; 2] = [1025, LAZY_RELOCATION];
/// The one that the loader may put off until the first call.
pub const LAZY_RELOCATION: u32 = 1026;
/// The one for a variable that starts out as a function's address.
pub const POINTER_RELOCATION: u32 = 257;

/// A counter that rises at a steady rate, and that is read without a system call.
#[inline(always)]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read it. The barrier keeps the read from being made early.
    unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}

/// A new thread inherits its creator's traps and rounding.
pub fn reset_float_control() {
    // SAFETY: it is the state that compiled code assumes.
    unsafe { asm!("msr fpcr, xzr", options(nostack, nomem)) };
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults, whatever its address.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// A return address as it was before anything signed it. Only the CPU knows which bits hold the
/// signature, since that depends on how the kernel was built.
#[inline(always)]
pub fn unsigned(mut address: usize) -> usize {
    const TAG: usize = 0xff << 56;
    // SAFETY: `xpaclri` changes only that register, and is a no-op on a CPU that cannot sign.
    unsafe {
        asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags))
    };
    address & !TAG
}

/// The pc, stack pointer and frame pointer of the calling function.
#[inline(always)]
pub fn here() -> (usize, usize, usize) {
    let (pc, sp, fp);
    // SAFETY: it only copies registers. To claim the link register makes the function save it.
    unsafe {
        asm!("adr x0, 2f", "2: mov x1, sp", "mov x2, x29",
            out("x0") pc, out("x1") sp, out("x2") fp, out("x30") _, options(nomem, preserves_flags));
    }
    (pc, sp, fp)
}

/// glibc's symbol version of today's `posix_spawn`.
pub(crate) const SPAWN_VERSION: &core::ffi::CStr = c"GLIBC_2.17";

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
        asm!(
            "svc #0",
            "cmp x0, #0",
            "b.le 2f",
            "mov x0, #0",
            "mov x8, #{set_tid_address}",
            "svc #0",
            "mov x0, #0",
            "mov x8, #{exit}",
            "svc #0",
            "2:",
            set_tid_address = const libc::SYS_set_tid_address,
            exit = const libc::SYS_exit,
            inout("x8") libc::SYS_clone => _,
            inlateout("x0") flags as isize => result,
            in("x1") 0usize,
            in("x2") tid,
            in("x3") 0usize,
            in("x4") cleared,
        );
    }
    result
}
