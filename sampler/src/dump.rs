//! Copies a thread's frames on request. One that waits in the kernel is read from outside. Any
//! other does it itself, in the handler, and then runs on.

mod mailbox;
pub(crate) mod marks;

use core::ffi::{c_int, c_void};
use core::mem;
use core::time::Duration;

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{Sleep, syscall};

pub(crate) use self::mailbox::on_signal;
pub use self::mailbox::{Answer, MAILBOXES};
use self::mailbox::{Mailbox, Ticket};
pub use self::marks::Mark;
use crate::handler::walk;
use crate::threads::OtherThread;
use crate::{Rest, signals, sys};

/// Why a thread cannot be asked now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Every mailbox is in use.
    Busy,
    BlocksSignals,
    Ended,
    /// An `errno`.
    System(c_int),
}

/// A request that a thread has been sent. Dropping it takes the request back.
pub struct Question {
    mailbox: &'static Mailbox,
    ticket: Ticket,
    timer: Option<c_int>,
}

impl Question {
    /// Answers for a thread that waits, if its VM allows. That holds only if it has not run since.
    pub fn observe(tid: u32, rest: Rest) -> Option<Self> {
        let thread = Some(OtherThread::new(tid)).filter(|it| walk::can_walk(*it))?;
        let (mailbox, ticket) = Mailbox::claim(None).ok()?;
        let context = stacktick_unwind::resting_context(rest.pc, rest.sp);
        mailbox.answer_for(&ticket, |stack| {
            walk::walk_other(thread, Cursor::at_signal(&context), stack)
        });
        Some(Self { mailbox, ticket, timer: None })
    }

    /// `blocked` has a bit for each signal that the thread blocks or waits for. `sleep` is the call
    /// that it is in, which it is to go on with if that can be done.
    pub fn ask(tid: u32, blocked: u64, sleep: Option<Sleep>) -> Result<Self, Refusal> {
        let signal = signals::usable_despite(blocked).ok_or(Refusal::BlocksSignals)?;
        let (mailbox, ticket) = Mailbox::claim(sleep.filter(Sleep::can_be_repeated))?;
        let mut question = Self { mailbox, ticket, timer: None };
        question.send(tid, signal).map(|()| question).map_err(|error| match error {
            libc::EINVAL | libc::ESRCH => Refusal::Ended,
            error => Refusal::System(error),
        })
    }

    /// By a timer, whose signal never merges with another, and does not outlive an `exec`.
    fn send(&mut self, tid: u32, signal: c_int) -> Result<(), c_int> {
        let check = |result: isize| if result < 0 { Err(-result as c_int) } else { Ok(()) };
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_value.sival_ptr = self.ticket.0 as *mut c_void;
        let (clock, mut id) = (libc::CLOCK_MONOTONIC as usize, 0 as c_int);
        let arguments = [clock, &raw const event as usize, &raw mut id as usize, 0];
        // SAFETY: both pointers are valid.
        check(unsafe { syscall(libc::SYS_timer_create, arguments) })?;
        self.timer = Some(id);
        let [it_interval, it_value] = [0, 1].map(|ns| sys::timespec(Duration::from_nanos(ns)));
        let once = libc::itimerspec { it_interval, it_value };
        // SAFETY: the pointer is valid, and the old setting is not asked for.
        check(unsafe {
            syscall(libc::SYS_timer_settime, [id as usize, 0, &raw const once as usize, 0])
        })
    }

    pub fn answer(&self) -> Option<Answer<'_>> {
        self.mailbox.read(&self.ticket)
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        self.timer.map(|id| unsafe { syscall(libc::SYS_timer_delete, [id as usize, 0, 0, 0]) });
        self.mailbox.release();
    }
}

/// Gives the mailboxes' pages back, but for those in use.
pub fn free_memory() {
    mailbox::free_memory();
}
