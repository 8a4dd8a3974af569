//! One thread, stopped through ptrace.

use std::ffi::{c_int, c_uint, c_void};
use std::{io, mem};

use anyhow::{Result, bail};
use libc::user_regs_struct as Registers;

use crate::attach::Target;

/// The kernel's own results, which say how a system call is to be taken up again.
pub const RESTART_UNLESS_HANDLED: i64 = -514;
pub const RESTART_FROM_BLOCK: i64 = -516;
const RESTARTS: [i64; 4] = [-512, -513, RESTART_UNLESS_HANDLED, RESTART_FROM_BLOCK];
const NT_X86_XSTATE: usize = 0x202;
const LARGEST_STATE: usize = 1 << 15;
const AT_SYSTEM_CALL: c_int = libc::SIGTRAP | 0x80;

/// Dropping it lets the thread go on.
pub struct Tracee {
    tid: libc::pid_t,
    /// As it was stopped.
    pub registers: Registers,
    /// One of its own that it was about to get.
    signal: c_int,
}

/// Whether the thread was in a system call that it has yet to finish.
pub fn is_cut_short(registers: &Registers) -> bool {
    registers.orig_rax as i64 >= 0 && RESTARTS.contains(&(registers.rax as i64))
}

impl Tracee {
    /// `None` if the thread has ended, or was about to take a signal.
    pub fn stop(target: &Target, tid: u32) -> Result<Option<Self>> {
        // SAFETY: all zeros are valid registers.
        let mut tracee = Self { tid: tid as _, registers: unsafe { mem::zeroed() }, signal: 0 };
        if let Err(error) = tracee.tell(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACESYSGOOD as usize)
        {
            // The kernel refuses a thread that is ending, or that has a tracer, in the same words.
            let is_forbidden = target.read(&format!("task/{tid}/status")).is_ok_and(|status| {
                status.contains("TracerPid:\t0\n")
                    && std::fs::File::open(format!("/proc/{tid}/mem"))
                        .is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
            });
            return if is_forbidden { Err(target.refusal(error)) } else { Ok(None) };
        }
        let _ = tracee.tell(libc::PTRACE_INTERRUPT, 0, 0);
        let Some(status) = tracee.await_interruption() else { return Ok(None) };
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, _) => Ok(None),
            (_, libc::SIGTRAP) => Ok(Some(tracee)),
            _ => bail!("it is stopped; let it go on, as with `kill -CONT {}`", target.pid),
        }
    }

    /// Gives the status of the stop, unless the thread ends.
    fn await_interruption(&mut self) -> Option<c_int> {
        let status = self.wait()?;
        self.signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
        self.registers = self.read_registers().ok()?;
        let (number, result) = (self.registers.orig_rax as i64, self.registers.rax as i64);
        // A stop makes `epoll_wait` and a few others fail. With this result they do so only for a handler.
        if number >= 0 && number != libc::SYS_close && result == -i64::from(libc::EINTR) {
            self.registers.rax = RESTART_UNLESS_HANDLED as u64;
            self.set_registers(&self.registers).ok()?;
        }
        Some(status)
    }

    /// Lets go of a thread that is entering a system call. To detach right there would cut the call short.
    pub fn leave_in_call(mut self) {
        let _ = self.tell(libc::PTRACE_INTERRUPT, 0, 0);
        if self.tell(libc::PTRACE_CONT, 0, 0).is_ok() {
            self.await_interruption();
        }
    }

    /// For a request that takes no pointer.
    fn tell(&self, request: c_uint, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: it touches no memory of ours.
        unsafe { self.request(request, address, data as *mut c_void) }.map(drop)
    }

    /// # Safety
    /// `data` must be what the request takes.
    pub unsafe fn request(
        &self,
        request: c_uint,
        address: usize,
        data: *mut c_void,
    ) -> io::Result<usize> {
        // SAFETY: the caller's promise.
        let result = unsafe {
            libc::syscall(libc::SYS_ptrace, request as usize, self.tid as usize, address, data)
        };
        result.try_into().map_err(|_| io::Error::last_os_error())
    }

    /// The status of its next stop, unless it ends.
    fn wait(&self) -> Option<c_int> {
        let mut status = 0;
        // SAFETY: the status is writable.
        (unsafe { libc::waitpid(self.tid, &mut status, libc::__WALL) } > 0
            && libc::WIFSTOPPED(status))
        .then_some(status)
    }

    fn read_registers(&self) -> io::Result<Registers> {
        let mut registers = self.registers;
        // SAFETY: the request fills in such a structure.
        unsafe { self.request(libc::PTRACE_GETREGS, 0, (&raw mut registers).cast()) }
            .map(|_| registers)
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the request reads such a structure.
        unsafe {
            self.request(libc::PTRACE_SETREGS, 0, std::ptr::from_ref(registers).cast_mut().cast())
        }
        .map(drop)
    }

    /// In the layout of `xsave`.
    pub fn vector_state(&self) -> io::Result<Vec<u8>> {
        let mut state = vec![0; LARGEST_STATE];
        let size = self.transfer_state(libc::PTRACE_GETREGSET, &mut state)?;
        state.truncate(size);
        Ok(state)
    }

    pub fn set_vector_state(&self, state: &mut [u8]) -> io::Result<()> {
        self.transfer_state(libc::PTRACE_SETREGSET, state).map(drop)
    }

    fn transfer_state(&self, request: c_uint, state: &mut [u8]) -> io::Result<usize> {
        let mut place = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel keeps within that length, and says how much it has used.
        unsafe { self.request(request, NT_X86_XSTATE, (&raw mut place).cast()) }
            .map(|_| place.iov_len)
    }

    /// From Linux 3.11.
    pub fn set_mask(&self, mut mask: u64) -> io::Result<()> {
        // SAFETY: the request reads a mask of that size.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, size_of::<u64>(), (&raw mut mask).cast()) }
            .map(drop)
    }

    /// It may write to code too. `address` is aligned.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        (address as usize..).step_by(8).zip(bytes.chunks(8)).try_for_each(|(at, part)| {
            let word = std::array::from_fn(|index| part.get(index).copied().unwrap_or(0));
            self.tell(libc::PTRACE_POKEDATA, at, usize::from_le_bytes(word))
        })
    }

    /// Lets it run until it enters a system call that passes the test. `None` if it ends or is stopped first.
    pub fn run_until(&self, is_it: impl Fn(&Registers) -> bool) -> Option<()> {
        let mut signal = 0;
        loop {
            self.tell(libc::PTRACE_SYSCALL, 0, signal as usize).ok()?;
            let status = self.wait().filter(|status| status >> 16 == 0)?;
            signal = Some(libc::WSTOPSIG(status)).filter(|&it| it != AT_SYSTEM_CALL).unwrap_or(0);
            let registers = self.read_registers().ok()?;
            if signal == 0 && is_it(&registers) {
                return Some(());
            }
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = self.tell(libc::PTRACE_DETACH, 0, self.signal as usize);
    }
}
