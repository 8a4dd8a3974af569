//! A JVM's arrival: which walker it gets, and which of its events we listen to.

pub(crate) mod names;

use std::ffi::c_void;
use std::mem;
use std::sync::{Mutex, OnceLock};

use jni_sys::{JNIEnv, JavaVM};
use stacktick_profile::recording::StreamWriter;
use stacktick_unwind::modules::{self, Module};

use crate::hotspot::{HotSpot, Tables};
use crate::jvmti::{self, asgct::Asgct};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WalkerChoice {
    /// Our own where the JVM is known, and otherwise AsyncGetCallTrace.
    #[default]
    Auto,
    /// Our own, on any release whose tables have what it needs.
    Vm,
    Asgct,
}

pub(crate) struct Jvm {
    /// An address inside its library.
    address: usize,
    description: String,
    pid: u32,
    /// Also under the other walker, which takes the names of threads from it.
    pub hotspot: Option<HotSpot>,
    pub asgct: Option<Asgct>,
}

static JVM: OnceLock<Jvm> = OnceLock::new();
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) fn jvm() -> Option<&'static Jvm> {
    JVM.get()
}

/// Native code has forked. The child has none of the VM's threads, and what we had allocated or
/// locked belongs to its parent.
pub(crate) fn is_forked_copy() -> bool {
    jvm().is_some_and(|jvm| jvm.pid != std::process::id())
}

/// `address` lies in the JVM's library, which need not have been started.
pub fn before_creation(address: usize, choice: WalkerChoice) {
    let jvm = JVM.get_or_init(|| inspect(address, choice));
    match (&jvm.asgct, &jvm.hotspot) {
        (Some(asgct), _) => crate::activate(asgct),
        (None, Some(hotspot)) => crate::activate(hotspot),
        (None, None) => crate::activate(&jvmti::asgct::ABSENT),
    }
}

/// # Safety
/// `vm` must be running, with the calling thread attached to it.
pub unsafe fn after_creation(vm: *mut JavaVM) {
    // SAFETY: the caller's promise.
    unsafe { jvmti::events::listen(vm, true) };
}

/// # Safety
/// Only from `Agent_OnLoad`, with its `vm`.
pub unsafe fn on_load(vm: *mut JavaVM, choice: WalkerChoice) {
    // SAFETY: the caller's promise. The VM's functions are in its library.
    unsafe {
        before_creation((**vm).v1_2.GetEnv as usize, choice);
        jvmti::events::listen(vm, false);
    }
}

fn inspect(address: usize, choice: WalkerChoice) -> Jvm {
    // SAFETY: all zeros is a valid `Dl_info`. The handle is of a loaded library, which it then
    // keeps loaded for good.
    let (library, tables) = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        let library = libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (library, (!library.is_null()).then(|| Tables::read(library)).flatten())
    };
    modules::pin(address);
    tables.iter().for_each(Tables::ask_for_debug_information);
    let hotspot = tables.as_ref().ok_or_else(|| "it is not HotSpot".to_owned());
    let hotspot = hotspot.and_then(|tables| HotSpot::new(tables, choice == WalkerChoice::Vm));
    // SAFETY: the handle is from `dlopen`, or null for the default scope.
    let asgct =
        (choice == WalkerChoice::Asgct || hotspot.is_err()).then(|| unsafe { Asgct::new(library) });
    match (&hotspot, &asgct) {
        (_, Some(None)) => {
            warn("this JVM has no AsyncGetCallTrace, so its Java frames are not shown".into())
        }
        (Err(cause), _) if choice != WalkerChoice::Asgct => {
            warn(format!(
                "Java stacks come from AsyncGetCallTrace, which loses more of them, as {cause}"
            ));
        }
        _ => {}
    }
    let release = tables.as_ref().and_then(|tables| Some((tables.release()?, tables.version()?)));
    let description = release
        .map_or("JVM".into(), |(release, version)| format!("JDK {release} (HotSpot {version})"));
    Jvm {
        address,
        description,
        pid: std::process::id(),
        hotspot: hotspot.ok(),
        asgct: asgct.flatten(),
    }
}

/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(crate) unsafe fn on_ready(vm: *mut JavaVM, jvmti: jvmti::Env, env: *mut JNIEnv) {
    let Some(jvm) = jvm() else { return };
    if let Some(hotspot) = &jvm.hotspot {
        if let Err(cause) = hotspot.validate() {
            warn(format!("Java stacks may be broken, as {cause}; try --walker asgct"));
        }
        // SAFETY: the caller's promise.
        unsafe { hotspot.on_ready(vm, env) };
    }
    if let Some(asgct) = &jvm.asgct {
        // SAFETY: the caller's promise.
        unsafe { asgct.start(vm, jvmti, env) };
    }
    // SAFETY: the caller's promise.
    unsafe { crate::probes::on_ready(vm, env) };
}

pub(crate) fn warn(text: String) {
    let _ = WARNINGS.lock().map(|mut warnings| warnings.push(text));
}

pub(crate) fn write_warnings(writer: &mut StreamWriter) {
    if is_forked_copy() {
        return;
    }
    let warnings = WARNINGS.lock().map(|mut warnings| mem::take(&mut *warnings));
    warnings.iter().flatten().for_each(|warning| writer.warning(warning));
}

pub(crate) fn runtime(walker: &str) -> String {
    format!("{}, walker {walker}", jvm().map_or("JVM", |jvm| &jvm.description))
}

pub(crate) fn is_library(module: &Module) -> bool {
    jvm().is_some_and(|jvm| module.range().contains(&jvm.address))
}
