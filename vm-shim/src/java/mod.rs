//! A JVM's arrival: which walker it gets, and which of its events we listen to.

mod choice;
pub(crate) mod errands;
pub(crate) mod names;
mod resolver;

use std::ffi::c_void;
use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use jni_sys::{JNIEnv, JavaVM};
use stacktick_profile::recording::StreamWriter;
use stacktick_sampler::{Header, doorbell, signals};
use stacktick_unwind::modules::{self, Module};

pub use self::choice::WalkerChoice;
pub(crate) use self::choice::Way;
use self::choice::{Offer, OpenJ9};
pub(crate) use self::resolver::JavaResolver;
use crate::Active;
use crate::hotspot::{HotSpot, Tables};
use crate::jvmti::portable::PORTABLE;
use crate::jvmti::{self, asgct, events};

const COARSE_LINES: &str = "in code that was compiled before the first attach, time may land on \
    the wrong inlined method; start the JVM with -XX:+UnlockDiagnosticVMOptions \
    -XX:+DebugNonSafepoints";

/// What the agent was loaded with.
#[derive(Clone, Copy)]
pub struct Plan {
    pub walker: WalkerChoice,
    /// It records only on request.
    pub is_idle: bool,
}

pub(crate) struct Jvm {
    /// An address inside its library.
    address: usize,
    description: Option<String>,
    pid: u32,
    plan: Plan,
    /// Also under the other walkers, which take the names of threads from it.
    pub hotspot: Result<HotSpot, String>,
    own_walker: OnceLock<Active>,
    /// With its name and version.
    openj9: OnceLock<(OpenJ9, String)>,
    has_coarse_code: bool,
}

static JVM: OnceLock<Jvm> = OnceLock::new();
static WARNINGS: Mutex<Vec<(&[&str], String)>> = Mutex::new(Vec::new());
/// The walker of the recording that an idle agent has been asked for.
static REQUESTED: Mutex<Option<WalkerChoice>> = Mutex::new(None);

pub(crate) fn jvm() -> Option<&'static Jvm> {
    JVM.get()
}

pub fn is_absent() -> bool {
    jvm().is_none()
}

/// Native code has forked. The child has none of the VM's threads, and what we had allocated or
/// locked belongs to its parent.
pub(crate) fn is_forked_copy() -> bool {
    jvm().is_some_and(|jvm| jvm.pid != std::process::id())
}

/// `address` lies in the JVM's library, which need not have been started.
pub fn before_creation(address: usize, plan: Plan) {
    JVM.get_or_init(|| inspect(address, plan, false)).activate();
}

/// # Safety
/// `vm` must be running, with the calling thread attached to it.
pub unsafe fn after_creation(vm: *mut JavaVM) {
    // SAFETY: the caller's promise.
    unsafe { events::listen(vm, true) };
}

/// # Safety
/// Only from `Agent_OnLoad`, with its `vm`.
pub unsafe fn on_load(vm: *mut JavaVM, plan: Plan) {
    // SAFETY: the caller's promise. The VM's functions are in its library.
    unsafe {
        before_creation((**vm).v1_2.GetEnv as usize, plan);
        events::listen(vm, false);
    }
}

/// # Safety
/// Only from `Agent_OnAttach`, with its `vm`.
pub unsafe fn on_attach(vm: *mut JavaVM, plan: Plan) {
    // SAFETY: the caller's promise. The VM's functions are in its library.
    unsafe {
        JVM.get_or_init(|| inspect((**vm).v1_2.GetEnv as usize, plan, true)).activate();
        events::listen(vm, true);
        // An agent whose own recording is over has had no need of it.
        start_errands(vm);
    }
}

