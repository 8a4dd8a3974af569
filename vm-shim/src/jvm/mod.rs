//! JVMs: their arrival, the choice of a walker, and what the collector asks of them.

mod choice;
mod events;
mod helper;
mod hotspot;
mod jvmti;
mod names;
pub(crate) mod probes;
mod resolver;
mod state;
mod unforked;

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jni_sys::{JNIEnv, JavaVM, jclass};
use stacktick_events::BlindSpot;
use stacktick_events::memory::VmMemory;
use stacktick_events::onlooker::{Onlooker, StopWatch};
use stacktick_profile::recording::StreamWriter;
use stacktick_protocol::WalkerChoice;
use stacktick_sampler::Header;
use stacktick_sys::proc::Tasks;
use stacktick_sys::tls::OtherThread;
use stacktick_sys::with_std::*;

use self::choice::Way;
use self::hotspot::HotSpot;
use self::hotspot::outside::{Areas, Outside, Stops};
pub use self::state::Plan;
use self::state::{JVM, Jvm, WISHES, hotspot, living, warn};

pub fn is_absent() -> bool {
    JVM.get().is_none()
}

fn arrive(address: usize, plan: Plan, is_running: bool) -> &'static Jvm {
    let jvm = JVM.get_or_init(|| Jvm::inspect(address, plan, is_running));
    jvm.switch_walker();
    crate::vm::activate(jvm);
    jvm
}

/// `address` lies in the JVM's library, which need not have been started.
pub fn before_creation(address: usize, plan: Plan) {
    arrive(address, plan, false);
}

/// # Safety
/// `vm` must be running, with the calling thread attached to it.
pub unsafe fn after_creation(vm: *mut JavaVM) {
    // SAFETY: the caller's promise.
    JVM.get().inspect(|jvm| unsafe { events::listen(jvm, vm, true) });
}

/// # Safety
/// Only from `Agent_OnLoad`, with its `vm`.
pub unsafe fn on_load(vm: *mut JavaVM, plan: Plan) {
    // SAFETY: the caller's promise. The VM's functions are in its library.
    unsafe { events::listen(arrive((**vm).v1_2.GetEnv as usize, plan, false), vm, false) };
}

/// # Safety
/// Only from `Agent_OnAttach`, with its `vm`.
pub unsafe fn on_attach(vm: *mut JavaVM, plan: Plan) {
    // SAFETY: the caller's promise. The VM's functions are in its library.
    unsafe {
        let jvm = arrive((**vm).v1_2.GetEnv as usize, plan, true);
        events::listen(jvm, vm, true);
        // An agent that was loaded with the JVM starts no helper thread for our own walker.
        events::start_helper(jvm);
    }
}

/// Calls `visit` with each loaded class of a signature such as `Lshop/Cart;`, whatever its loader.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub unsafe fn each_class(env: *mut JNIEnv, signature: &[u8], mut visit: impl FnMut(jclass)) {
    let Some(&jvmti) = living().and_then(|jvm| jvm.jvmti.get()) else { return };
    // SAFETY: the caller's promise, and each class is a local reference of this thread.
    unsafe {
        jvmti.each_class(env, |class| {
            if jvmti.with_signature(class, |it| it == signature) {
                visit(class);
            }
        });
    }
}

/// For an idle agent that is asked to record. The JVM may be yet to come.
pub fn begin_recording(walker: WalkerChoice) {
    request(Some(walker));
}

/// Turns off the events that [`begin_recording`] turned on.
pub fn end_recording() {
    request(None);
}

fn request(walker: Option<WalkerChoice>) {
    WISHES.set_walker(walker);
    let Some(jvm) = living() else { return };
    if walker.is_none() {
        jvm.warnings.lock().iter_mut().for_each(|unwritten| unwritten.clear());
    }
    // At once, however long the VM keeps the helper thread waiting.
    jvm.switch_walker();
    // SAFETY: a job gets its own thread's environment.
    jvm.helper.run(move |env| unsafe { events::steer(jvm, env, walker.is_some()) });
}

/// Whether an idle agent must [`begin_recording`] before a stack can be walked.
pub fn walks_only_while_recording() -> Option<WalkerChoice> {
    living().filter(|jvm| !jvm.uses(Way::Vm)).map(|jvm| jvm.plan.walker)
}

