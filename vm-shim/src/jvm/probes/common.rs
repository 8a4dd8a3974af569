//! What the probes share: an environment of their own, and the walk from a callback.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use stacktick_events::{Allocations, Subject};
use stacktick_sampler::{MAX_FRAMES, Marker, RawFrame, Stack};
use stacktick_sys::with_std::*;
use stacktick_unwind::Cursor;

use crate::jvm::choice::Way;
use crate::jvm::jvmti::{Env, FrameInfo, java_frame};
use crate::jvm::state::JVM;

pub struct Probes {
    pub environment: OnceLock<Option<Env>>,
    /// Held while they are changed. The second is the lock probes.
    pub in_place: Mutex<(Option<Allocations>, bool)>,
    /// The allocation probe's own copy of its settings. The interval is 0 while it is off.
    pub interval: AtomicU64,
    pub follows_survivors: AtomicBool,
    pub gives_head_starts: AtomicBool,
    /// The functions that JDK 8's probes stand in for.
    pub real_reports: [AtomicUsize; 2],
    /// Every call of those has been turned to its probe.
    pub has_redirected: AtomicBool,
    /// Some waits that began before the recording go on.
    pub has_earlier_waits: AtomicBool,
}

pub static PROBES: Probes = Probes {
    environment: OnceLock::new(),
    in_place: Mutex::new((None, false)),
    interval: AtomicU64::new(0),
    follows_survivors: AtomicBool::new(false),
    gives_head_starts: AtomicBool::new(false),
    real_reports: [const { AtomicUsize::new(0) }; 2],
    has_redirected: AtomicBool::new(false),
    has_earlier_waits: AtomicBool::new(false),
};

pub fn environment() -> Option<Env> {
    *PROBES.environment.get()?
}

/// How to push the calling thread's frames, under a class. The caller's frame must outlive it.
#[inline(always)]
pub fn walk_under(jvmti: Env, class: &[u8]) -> impl FnOnce(&mut Stack) {
    let (here, jvm) = (Cursor::here(), JVM.get());
    let is_active = |jvm| crate::active().is_some_and(|active| ptr::addr_eq(active, jvm));
    let has_own_walker = jvm.is_some_and(|jvm| jvm.uses(Way::Vm) && is_active(jvm));
    // The VM must be called on the thread's own stack, so this cannot wait for the walk.
    // SAFETY: null stands for the calling thread.
    let trace = (!has_own_walker).then(|| unsafe { jvmti.stack_trace(ptr::null_mut(), DEEPEST) });
    move |stack| {
        Subject::Class(class).push(stack);
        let Some(trace) = trace else { return stacktick_sampler::walk_from(here, stack) };
        stack.vm_thread = jvm.map_or(0, |jvm| jvm.current_thread());
        frames_of(trace.as_deref()).for_each(|frame| stack.push(frame));
    }
}

/// Leaves room for a class's name.
pub const DEEPEST: usize = MAX_FRAMES - 128;

pub fn frames_of(trace: Option<&[FrameInfo]>) -> impl Iterator<Item = RawFrame> {
    let root = match trace.map(<[_]>::len) {
        None => Some(Marker::BROKEN),
        Some(0) => Some(Marker::NO_JAVA_FRAME),
        Some(DEEPEST) => Some(Marker::TRUNCATED),
        Some(_) => None,
    };
    trace
        .unwrap_or_default()
        .iter()
        .map(|frame| java_frame(frame.method, frame.index()))
        .chain(root.map(RawFrame::from))
}