fn inspect(address: usize, plan: Plan, is_running: bool) -> Jvm {
    // SAFETY: all zeros is a valid `Dl_info`. The handle is null for the default scope, or of a
    // loaded library, which it then keeps loaded for good.
    let tables = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        let library = libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        asgct::find(library);
        (!library.is_null()).then(|| Tables::read(library)).flatten()
    };
    modules::pin(address);
    let [flag] = tables.as_ref().map_or([0], |tables| tables.flags(["DebugNonSafepoints"]));
    let has_coarse_code = is_running && stacktick_unwind::memory::read::<u8>(flag) != Some(1);
    tables.iter().for_each(Tables::ask_for_debug_information);
    let hotspot = tables.as_ref().ok_or_else(|| "it is not HotSpot".to_owned());
    let release = tables.as_ref().and_then(|tables| Some((tables.release()?, tables.version()?)));
    Jvm {
        address,
        description: release.map(|(release, version)| format!("JDK {release} (HotSpot {version})")),
        pid: std::process::id(),
        plan,
        hotspot: hotspot.and_then(|tables| HotSpot::new(tables, plan.walker == WalkerChoice::Vm)),
        own_walker: OnceLock::new(),
        openj9: OnceLock::new(),
        has_coarse_code,
    }
}

impl Jvm {
    fn choose(&self) -> (Way, Option<String>) {
        let offer = Offer {
            refusal: self.hotspot.as_ref().err().map(String::as_str),
            has_asgct: asgct::is_found(),
            openj9: self.openj9.get().map(|openj9| openj9.0),
        };
        offer.choose(requested().unwrap_or(self.plan.walker))
    }

    fn activate(&'static self) {
        static PORTABLE_WALKER: Active = (&PORTABLE, &PORTABLE);
        let way = self.choose().0;
        let own = self.hotspot.as_ref().ok().map(|vm| self.own_walker.get_or_init(|| (vm, vm)));
        PORTABLE.is_polled.store(way == Way::Jvmti, SeqCst);
        let chosen = own.filter(|_| way == Way::Vm).unwrap_or(&PORTABLE_WALKER);
        crate::activate_in_place_of(own.into_iter().chain([&PORTABLE_WALKER]), chosen);
    }

    /// OpenJ9 tolerates no handler in front of its own, and its AsyncGetCallTrace faults on purpose.
    pub fn notice_openj9(&'static self, jvmti: jvmti::Env) {
        let [name, version] = [c"java.vm.name", c"java.vm.version"].map(|key| jvmti.property(key));
        if let Some(openj9) = OpenJ9::recognise(&name, &version, signals::host_handles_faults()) {
            let _ = self.openj9.set((openj9, format!("{name} {version}")));
            PORTABLE.is_unguarded.store(true, SeqCst);
            self.activate();
            // Native frames that were sampled before are named with guarded reads.
            doorbell::ring().wait(Duration::from_millis(500));
            signals::leave_faults();
        }
    }