/// The state of a sample's thread now, in JVMTI's bits.
pub fn thread_state(sample: &Header) -> Option<u32> {
    hotspot()?.threads.state(sample)
}

/// Has the VM bring the pointers to its threads' names and states up to date, if that may be why
/// [`thread_state`] gave none. Returns whether it did, within the time.
pub fn mend_threads(sample: &Header, patience: Duration) -> bool {
    let mend = || {
        hotspot().filter(|vm| vm.threads.may_have_stale_pointers(sample))?;
        let (jvm, jvmti) = (JVM.get()?, *JVM.get()?.jvmti.get()?);
        // SAFETY: a job gets its own thread's environment.
        jvm.helper.run_within(patience, move |env| unsafe { jvmti::touch_all(jvmti, env) })
    };
    mend().is_some()
}

/// What was read of the heap holds if this is the same before and after, and not `None`.
pub fn heap_epoch() -> Option<u32> {
    hotspot().map_or(Some(0), HotSpot::heap_epoch)
}

/// It grows when frames are named that teach the handler where an awaiter chain starts.
pub fn awaiter_knowledge() -> u32 {
    hotspot().map_or(0, HotSpot::boundaries)
}

/// Whether Java frames come from the VM's own calls, which do not say where a frame stands.
pub fn hides_addresses() -> bool {
    JVM.get().is_some_and(|jvm| !jvm.uses(Way::Vm))
}

/// It needs our own walker, to name the frames of parked threads.
pub fn onlooker() -> Option<Box<dyn Onlooker>> {
    Some(Box::new(Outside::new(living()?.own_walker()?)))
}

pub(crate) fn memory() -> Option<Box<dyn VmMemory>> {
    Some(Box::new(Areas::new(hotspot()?, living()?.address)?))
}

pub(crate) fn stop_watch(needs_details: bool, from_birth: bool) -> Option<Box<dyn StopWatch>> {
    let jvm = living()?;
    let hotspot = jvm.hotspot.as_ref().ok()?;
    let stops = Stops::new(hotspot, from_birth)?;
    if needs_details && !hotspot.safepoints.counts_all() {
        warn(&["pause"], "only collections are seen, without their time to safepoint; leave out -XX:-UsePerfData".into());
    } else if needs_details && !hotspot.safepoints.load_details(jvm.address) {
        warn(
            &["pause"],
            "only collections have a cause, as the JVM's library has no symbol table".into(),
        );
    }
    Some(Box::new(stops))
}

/// What keeps virtual threads without a carrier from being seen, if the program has any.
pub fn hides_parked_threads() -> Option<&'static str> {
    let (jvm, threads) = (living()?, &hotspot()?.threads);
    let cause = match jvm.own_walker() {
        None => "virtual threads are seen only while they have a carrier, as the walker is not vm",
        Some(vm) if vm.has_untracked_threads.load(Relaxed) => {
            "virtual threads that no executor has started are seen only while they have a carrier; \
             leave out -Djdk.trackAllThreads=false"
        }
        Some(_) => return None,
    };
    let is_carrier = |tid| threads.is_carrier(OtherThread::new(tid));
    Tasks::open()?.list().into_iter().any(is_carrier).then_some(cause)
}

pub(crate) fn blind_spot(event: &str) -> Option<BlindSpot> {
    const NATIVE: &[&str] = &["nativemem", "nativemem-live"];
    match event {
        "wall" => Some((&["wall"], hides_parked_threads()?)),
        "lock" => Some((&["lock"], hides_parked_threads()?)),
        "nativemem" if living()?.openj9.get().is_some() => {
            Some((NATIVE, "native memory is not sampled in OpenJ9"))
        }
        "nativemem" if living()?.jvmti.get().is_some() && !living()?.uses(Way::Vm) => Some((
            NATIVE,
            "the stacks of native memory have no Java frames, as the walker is not vm",
        )),
        "pause" if living()?.hotspot.is_err() => {
            Some((&["pause"], "this JVM does not tell of its pauses"))
        }
        _ => None,
    }
}

pub(crate) fn write_warnings(writer: &mut StreamWriter) {
    let warnings = JVM.get().and_then(|jvm| Some(mem::take(&mut *jvm.warnings.lock()?)));
    warnings.iter().flatten().for_each(|(events, text)| writer.warning_about(events, text));
}
