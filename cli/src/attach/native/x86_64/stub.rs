//! The code that a borrowed thread runs. It ends as a signal's handler does, with a frame on the stack
//! from which the kernel restores all that the thread had.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use libc::{ucontext_t, user_regs_struct as Registers};

use super::INSTEAD;
use super::binaries::Binaries;
use super::tracee::{RESTART_FROM_BLOCK, Tracee, is_cut_short};

const RED_ZONE: u64 = 128;
const STACK_SIZE: usize = 1 << 20;
const MASK: usize = offset_of!(ucontext_t, uc_sigmask);
/// In an `xsave` area: where the kernel describes it, and where it says which parts it has.
const DESCRIPTION: usize = 464;
const PARTS: usize = 512;
const SHORTEST_STATE: usize = 576;
const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// The direction, trap and alignment flags, which a call expects to be clear.
const ODD_FLAGS: u64 = 1 << 10 | 1 << 8 | 1 << 18;

// It starts with the stack pointer at the frame, and rbx zero if it is to load without a new thread.
// The table after it has a mask, the sampling signal, six functions, and two strings.
std::arch::global_asm!(
    ".section .rodata.stacktick_stub, \"a\"",
    ".balign 8",
    ".globl STUB_START, STUB_END",
    ".hidden STUB_START, STUB_END",
    "STUB_START:",
    "mov eax, {sigprocmask}", "mov edi, {set_mask}", "lea rsi, [rip + 9f]", "lea rdx, [rsp + {mask}]", "mov r10d, 8", "syscall",
    // It may be on a coroutine's stack, so it maps one of its own.
    "mov r13, rsp", "mov eax, {mmap}", "xor edi, edi", "mov esi, {stack_size}", "mov edx, {access}", "mov r10d, {kind}",
    "mov r8, -1", "xor r9d, r9d", "syscall", "test rax, rax", "js 7f", "mov r14, rax", "lea rsp, [rax + {stack_size}]",
    // errno is kept.
    "call [rip + 9f + 16]", "mov r12, rax", "mov ebp, [rax]",
    "test ebx, ebx", "jnz 2f", "call 5f", "jmp 3f",
    "2:", "push rax", "push rax", "mov rdi, rsp", "xor esi, esi", "lea rdx, [rip + 4f]", "call [rip + 9f + 24]", "pop rcx", "pop rcx",
    "3:", "mov [r12], ebp", "mov rsp, r13", "mov eax, {munmap}", "mov rdi, r14", "mov esi, {stack_size}", "syscall",
    "7:", "mov eax, {sigreturn}", "syscall",
    // The new thread detaches itself.
    "4:", "push rax", "call [rip + 9f + 32]", "mov rdi, rax", "call [rip + 9f + 40]", "pop rcx",
    // dlsym(dlopen(path), name)(signal)
    "5:", "push rax", "lea rdi, [rip + 9f + 64 + {name_size}]", "mov esi, {now}", "call [rip + 9f + 48]", "test rax, rax", "jz 6f",
    "mov rdi, rax", "lea rsi, [rip + 9f + 64]", "call [rip + 9f + 56]", "test rax, rax", "jz 6f",
    "mov edi, [rip + 9f + 8]", "call rax",
    "6:", "pop rcx", "ret",
    ".balign 8",
    "9:",
    "STUB_END:",
    ".text",
    sigprocmask = const libc::SYS_rt_sigprocmask,
    sigreturn = const libc::SYS_rt_sigreturn,
    mmap = const libc::SYS_mmap,
    munmap = const libc::SYS_munmap,
    stack_size = const STACK_SIZE,
    access = const libc::PROT_READ | libc::PROT_WRITE,
    kind = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK,
    set_mask = const libc::SIG_SETMASK,
    now = const libc::RTLD_NOW,
    mask = const MASK,
    name_size = const ENTRY.len(),
);

unsafe extern "C" {
    static STUB_START: u8;
    static STUB_END: u8;
}

const ENTRY: &[u8] = b"stacktick_attach\0";

pub struct Stub {
    address: u64,
    bytes: Vec<u8>,
    can_start_thread: bool,
}

impl Stub {
    pub fn new(binaries: &Binaries, library: &Path, signal: i32) -> Result<Self> {
        let find =
            |names: &[&str]| names.iter().find_map(|name| Some(binaries.symbol(name)?.start));
        let needed = |names| {
            find(names).with_context(|| format!("its C library has no {}; {INSTEAD}", names[0]))
        };
        // A `setuid` in another thread holds a lock that we need, until each thread has taken a signal.
        let open = [libc::SIGSEGV, libc::SIGBUS, if binaries.is_musl { 34 } else { 33 }];
        let mask = open.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
        let [create, own, detach] =
            ["pthread_create", "pthread_self", "pthread_detach"].map(|it| find(&[it]).unwrap_or(0));
        // Before glibc 2.34 a program may be without the libraries for threads and for `dlopen`.
        let (open, look_up) =
            (needed(&["dlopen", "__libc_dlopen_mode"])?, needed(&["dlsym", "__libc_dlsym"])?);
        let table = [
            mask,
            signal as u64,
            needed(&["__errno_location"])?,
            create,
            own,
            detach,
            open,
            look_up,
        ];
        // SAFETY: the two labels bound the code above.
        let code = unsafe {
            std::slice::from_raw_parts(
                &raw const STUB_START,
                (&raw const STUB_END).addr() - (&raw const STUB_START).addr(),
            )
        };
        let bytes = [
            code,
            table.map(u64::to_le_bytes).as_flattened(),
            ENTRY,
            library.as_os_str().as_bytes(),
            b"\0",
        ]
        .concat();
        let address = binaries.slack(bytes.len()).with_context(|| {
            format!("its binaries have no room for the code that loads; {INSTEAD}")
        })?;
        Ok(Self { address, bytes, can_start_thread: create != 0 && detach != 0 })
    }

