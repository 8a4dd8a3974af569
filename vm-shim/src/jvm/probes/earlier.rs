//! Waits that began before the recording, as in a JVM that is attached to when it is deadlocked.
//!
//! No probe saw them start, and none may see them end. So they count from the recording's start
//! until the last round that finds the thread still waiting.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jni_sys::{JNIEnv, jint, jobject};
use stacktick_sampler::{Event, Header, LabelList, Record};
use stacktick_sys::with_std::*;
use stacktick_unwind::arch;

use super::common::{DEEPEST, PROBES, environment, frames_of};
use super::parks;
use crate::jvm::hotspot::HotSpot;
use crate::jvm::hotspot::outside::awaited_by_thread;
use crate::jvm::jvmti::{self, Env};
use crate::jvm::state::{hotspot, living};
use stacktick_events::Subject;
use stacktick_events::waits::{self, Wait};

/// Bits of a thread's state.
const PARKED: jint = 0x200;
const BLOCKED: jint = 0x400;
/// JVMTI names another thread's monitor only to an agent that asked as the VM started.
const UNKNOWN_MONITOR: Subject = Subject::Plain(b"[monitor]");

struct Earlier {
    /// With a global reference to each thread.
    waits: Mutex<Vec<(usize, Wait)>>,
    /// All of them have this start, when no probe was on to give it to another.
    start_us: AtomicU64,
    checked_us: AtomicU64,
}

static EARLIER: Earlier = Earlier {
    waits: Mutex::new(Vec::new()),
    start_us: AtomicU64::new(0),
    checked_us: AtomicU64::new(0),
};

/// Until when a wait with this start is known to have lasted, if it has not been seen to end.
pub fn known_until(start_us: u64, now_us: u64) -> u64 {
    if start_us == EARLIER.start_us.load(Relaxed) {
        EARLIER.checked_us.load(Relaxed).min(now_us)
    } else {
        now_us
    }
}

/// # Safety
/// `env` must be the calling thread's, and the probes still off.
pub unsafe fn find(jvmti: Env, env: *mut JNIEnv) -> Option<()> {
    let (hotspot, start) = (hotspot()?, waits::now_us());
    EARLIER.start_us.store(start, Relaxed);
    let mut found = EARLIER.waits.lock().ok()?;
    // SAFETY: the caller's promise, and each thread is a local reference.
    unsafe {
        jvmti::each_thread(jvmti, env, |thread, address| {
            if let Some(wait) = adopt(jvmti, env, thread, (hotspot, address), start) {
                jvmti.set_note(thread, wait.0);
                found.push((((**env).v1_2.NewGlobalRef)(env, thread) as usize, wait));
            }
        })?;
    }
    PROBES.has_earlier_waits.store(!found.is_empty(), Relaxed);
    Some(())
}

/// The class of the lock that the thread waits for, which is `None` for a monitor.
unsafe fn awaited(jvmti: Env, env: *mut JNIEnv, thread: jobject) -> Option<Option<Vec<u8>>> {
    // SAFETY: callers pass their own environment, and a reference that is valid in it.
    unsafe {
        let (jni, state) = (&(**env).v1_2, jvmti.state_of(thread));
        if state & PARKED == 0 {
            return (state & BLOCKED != 0).then_some(None);
        }
        ((jni.PushLocalFrame)(env, 4) == 0).then_some(())?;
        let name = |lock| jvmti.with_signature((jni.GetObjectClass)(env, lock), <[u8]>::to_vec);
        let class = parks::lock_of(env, thread).map(name);
        (jni.PopLocalFrame)(env, std::ptr::null_mut());
        class.map(Some)
    }
}

unsafe fn adopt(
    jvmti: Env,
    env: *mut JNIEnv,
    thread: jobject,
    (hotspot, address): (&'static HotSpot, usize),
    start: u64,
) -> Option<Wait> {
    // SAFETY: as for `awaited`.
    let (class, trace) = unsafe {
        let (class, trace) = (awaited(jvmti, env, thread)?, jvmti.stack_trace(thread, DEEPEST));
        (awaited(jvmti, env, thread)? == class).then_some((class, trace))?
    };
    let subject = class.as_deref().map_or(UNKNOWN_MONITOR, Subject::Class);
    let frames: Vec<_> = subject.frames().chain(frames_of(trace.as_deref())).collect();
    let (tid, vm_thread) = hotspot.threads.identify(address)?;
    let mut header = Header::outside_rings(tid, arch::ticks(), vm_thread);
    header.event = Event::LOCK;
    Wait::with_stack(
        start,
        awaited_by_thread(address),
        Record { header: &header, frames: &frames, labels: LabelList(&[]) },
    )
}

/// For the collector, which must not wait for the VM.
pub fn check() {
    let jvmti = environment().filter(|_| PROBES.has_earlier_waits.load(Relaxed));
    if let Some((jvmti, jvm)) = jvmti.and_then(|jvmti| Some((jvmti, living()?))) {
        // SAFETY: a job gets its own thread's environment, and the references are global.
        jvm.helper.send(move |env| unsafe {
            let now = waits::now_us();
            keep_if(env, |thread, wait| {
                jvmti.note_of(thread) == wait.0 && awaited(jvmti, env, thread).is_some()
            });
            EARLIER.checked_us.store(now, Relaxed);
        });
    }
}

/// # Safety
/// `env` must be the calling thread's.
pub unsafe fn forget(env: *mut JNIEnv) {
    let all = EARLIER.waits.lock().map(|mut waits| mem::take(&mut *waits)).unwrap_or_default();
    // SAFETY: the caller's promise.
    all.into_iter().for_each(|it| unsafe { ((**env).v1_2.DeleteGlobalRef)(env, it.0 as jobject) });
    PROBES.has_earlier_waits.store(false, Relaxed);
}

unsafe fn keep_if(env: *mut JNIEnv, goes_on: impl Fn(jobject, Wait) -> bool) {
    let Ok(mut waits) = EARLIER.waits.lock() else { return };
    for (thread, wait) in waits.extract_if(.., |it| !goes_on(it.0 as jobject, it.1)) {
        wait.cut_short();
        // SAFETY: callers pass their own environment.
        unsafe { ((**env).v1_2.DeleteGlobalRef)(env, thread as jobject) };
    }
    PROBES.has_earlier_waits.store(!waits.is_empty(), Relaxed);
}
