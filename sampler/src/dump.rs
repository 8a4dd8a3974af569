//! Copies a thread's frames on request. One that waits in the kernel is read from outside. Any
//! other does it itself, in the handler, and then runs on.

mod mailbox;
pub(crate) mod marks;

use core::ffi::c_int;

use stacktick_unwind::Cursor;
use stacktick_unwind::arch::Sleep;

pub(crate) use self::mailbox::on_signal;
pub use self::mailbox::{Answer, MAILBOXES};
use self::mailbox::{Mailbox, Ticket};
pub use self::marks::Mark;
use crate::handler::walk;
use crate::threads::{OtherThread, Timer};
use crate::{Rest, signals};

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
    timer: Option<Timer>,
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
        // A timer's signal never merges with another, and does not outlive an `exec`.
        let timer = Timer::once(tid, signal, question.ticket.0).map_err(|error| match error {
            libc::EINVAL | libc::ESRCH => Refusal::Ended,
            error => Refusal::System(error),
        })?;
        question.timer = Some(timer);
        Ok(question)
    }

    pub fn answer(&self) -> Option<Answer<'_>> {
        self.mailbox.read(&self.ticket)
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.timer = None;
        self.mailbox.release();
    }
}

/// Gives the mailboxes' pages back, but for those in use.
pub fn free_memory() {
    mailbox::free_memory();
}
