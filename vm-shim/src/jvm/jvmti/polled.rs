//! Java stacks through JVMTI's `GetStackTrace`, which every JVM has. A handler cannot call it, so
//! it leaves a numbered request, and the helper thread looks for those every millisecond.

use std::sync::{Arc, OnceLock};

use jni_sys::JNIEnv;
use rustc_hash::FxHashMap;
use stacktick_sampler::{MAX_FRAMES, RawFrame, Stack};
use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicU64, AtomicUsize};
use stacktick_sys::with_std::*;

use super::env::{Env, FrameInfo, KINDS};
use super::threads::Threads;
use crate::jvm::unforked::Unforked;

/// It stands for a whole stack. The detail is the number of its request.
pub const REQUEST: u8 = KINDS[1];
const SLOTS: usize = 1 << 14;

/// Innermost first.
pub type Trace = Arc<[FrameInfo]>;

#[derive(Default)]
struct Request {
    /// Plus one, and written last.
    number: AtomicU64,
    thread: AtomicUsize,
}

impl Request {
    fn write(&self, number: u64, thread: usize) {
        self.thread.store(thread, Relaxed);
        self.number.store(number + 1, Release);
    }

    fn read(&self) -> (u64, usize) {
        (self.number.load(Acquire), self.thread.load(Relaxed))
    }
}

#[derive(Default)]
struct Answers {
    next: u64,
    traces: FxHashMap<u64, Trace>,
}

#[derive(Default)]
pub struct Polled {
    asked: AtomicU64,
    requests: OnceLock<Box<[Request]>>,
    answers: Unforked<Answers>,
}

impl Polled {
    /// Comes before the handler may ask.
    pub fn prepare(&self) {
        self.requests.get_or_init(|| (0..SLOTS).map(|_| Request::default()).collect());
    }

    fn request(&self, number: u64) -> Option<&Request> {
        self.requests.get()?.get(number as usize % SLOTS)
    }

    /// Runs in the handler.
    pub fn ask(&self, thread: usize, stack: &mut Stack) {
        let number = self.asked.fetch_add(1, Relaxed);
        self.request(number).inspect(|request| request.write(number, thread));
        stack.push(RawFrame::new(REQUEST, 0, number));
    }

    /// Answers the requests so far.
    ///
    /// # Safety
    /// `env` must be that of the helper thread, which calls.
    pub unsafe fn answer(&self, threads: &Threads, jvmti: Env, env: *mut JNIEnv) {
        let Some(mut next) = self.answers.lock().map(|answers| answers.next) else { return };
        let asked = self.asked.load(Relaxed);
        next = next.max(asked.saturating_sub(SLOTS as u64));
        // A thread that asked twice while the VM kept us waiting is stopped only once.
        let (mut by_thread, mut found) = (FxHashMap::default(), Vec::new());
        while let Some(request) = self.request(next).filter(|_| next < asked) {
            match request.read() {
                (unwritten, _) if unwritten <= next => break,
                (number, id) if number == next + 1 => {
                    // SAFETY: the caller's promise, and the thread is a reference of its own.
                    let trace = by_thread.entry(id).or_insert_with(|| unsafe {
                        threads
                            .with(env, id, |thread| jvmti.stack_trace(thread, MAX_FRAMES))
                            .map(Trace::from)
                    });
                    found.extend(trace.clone().map(|trace| (next, trace)));
                }
                _overwritten => {}
            }
            next += 1;
        }
        if let Some(mut answers) = self.answers.lock() {
            answers.next = next;
            let traces = &mut answers.traces;
            traces.extend(found);
            if traces.len() > 2 * SLOTS {
                traces.retain(|&number, _| number + SLOTS as u64 >= next);
            }
        }
    }

    pub fn is_answered(&self, number: u64) -> bool {
        self.answers.lock().is_none_or(|answers| answers.next > number)
    }

    /// Gives each trace once.
    pub fn take(&self, number: u64) -> Option<Trace> {
        self.answers.lock()?.traces.remove(&number)
    }

    pub fn forget(&self) {
        self.answers
            .lock()
            .into_iter()
            .for_each(|mut answers| answers.traces = FxHashMap::default());
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_request_that_has_its_number_has_its_thread() {
        check(3, || {
            let request = Arc::new(Request::default());
            let asker = request.clone();
            let (_, found) = race(move || asker.write(0, 7), move || request.read());
            assert!(matches!(found, (0, _) | (1, 7)));
        });
    }
}
