//! The memory in which a thread leaves its frames for a dump. [`on_signal`] runs in the handler.

use core::slice;

use stacktick_sys::atomic::Ordering::{AcqRel, Acquire, Release};
use stacktick_sys::atomic::{AtomicU64, AtomicUsize, UnsafeCell};
use stacktick_sys::{mapping, signal};
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, Context, Sleep};

use super::hints::Hints;
use super::marks::{Mark, Marks};
use super::stack::{MAX_FRAMES, Marker, RawFrame, STACK_SLOTS, Stack};
use super::{stack_space, walk};

/// So many threads can be asked at a time.
pub const MAILBOXES: usize = 32;
const SPARE_STACK: usize = 128 << 10;
/// No pointer has these top bits, nor has the tag of a sampling timer.
const SIGNATURE: u64 = 0xd03b;

/// Besides these, a mailbox's state is the ticket of a request that waits.
pub const FREE: u64 = 0;
const WRITING: u64 = 1;
const ANSWERED: u64 = 2;
/// The asker has left while the thread writes.
const ABANDONED: u64 = 3;

/// Why a thread cannot be asked now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Every mailbox is in use.
    Busy,
    BlocksSignals,
    Ended,
    /// An `errno`.
    System(core::ffi::c_int),
}

static START: AtomicUsize = AtomicUsize::new(0);

/// What the signal carries: the signature, part of the time, and the mailbox's index.
pub struct Ticket(pub u64);

#[repr(C, align(4096))]
pub struct Mailbox {
    stack: UnsafeCell<[u8; SPARE_STACK]>,
    state: AtomicU64,
    letter: UnsafeCell<Letter>,
}

// SAFETY: `state` says who may use the rest.
unsafe impl Sync for Mailbox {}

#[repr(C)]
struct Letter {
    /// From the asker. All zeros match no call.
    sleep: Sleep,
    ticks: u64,
    vm_thread: u64,
    depth: usize,
    kept: u16,
    frames: [RawFrame; STACK_SLOTS],
    marks: Marks,
}

pub struct Answer<'a> {
    /// See [`arch::ticks`].
    pub ticks: u64,
    /// See [`Stack::vm_thread`].
    pub vm_thread: u64,
    letter: &'a Letter,
}

impl Answer<'_> {
    pub fn is_broken(&self) -> bool {
        self.frames().any(|(frame, _)| frame.as_marker() == Some(Marker::BROKEN))
    }

    /// Innermost first. There are none if the thread had no room for the walk.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = (RawFrame, Option<Mark>)> {
        const HALF: usize = MAX_FRAMES / 2;
        let Letter { depth, kept, frames, marks, .. } = self.letter;
        let kept = usize::from(*kept);
        frames.iter().take(kept).enumerate().map(move |(index, &frame)| {
            let depth = if index < HALF { index } else { index + depth - kept };
            (frame, marks.get(depth).filter(|_| frame.as_marker().is_none()))
        })
    }
}

fn all() -> &'static [Mailbox] {
    match START.load(Acquire) {
        0 => &[],
        // SAFETY: `claim` mapped that many for good, and all zeros is a valid mailbox.
        start => unsafe { slice::from_raw_parts(start as *const Mailbox, MAILBOXES) },
    }
}

impl Mailbox {
    /// Only the collector asks.
    pub fn claim(sleep: Option<Sleep>) -> Result<(&'static Self, Ticket), Refusal> {
        if all().is_empty() {
            let start = mapping::map(MAILBOXES * size_of::<Self>());
            let start = start.ok_or(Refusal::System(libc::ENOMEM))?;
            START.store(start, Release);
        }
        let serial = arch::ticks() >> 8 & u64::from(u32::MAX);
        let claim = |(index, mailbox): (u64, &'static Self)| {
            let ticket = SIGNATURE << 48 | serial << 16 | index;
            mailbox.change(FREE, ticket).then_some((mailbox, Ticket(ticket)))
        };
        let (mailbox, ticket) = (0..).zip(all()).find_map(claim).ok_or(Refusal::Busy)?;
        // SAFETY: no thread has the ticket yet.
        unsafe { (*mailbox.letter.get()).sleep = sleep.unwrap_or_default() };
        Ok((mailbox, ticket))
    }