    /// Has the VM do what the recording needs, or nothing if there is none.
    ///
    /// # Safety
    /// `env` must be the calling thread's, in a VM that is up.
    unsafe fn steer(&'static self, env: *mut JNIEnv, is_recording: bool) {
        let (way, warning) = self.choose();
        // SAFETY: the caller's promise.
        unsafe { events::choose(env, is_recording.then_some(way)) };
        self.activate();
        if is_recording {
            warning.into_iter().for_each(warn);
            // Only a sample that interrupts running code can be misplaced.
            if self.has_coarse_code {
                warn_about(&["cpu"], COARSE_LINES.into());
            }
            if let Some(Err(cause)) = self.hotspot.as_ref().ok().map(HotSpot::validate) {
                warn(format!("Java stacks may be broken, as {cause}; try --walker asgct"));
            }
            // SAFETY: the caller's promise.
            unsafe { crate::probes::on_ready(events::vm(), env) };
        }
    }
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(crate) unsafe fn on_ready(vm: *mut JavaVM, env: *mut JNIEnv) {
    let Some(jvm) = jvm() else { return };
    // SAFETY: the caller's promise.
    unsafe {
        if let Ok(hotspot) = &jvm.hotspot {
            // What is wrong is said for each recording.
            let _ = hotspot.validate();
            crate::hotspot::resolve::threads::remember_current(hotspot);
        }
        if jvm.plan.is_idle || jvm.choose().0 != Way::Vm {
            start_errands(vm);
        }
        jvm.steer(env, !jvm.plan.is_idle || requested().is_some());
    }
}

unsafe fn start_errands(vm: *mut JavaVM) {
    // SAFETY: callers are threads of the host, in a VM that is up.
    if let Err(error) = unsafe { errands::start(vm) } {
        warn(format!("Java frames may have no names, as no thread could start: {error}"));
    }
}

fn requested() -> Option<WalkerChoice> {
    *REQUESTED.lock().ok()?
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
    if is_forked_copy() {
        return;
    }
    let _ = REQUESTED.lock().map(|mut requested| *requested = walker);
    if walker.is_none() {
        let _ = WARNINGS.lock().map(|mut unwritten| unwritten.clear());
    }
    if let Some(jvm) = jvm() {
        // Before the recording takes its resolver, however long the VM keeps the errand waiting.
        jvm.activate();
        // SAFETY: an errand gets its own thread's environment.
        errands::run(move |env| unsafe { jvm.steer(env, walker.is_some()) });
    }
}

pub(crate) fn has_own_walker() -> bool {
    let walker = crate::active().map(|vm| std::ptr::from_ref(vm).cast::<HotSpot>());
    jvm().and_then(|jvm| jvm.hotspot.as_ref().ok()).is_some_and(|own| walker == Some(own))
}

/// Whether an idle agent must [`begin_recording`] before a stack can be walked.
pub fn walks_only_while_recording() -> Option<WalkerChoice> {
    jvm().filter(|jvm| !is_forked_copy() && jvm.choose().0 != Way::Vm).map(|jvm| jvm.plan.walker)
}

/// The state of a sample's thread now, in JVMTI's bits.
pub fn thread_state(sample: &Header) -> Option<u32> {
    hotspot()?.thread_state(sample)
}

/// Has the VM bring the pointers to its threads' names and states up to date, if that may be why
/// [`thread_state`] gave none. Returns whether it did, within the time.
pub fn mend_threads(sample: &Header, patience: Duration) -> bool {
    let may_help = hotspot().is_some_and(|vm| vm.may_have_stale_pointers(sample));
    let Some(jvmti) = events::environment().filter(|_| may_help) else { return false };
    // SAFETY: this is an errand.
    errands::run_within(patience, move |env| unsafe { jvmti::threads::touch_all(jvmti, env) })
        .is_some()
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
    jvm().is_some_and(|jvm| jvm.choose().0 != Way::Vm)
}

/// Whether virtual threads run on it.
pub fn is_carrier(thread: stacktick_sampler::threads::OtherThread) -> bool {
    hotspot().is_some_and(|vm| vm.is_carrier(thread))
}

fn hotspot() -> Option<&'static HotSpot> {
    jvm()?.hotspot.as_ref().ok()
}

pub(crate) fn warn(text: String) {
    warn_about(&[], text);
}

pub(crate) fn warn_about(events: &'static [&'static str], text: String) {
    let _ = WARNINGS.lock().map(|mut warnings| warnings.push((events, text)));
}

pub(crate) fn write_warnings(writer: &mut StreamWriter) {
    if is_forked_copy() {
        return;
    }
    let warnings = WARNINGS.lock().map(|mut warnings| mem::take(&mut *warnings));
    warnings.iter().flatten().for_each(|(events, text)| writer.warning_about(events, text));
}

pub(crate) fn runtime(walker: &str) -> String {
    let openj9 = |jvm: &'static Jvm| jvm.openj9.get().map(|openj9| &openj9.1);
    let described = jvm().and_then(|jvm| jvm.description.as_ref().or(openj9(jvm)));
    format!("{}, walker {walker}", described.map_or("JVM", String::as_str))
}

pub(crate) fn is_library(module: &Module) -> bool {
    jvm().is_some_and(|jvm| module.range().contains(&jvm.address))
}
