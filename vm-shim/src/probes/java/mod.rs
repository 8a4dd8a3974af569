//! A JVM's probes. They have a JVMTI environment of their own, whose events are on only while a
//! recording wants them.

mod allocations;
mod calls;
mod earlier;
mod locks;
mod parks;
pub mod survivors;

use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use jni_sys::{JNIEnv, JavaVM, jint};
use stacktick_profile::recording::StreamWriter;
use stacktick_sampler::{MAX_FRAMES, Marker, RawFrame, Stack};
use stacktick_unwind::Cursor;

pub use self::earlier::{check as check_earlier_waits, known_until};
use super::frames::{self, Subject};
use crate::java::{self, errands};
use crate::jvmti::{Env, FrameInfo};

const FIRST_EVENT: jint = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Allocations {
    /// The mean number of bytes between samples.
    pub interval: u64,
    pub follows_survivors: bool,
}

#[derive(Clone, Copy)]
struct Probes {
    allocations: Option<Allocations>,
    locks: bool,
}

const NONE: Probes = Probes { allocations: None, locks: false };

static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
static WANTED: Mutex<Probes> = Mutex::new(NONE);
static IN_PLACE: Mutex<Probes> = Mutex::new(NONE);
static ENVIRONMENT: OnceLock<Option<Env>> = OnceLock::new();

/// Says that probes may be wanted later, when only the collector's thread can ask for them.
pub fn expect() {
    IS_EXPECTED.store(true, SeqCst);
}

/// The JVM may be yet to come.
pub fn want_allocations(allocations: Option<Allocations>) {
    want(|probes| probes.allocations = allocations);
}

/// The JVM may be yet to come.
pub fn want_locks(is_wanted: bool) {
    want(|probes| probes.locks = is_wanted);
}

/// A JVM's other warnings wait for its first sample, which may never come.
pub fn write_warnings(writer: &mut StreamWriter) {
    if !java::is_absent() {
        java::write_warnings(writer);
    }
}

fn want(change: impl FnOnce(&mut Probes)) {
    if !java::is_forked_copy() {
        let _ = WANTED.lock().map(|mut wanted| change(&mut wanted));
        // SAFETY: an errand gets its own thread's environment.
        errands::run(|env| unsafe { put_in_place(env) });
    }
}

/// Comes when the VM is up, and again with each attach.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(crate) unsafe fn on_ready(vm: *mut JavaVM, env: *mut JNIEnv) {
    if IS_EXPECTED.load(SeqCst) {
        // SAFETY: the caller's promise. The errand thread either runs, or is not the caller.
        unsafe {
            if let Err(error) = errands::start(vm) {
                return java::warn(format!(
                    "Java's probes are off, as no thread could start: {error}"
                ));
            }
            put_in_place(env);
        }
    }
}

/// Comes before the last round that the VM can serve.
///
/// # Safety
/// `env` must be the calling thread's.
pub(crate) unsafe fn on_death(env: *mut JNIEnv) {
    // SAFETY: the caller's promise.
    shield(|| unsafe { survivors::check(env, true) });
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
unsafe fn put_in_place(env: *mut JNIEnv) {
    let Ok(mut in_place) = IN_PLACE.lock() else { return };
    let Some(wanted) = WANTED.lock().ok().map(|wanted| *wanted) else { return };
    // SAFETY: the caller's promise.
    unsafe {
        let Some(jvmti) = *ENVIRONMENT.get_or_init(|| new_environment()) else {
            return java::warn(
                "this JVM has no JVMTI, so it reports no allocations or locks".into(),
            );
        };
        if wanted.allocations != in_place.allocations {
            allocations::stop(jvmti, env);
            wanted.allocations.inspect(|&settings| allocations::start(jvmti, settings));
        }
        if wanted.locks != in_place.locks {
            locks::switch(jvmti, env, wanted.locks);
        }
    }
    *in_place = wanted;
}

/// # Safety
/// The calling thread must be attached to the VM.
unsafe fn new_environment() -> Option<Env> {
    let mut callbacks = [0; (allocations::SAMPLED - FIRST_EVENT + 1) as usize];
    for (event, callback) in [
        (allocations::SAMPLED, allocations::on_sample as *const ()),
        (locks::CONTENDED, locks::on_contended as _),
        (locks::ENTERED, locks::on_entered as _),
        (parks::BOUND, parks::on_bound as _),
        (parks::WAITING, parks::on_waiting as _),
    ] {
        callbacks[(event - FIRST_EVENT) as usize] = callback as usize;
    }
    // SAFETY: the caller's promise. Each callback has its event's signature, or leaves out
    // trailing arguments. An older VM ignores the end of the table.
    unsafe {
        let jvmti = Env::new(crate::jvmti::events::vm())?;
        jvmti.set_callbacks(&callbacks).map(|()| jvmti)
    }
}

fn environment() -> Option<Env> {
    *ENVIRONMENT.get()?
}

fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    if stacktick_sys::limits::has_run_out() {
        return None;
    }
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// How to push the calling thread's frames, under a class. The caller's frame must outlive it.
#[inline(always)]
fn walk_under(jvmti: Env, class: &[u8]) -> impl FnOnce(&mut Stack) {
    let here = Cursor::here();
    // The VM must be called on the thread's own stack, so this cannot wait for the walk.
    // SAFETY: null stands for the calling thread.
    let trace =
        (!java::has_own_walker()).then(|| unsafe { jvmti.stack_trace(ptr::null_mut(), DEEPEST) });
    move |stack| {
        Subject::Class(class).push(stack);
        let Some(trace) = trace else { return stacktick_sampler::walk_from(here, stack) };
        stack.vm_thread = java::jvm()
            .and_then(|jvm| jvm.hotspot.as_ref().ok())
            .map_or(0, |vm| vm.current_thread());
        frames_of(trace.as_deref()).for_each(|frame| stack.push(frame));
    }
}

/// Leaves room for a class's name.
const DEEPEST: usize = MAX_FRAMES - 128;

fn frames_of(trace: Option<&[FrameInfo]>) -> impl Iterator<Item = RawFrame> {
    const NO_JAVA_FRAME: Marker = Marker(0);
    let root = match trace.map(<[_]>::len) {
        None => Some(Marker::BROKEN),
        Some(0) => Some(NO_JAVA_FRAME),
        Some(DEEPEST) => Some(Marker::TRUNCATED),
        Some(_) => None,
    };
    trace.unwrap_or_default().iter().map(frames::method).chain(root.map(RawFrame::from))
}