    pub fn run(&self, tracee: Tracee, binaries: &Binaries, is_alone: bool) -> Result<()> {
        let (old, mut state) = (tracee.registers, tracee.vector_state()?);
        let saved = saved_state(&state);
        let state_at = (old.rsp - RED_ZONE - saved.len() as u64 - 8) / 64 * 64;
        let frame_at = (state_at - size_of::<ucontext_t>() as u64) / 16 * 16;
        tracee.write(state_at, &saved)?;
        tracee.write(frame_at, &frame(&old, state_at))?;
        tracee.write(self.address, &self.bytes)?;
        let rbx = (!is_alone && self.can_start_thread).into();
        // From this one step on, the thread finds its own way back.
        tracee.set_registers(&Registers {
            rip: self.address,
            rsp: frame_at,
            rbx,
            orig_rax: u64::MAX,
            eflags: old.eflags & !ODD_FLAGS,
            ..old
        })?;
        let is_back =
            |it: &Registers| it.orig_rax as i64 == libc::SYS_rt_sigreturn && it.rsp == frame_at;
        if tracee.run_until(is_back).is_none() || !is_cut_short(&old) {
            return Ok(());
        }
        // We can do better than the frame: a sleep keeps its deadline, and a signal that has come
        // meanwhile ends the call.
        let mask = binaries.memory.read::<u64>(frame_at + MASK as u64).context("it has ended")?;
        let number = if old.rax as i64 == RESTART_FROM_BLOCK {
            libc::SYS_restart_syscall as u64
        } else {
            old.orig_rax
        };
        if tracee.set_vector_state(&mut state).and_then(|()| tracee.set_mask(mask)).is_ok() {
            tracee.set_registers(&Registers { orig_rax: number, ..old })?;
            tracee.leave_in_call();
        }
        Ok(())
    }
}

/// The kernel takes an area only if it is no larger than the thread's own, so it ends with the last
/// part that is in use.
fn saved_state(state: &[u8]) -> Vec<u8> {
    let parts = u64::from_le_bytes(std::array::from_fn(|index| state[PARTS + index]));
    let end_of = |part| {
        // SAFETY: every CPU that has `xsave` has this leaf.
        #[allow(unused_unsafe)]
        let place = unsafe { std::arch::x86_64::__cpuid_count(0xd, part) };
        (place.ebx + place.eax) as usize
    };
    let size =
        (2..64).filter(|part| parts >> part & 1 != 0).map(end_of).fold(SHORTEST_STATE, usize::max);
    let mut saved = [&state[..size], &MAGIC[1].to_le_bytes()].concat();
    let description =
        [MAGIC[0], size as u32 + 4, parts as u32 | 3, (parts >> 32) as u32, size as u32];
    saved[DESCRIPTION..PARTS].fill(0);
    saved[DESCRIPTION..][..size_of_val(&description)]
        .copy_from_slice(description.map(u32::to_le_bytes).as_flattened());
    saved
}

/// A `ucontext_t`, without the mask, which the stub fills in.
fn frame(old: &Registers, state_at: u64) -> Vec<u8> {
    const HAS_XSAVE_AND_SS: u64 = 7;
    /// The kernel ignores a signal stack with such flags, and so leaves the thread's as it is.
    const NO_STACK_FLAGS: u64 = 4;
    const CALL_LENGTH: u64 = 2;
    let (rax, rip) =
        if is_cut_short(old) { (old.orig_rax, old.rip - CALL_LENGTH) } else { (old.rax, old.rip) };
    let Registers {
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rdi,
        rsi,
        rbp,
        rbx,
        rdx,
        rcx,
        rsp,
        eflags,
        cs,
        ss,
        ..
    } = *old;
    let header = [HAS_XSAVE_AND_SS, 0, 0, NO_STACK_FLAGS, 0];
    let registers = [
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rdi,
        rsi,
        rbp,
        rbx,
        rdx,
        rax,
        rcx,
        rsp,
        rip,
        eflags,
        cs | ss << 48,
    ];
    header
        .into_iter()
        .chain(registers)
        .chain([0, 0, 0, 0, state_at])
        .flat_map(u64::to_le_bytes)
        .collect()
}
