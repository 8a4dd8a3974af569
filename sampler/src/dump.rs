//! Copies a thread's frames on request. One that is blocked in the kernel is read from outside. Any
//! other does it itself, in the handler, and then runs on.

use stacktick_sys::time::Timer;
use stacktick_sys::tls::OtherThread;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::Sleep;

use crate::handler::mailbox::{self, Mailbox, Ticket};
pub use crate::handler::mailbox::{Answer, MAILBOXES, Refusal};
use crate::handler::walk;
use crate::signals;

/// A request that a thread has been sent. Dropping it takes the request back.
pub struct Question {
    mailbox: &'static Mailbox,
    ticket: Ticket,
    timer: Option<Timer>,
}

impl Question {
    /// Answers for a thread that waits, if its VM allows. That holds only if it has not run since.
    pub fn observe(tid: u32, sleep: Sleep) -> Option<Self> {
        let thread = Some(OtherThread::new(tid)).filter(|it| walk::can_walk(*it))?;
        let (mailbox, ticket) = Mailbox::claim(None).ok()?;
        let context = stacktick_unwind::blocked_context(sleep.pc, sleep.sp);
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
        let timer = Timer::once(tid, (signal, question.ticket.0)).map_err(|error| match error {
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
///
/// # Safety
/// No other thread may ask meanwhile.
pub unsafe fn free_memory() {
    // SAFETY: the caller's promise, and nobody uses a free mailbox.
    unsafe { mailbox::clear(|state| state == mailbox::FREE) };
}
