//! What holds the objects on the heap. The VM is stopped only while its references are copied out.
//! It reports them depth first, so the shortest paths are worked out afterwards.

mod classes;
mod paths;
mod reach;
mod walk;

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use jni_sys::JNIEnv;
use stacktick_events::memory::{HeapBudget, Retainers};
use stacktick_sys::symbols::{self, Scope};
use stacktick_sys::with_std::*;

use self::classes::Classes;
use crate::jvm::jvmti::{Capability, Env};
use crate::jvm::state::{WISHES, living};

/// For the work after the stop, beyond as much again as that may take.
const PATIENCE: Duration = Duration::from_secs(5);
/// Of the time. The rest is for clearing the tags, during which any safepoint holds the program up.
const WALKS_SHARE: f64 = 0.4;
/// The tags of so many objects leave enough in `malloc`'s lists to be given back.
const WORTH_TRIMMING: usize = 100_000;

pub fn want(budget: Option<HeapBudget>) {
    WISHES.heap_walk_bytes.store(budget.map_or(0, |it| it.bytes), SeqCst);
    WISHES.heap_walk_ms.store(budget.map_or(0, |it| it.stop.as_millis() as u64), SeqCst);
}

pub fn take(must_walk: bool) -> Option<Result<Retainers, &'static str>> {
    let jvm = living()?;
    let found = || jvm.retainers.lock()?.take();
    let earlier = found();
    if earlier.is_some() || !must_walk {
        return earlier;
    }
    let patience = PATIENCE + 2 * Duration::from_millis(WISHES.heap_walk_ms.load(SeqCst));
    // SAFETY: a job gets its own thread's environment.
    let walked = jvm.helper.run_within(patience, |env| unsafe { walk_within_budget(env) });
    walked.flatten().or_else(found).or(Some(Err("the JVM did not answer in time")))
}

/// For a VM that is about to end.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn walk_if_wanted(env: *mut JNIEnv) -> Option<()> {
    // SAFETY: the caller's promise.
    let found = unsafe { walk_within_budget(env) };
    living()?.retainers.lock().map(|mut slot| *slot = found)
}

/// # Safety
/// As for [`walk_if_wanted`].
unsafe fn walk_within_budget(env: *mut JNIEnv) -> Option<Result<Retainers, &'static str>> {
    let bytes = WISHES.heap_walk_bytes.load(SeqCst);
    let stop = Some(Duration::from_millis(WISHES.heap_walk_ms.swap(0, SeqCst)))
        .filter(|it| !it.is_zero())?;
    // SAFETY: the caller's promise. The environment is a new one, and its last use frees all the tags.
    // glibc's function has that type.
    unsafe {
        let Some(jvmti) = Env::new(living()?.vm.load(SeqCst)) else {
            return Some(Err("this JVM has no JVMTI"));
        };
        let walked = jvmti.obtain(Capability::Tags).and_then(|()| {
            walk::walk(jvmti, env, HeapBudget { stop: stop.mul_f64(WALKS_SHARE), bytes })
        });
        let described = walked.map(|graph| (Classes::describe(jvmti, env, &graph), graph));
        let clearing = Instant::now();
        jvmti.dispose();
        if described.as_ref().is_some_and(|it| it.1.objects.len() > WORTH_TRIMMING) {
            let trim =
                symbols::function::<extern "C" fn(usize) -> c_int>(Scope::Default, c"malloc_trim");
            trim.map(|trim| trim(0));
        }
        let clearing = clearing.elapsed();
        Some(described.ok_or("the JVM refused").map(|(classes, mut graph)| Retainers {
            paths: reach::paths(&mut graph, &classes),
            stop: graph.stop + clearing,
            objects: graph.objects.len() as u64 - 1,
            shortfall: graph.shortfall,
        }))
    }
}