    fn change(&self, from: u64, to: u64) -> bool {
        self.state.compare_exchange(from, to, AcqRel, Acquire).is_ok()
    }

    /// The ticket's holder must not release the mailbox while it has the answer.
    pub fn read<'a>(&'a self, _: &'a Ticket) -> Option<Answer<'a>> {
        (self.state.load(Acquire) == ANSWERED).then(|| {
            // SAFETY: nobody writes until the mailbox is released.
            let letter = unsafe { &*self.letter.get() };
            Answer { ticks: letter.ticks, vm_thread: letter.vm_thread, letter }
        })
    }

    /// In place of the thread, which has not been sent the ticket.
    pub fn answer_for(&self, ticket: &Ticket, walk: impl FnOnce(&mut Stack)) {
        self.answer(ticket.0, |letter| letter.write(walk));
    }

    /// Does nothing if the request has been taken back.
    fn answer(&self, ticket: u64, write: impl FnOnce(&mut Letter)) {
        if self.change(ticket, WRITING) {
            // SAFETY: the letter is ours until the state changes again.
            write(unsafe { &mut *self.letter.get() });
            if !self.change(WRITING, ANSWERED) {
                self.state.store(FREE, Release);
            }
        }
    }

    pub fn release(&self) {
        let next = |state| Some(if state == WRITING { ABANDONED } else { FREE });
        let _ = self.state.fetch_update(AcqRel, Acquire, next);
    }
}

/// Gives back the pages of those whose state passes the test.
///
/// # Safety
/// No other thread may be using such a mailbox, or claim one meanwhile.
pub unsafe fn clear(test: impl Fn(u64) -> bool) {
    for mailbox in all().iter().filter(|mailbox| test(mailbox.state.load(Acquire))) {
        // SAFETY: it is from `map`, zeros are a free mailbox, and the rest is the caller's promise.
        unsafe { mapping::clear(core::ptr::from_ref(mailbox) as usize, size_of::<Mailbox>()) };
    }
}

/// Returns whether a timer's value was a request of ours, be it one that has been taken back.
#[cold]
#[inline(never)]
pub fn on_signal(ticket: u64, context: &mut Context) -> bool {
    if ticket >> 48 != SIGNATURE {
        return false;
    }
    let Some(mailbox) = all().get(usize::from(ticket as u16)) else { return true };
    mailbox.answer(ticket, |letter| {
        (letter.ticks, letter.vm_thread, letter.depth, letter.kept) = (arch::ticks(), 0, 0, 0);
        let (spare, sleep) = (mailbox.stack.get() as usize + SPARE_STACK, letter.sleep);
        stack_space::run(context, spare, move |context| {
            letter.write(|stack| walk::walk(Cursor::at_signal(context), Some(context), stack));
        });
        // A signal of the host's own that has come meanwhile must still end the call.
        if sleep.was_cut_short(context) && signal::pending() & !context.blocked() == 0 {
            sleep.repeat(context);
        }
    });
    true
}

impl Letter {
    #[inline(never)]
    fn write(&mut self, walk: impl FnOnce(&mut Stack)) {
        self.ticks = arch::ticks();
        self.marks.begin();
        let mut stack = Stack::new(&mut self.frames, Hints::spare()).with_marks(&mut self.marks);
        walk(&mut stack);
        (self.vm_thread, self.depth) = (stack.vm_thread, stack.depth());
        self.kept = stack.finish();
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_letter_has_one_user_at_a_time_even_if_the_asker_leaves() {
        Mailbox::claim(None).unwrap().0.release();
        check(3, || {
            let (mailbox, ticket) = Mailbox::claim(None).unwrap();
            let value = ticket.0;
            let answer = move || mailbox.answer(value, |letter| letter.depth = 7);
            let ask_again = move || {
                assert!(mailbox.read(&ticket).is_none_or(|answer| answer.letter.depth == 7));
                mailbox.release();
                Mailbox::claim(None).unwrap().0.release();
            };
            race(answer, ask_again);
            assert_eq!(mailbox.state.load(Acquire), FREE);
        });
    }
}
