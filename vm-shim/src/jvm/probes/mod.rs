//! A JVM's probes. They have a JVMTI environment of their own, whose events are on only while a
//! recording wants them.

mod allocations;
mod binding;
mod calls;
mod common;
pub mod earlier;
mod locks;
mod monitors;
mod parks;
mod refills;
pub mod retainers;
pub mod survivors;
pub mod traces;

use std::sync::atomic::Ordering::SeqCst;

use jni_sys::JNIEnv;
use stacktick_events::Allocations;
use stacktick_sys::with_std::*;

use self::common::PROBES;
use super::jvmti::Env;
use super::state::{Jvm, WISHES, living, warn};

pub fn expect() {
    WISHES.expects_probes.store(true, SeqCst);
}

pub fn want_allocations(allocations: Option<Allocations>) {
    WISHES.follows_survivors.store(allocations.is_some_and(|it| it.follows_survivors), SeqCst);
    WISHES.allocation_interval.store(allocations.map_or(0, |it| it.interval), SeqCst);
    pass_on_wishes();
}

pub fn want_locks(is_wanted: bool) {
    WISHES.locks.store(is_wanted, SeqCst);
    pass_on_wishes();
}

pub fn want_traces(patterns: &[String]) {
    traces::want(patterns);
    pass_on_wishes();
}

fn pass_on_wishes() {
    // SAFETY: a job gets its own thread's environment.
    living().and_then(|jvm| jvm.helper.run(|env| unsafe { put_in_place(jvm, env) }));
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(super) unsafe fn put_in_place(jvm: &Jvm, env: *mut JNIEnv) {
    let Ok(mut in_place) = PROBES.in_place.lock() else { return };
    let (interval, wants_locks) =
        (WISHES.allocation_interval.load(SeqCst), WISHES.locks.load(SeqCst));
    let follows_survivors = WISHES.follows_survivors.load(SeqCst);
    let wanted = (interval != 0).then_some(Allocations { interval, follows_survivors });
    let callbacks = [
        (allocations::SAMPLED, allocations::on_sample as *const ()),
        (monitors::CONTENDED, monitors::on_contended as _),
        (monitors::ENTERED, monitors::on_entered as _),
        (parks::BOUND, parks::on_bound as _),
        (binding::WAITING, binding::on_waiting as _),
        (traces::CLASS_PREPARED, traces::on_class_prepared as _),
        (traces::CLASS_BYTES, traces::on_class_bytes as _),
    ];
    // SAFETY: the caller's promise. Each callback has its event's signature, or leaves out
    // trailing arguments.
    unsafe {
        let new =
            || Env::new(jvm.vm.load(SeqCst)).filter(|it| it.set_callbacks(&callbacks).is_some());
        let Some(jvmti) = *PROBES.environment.get_or_init(new) else {
            return warn(
                &[],
                "this JVM has no JVMTI, so it reports no allocations, locks or calls".into(),
            );
        };
        if wanted != in_place.0 {
            allocations::stop(jvmti, env);
            wanted.inspect(|&settings| allocations::start(jvmti, settings));
        }
        if wants_locks != in_place.1 {
            locks::switch(jvmti, env, wants_locks);
        }
        traces::switch(jvmti, env);
    }
    *in_place = (wanted, wants_locks);
}
