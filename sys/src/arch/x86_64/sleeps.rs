//! Taking up a system call that a signal has cut short.

use super::{Context, Register};

const SYSCALL_LENGTH: usize = 2;
const ARGUMENTS: [Register; 6] =
    [Register(7), Register(6), Register::RDX, Register(10), Register(8), Register(9)];

/// A system call that a thread sleeps in, as `/proc/PID/syscall` gives it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sleep {
    pub number: usize,
    pub arguments: [usize; 6],
    pub sp: usize,
    pub pc: usize,
}

impl Sleep {
    /// Whether a second call would end when the first should have. That is so if there is no time
    /// limit, if it is a point in time, or if the kernel has replaced it with what is left.
    pub fn can_be_repeated(&self) -> bool {
        let [first, second, third, fourth, ..] = self.arguments;
        match self.number as libc::c_long {
            libc::SYS_pause | libc::SYS_rt_sigsuspend => true,
            libc::SYS_select | libc::SYS_pselect6 | libc::SYS_ppoll => true,
            libc::SYS_poll => (third as i32) < 0,
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (fourth as i32) < 0,
            libc::SYS_epoll_pwait2 => fourth == 0,
            libc::SYS_nanosleep => first == second,
            libc::SYS_clock_nanosleep => {
                second as i32 & libc::TIMER_ABSTIME != 0 || third == fourth
            }
            libc::SYS_futex => second as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET,
            _ => false,
        }
    }

    pub fn was_cut_short(&self, context: &Context) -> bool {
        let found = [Register::RAX, Register::SP, Register::PC].map(|it| context.get(it));
        found == [-libc::EINTR as usize, self.sp, self.pc]
            && ARGUMENTS.map(|it| context.get(it)) == self.arguments
    }

    /// Has the call made again when the handler returns, as `SA_RESTART` does for others.
    pub fn repeat(&self, context: &mut Context) {
        context.set(Register::RAX, self.number);
        context.set(Register::PC, self.pc.wrapping_sub(SYSCALL_LENGTH));
    }
}
