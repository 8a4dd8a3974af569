//! Taking up a system call that a signal has cut short.

use super::cpu::sleeps::{self, ARGUMENTS, CALL_LENGTH, NUMBER};
use super::{Context, Register};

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
            // Where the result replaces the first argument, the thread may have gone on to the same
            // call with another descriptor or word, and nothing would show it.
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 | libc::SYS_futex
                if ARGUMENTS[0] == Register::RESULT =>
            {
                false
            }
            libc::SYS_rt_sigsuspend | libc::SYS_pselect6 | libc::SYS_ppoll => true,
            libc::SYS_epoll_pwait => (fourth as i32) < 0,
            libc::SYS_epoll_pwait2 => fourth == 0,
            libc::SYS_nanosleep => first == second,
            libc::SYS_clock_nanosleep => {
                second as i32 & libc::TIMER_ABSTIME != 0 || third == fourth
            }
            libc::SYS_futex => second as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET,
            number => sleeps::is_repeatable(number, self.arguments),
        }
    }

    pub fn was_cut_short(&self, context: &Context) -> bool {
        let found = [Register::RESULT, Register::SP, Register::PC].map(|it| context.get(it));
        let is_kept =
            |(register, value)| register == Register::RESULT || context.get(register) == value;
        found == [-libc::EINTR as usize, self.sp, self.pc] && self.registers().all(is_kept)
    }

    /// Has the call made again when the handler returns, as `SA_RESTART` does for others.
    pub fn repeat(&self, context: &mut Context) {
        self.registers().for_each(|(register, value)| context.set(register, value));
        context.set(Register::PC, self.pc.wrapping_sub(CALL_LENGTH));
    }

    fn registers(&self) -> impl Iterator<Item = (Register, usize)> {
        ARGUMENTS.into_iter().zip(self.arguments).chain([(NUMBER, self.number)])
    }
}
