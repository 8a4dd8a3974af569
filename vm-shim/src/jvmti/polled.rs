//! Java stacks through JVMTI's `GetStackTrace`, which every JVM has. A handler cannot call it, so
//! it leaves a numbered request, and the errand thread looks for those every millisecond.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use jni_sys::JNIEnv;
use rustc_hash::FxHashMap;
use stacktick_sampler::{MAX_FRAMES, RawFrame, Stack};

use super::{Env, FrameInfo, threads};
use crate::java::{self, errands};

/// It stands for a whole stack. The detail is the number of its request.
pub const REQUEST: u8 = super::KINDS[1];
const SLOTS: usize = 1 << 14;

/// Innermost first.
pub type Trace = Arc<[FrameInfo]>;

struct Request {
    /// Plus one, and written last.
    number: AtomicU64,
    thread: AtomicUsize,
}

struct Answers {
    next: u64,
    traces: Option<FxHashMap<u64, Trace>>,
}

static ASKED: AtomicU64 = AtomicU64::new(0);
static REQUESTS: [Request; SLOTS] =
    [const { Request { number: AtomicU64::new(0), thread: AtomicUsize::new(0) } }; SLOTS];
static ANSWERS: Mutex<Answers> = Mutex::new(Answers { next: 0, traces: None });

/// Runs in the handler.
pub fn ask(stack: &mut Stack) {
    let number = ASKED.fetch_add(1, Relaxed);
    if let Some(request) = REQUESTS.get(number as usize % SLOTS) {
        request.thread.store(threads::current_id(), Relaxed);
        request.number.store(number + 1, Release);
    }
    stack.push(RawFrame::new(REQUEST, 0, number));
}

/// Answers the requests so far.
///
/// # Safety
/// `env` must be that of the errand thread, which calls.
pub unsafe fn answer(jvmti: Env, env: *mut JNIEnv) {
    let Ok(mut next) = ANSWERS.lock().map(|answers| answers.next) else { return };
    let asked = ASKED.load(Relaxed);
    next = next.max(asked.saturating_sub(SLOTS as u64));
    // A thread that asked twice while the VM kept us waiting is stopped only once.
    let (mut by_thread, mut found) = (FxHashMap::default(), Vec::new());
    while next < asked {
        let request = &REQUESTS[next as usize % SLOTS];
        match request.number.load(Acquire) {
            unwritten if unwritten <= next => break,
            number if number == next + 1 => {
                let id = request.thread.load(Relaxed);
                // SAFETY: the caller's promise, and the thread is a reference of its own.
                let trace = by_thread.entry(id).or_insert_with(|| unsafe {
                    threads::with(env, id, |thread| jvmti.stack_trace(thread, MAX_FRAMES))
                        .map(Trace::from)
                });
                found.extend(trace.clone().map(|trace| (next, trace)));
            }
            _overwritten => {}
        }
        next += 1;
    }
    if let Ok(mut answers) = ANSWERS.lock() {
        answers.next = next;
        let traces = answers.traces.get_or_insert_default();
        traces.extend(found);
        if traces.len() > 2 * SLOTS {
            traces.retain(|&number, _| number + SLOTS as u64 >= next);
        }
    }
}

/// Gives each trace once.
pub fn take(number: u64) -> Option<Trace> {
    (!java::is_forked_copy()).then_some(())?;
    if ANSWERS.lock().ok()?.next <= number {
        let jvmti = super::events::environment()?;
        // SAFETY: this is an errand.
        errands::run(move |env| unsafe { answer(jvmti, env) });
    }
    ANSWERS.lock().ok()?.traces.as_mut()?.remove(&number)
}

pub fn forget() {
    let _ = ANSWERS.lock().map(|mut answers| answers.traces = None);
}
