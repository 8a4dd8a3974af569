//! The process's JVM, and all that we keep of it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64};

use jni_sys::JavaVM;
use stacktick_events::memory::Retainers;
use stacktick_protocol::{Options, WalkerChoice};
use stacktick_sampler::{Stack, Walker};
use stacktick_sys::errno;
use stacktick_sys::limits;
use stacktick_sys::memory::read;
use stacktick_sys::symbols::{self, Handle, Scope};
use stacktick_sys::tls::OtherThread;
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Context;
use stacktick_unwind::{Cursor, modules};

use super::choice::{Offer, OpenJ9, Way};
use super::helper::Helper;
use super::hotspot::{self, HotSpot, Tables};
use super::jvmti::{Env, Portable};
use super::unforked::Unforked;

/// What the agent was loaded with.
#[derive(Clone, Copy)]
pub struct Plan {
    pub walker: WalkerChoice,
    /// It records only on request.
    pub is_idle: bool,
}

impl From<&Options> for Plan {
    fn from(options: &Options) -> Self {
        Self { walker: options.walker, is_idle: !options.starts }
    }
}

/// What every walk reads comes first.
#[repr(C)]
pub struct Jvm {
    /// The walker in use.
    way: AtomicU8,
    /// Also under the other walkers, which take the names of threads from it.
    pub hotspot: Result<HotSpot, String>,
    pub portable: Portable,
    /// An address inside its library.
    pub address: usize,
    description: Option<String>,
    process: u32,
    pub plan: Plan,
    pub has_coarse_code: bool,
    /// With its name and version.
    pub openj9: OnceLock<(OpenJ9, String)>,
    /// Null until we listen to it.
    pub vm: AtomicPtr<JavaVM>,
    /// There is one, however many recordings are made.
    pub jvmti: OnceLock<Env>,
    pub tracks_threads: AtomicBool,
    pub helper: Helper,
    /// Those that have yet to be written, each with the events that it is about.
    pub warnings: Unforked<Vec<(&'static [&'static str], String)>>,
    pub retainers: Unforked<Option<Result<Retainers, &'static str>>>,
}

pub static JVM: OnceLock<Jvm> = OnceLock::new();

/// What the recording asks of a JVM, which may be yet to come.
pub struct Wishes {
    /// The index in [`WALKERS`] of the one that an idle agent has been asked to record with.
    walker: AtomicU8,
    pub expects_probes: AtomicBool,
    /// 0 for no probe.
    pub allocation_interval: AtomicU64,
    pub follows_survivors: AtomicBool,
    pub locks: AtomicBool,
    /// What a walk of the heap may take. The time is 0 for no walk.
    pub heap_walk_ms: AtomicU64,
    pub heap_walk_bytes: AtomicU64,
}

// SAFETY: it holds only atomics, for which zero is valid.
pub static WISHES: Wishes = unsafe { std::mem::zeroed() };

const WALKERS: [Option<WalkerChoice>; 5] = {
    use WalkerChoice::{Asgct, Auto, Jvmti, Vm};
    [None, Some(Auto), Some(Vm), Some(Asgct), Some(Jvmti)]
};

impl Wishes {
    pub fn walker(&self) -> Option<WalkerChoice> {
        *WALKERS.get(usize::from(self.walker.load(SeqCst)))?
    }

    pub fn set_walker(&self, walker: Option<WalkerChoice>) {
        self.walker.store(WALKERS.iter().position(|&it| it == walker).unwrap_or(0) as u8, SeqCst);
    }
}

/// `None` also in the child of a `fork`, which has a copy of the JVM with none of its threads.
pub fn living() -> Option<&'static Jvm> {
    JVM.get().filter(|jvm| jvm.process == std::process::id())
}

pub fn hotspot() -> Option<&'static HotSpot> {
    JVM.get()?.hotspot.as_ref().ok()
}

pub fn warn(events: &'static [&'static str], text: String) {
    let warnings = JVM.get().and_then(|jvm| jvm.warnings.lock());
    warnings.into_iter().for_each(|mut warnings| warnings.push((events, text.clone())));
}

/// Runs our work in one of the VM's callbacks.
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    if limits::has_run_out() { None } else { errno::shield(work) }
}

impl Jvm {
    /// `address` lies in the JVM's library, which then stays loaded for good.
    pub fn inspect(address: usize, plan: Plan, is_running: bool) -> Self {
        let library = Handle::holding(address);
        let tables = Tables::read(|name| symbols::find(Scope::Library(library?), name));
        modules::pin(address);
        let [flag] = tables.as_ref().map_or([0], |tables| tables.flags(["DebugNonSafepoints"]));
        let has_coarse_code = is_running && read::<u8>(flag) != Some(1);
        tables.iter().for_each(Tables::ask_for_debug_information);
        if !is_running && WISHES.allocation_interval.load(SeqCst) != 0 {
            tables.iter().for_each(Tables::ask_for_slow_refills);
        }
        let hotspot =
            tables.as_ref().ok_or_else(|| "it is not HotSpot".to_owned()).and_then(HotSpot::new);
        let release =
            tables.as_ref().and_then(|tables| Some((tables.release()?, tables.version()?)));
        let (way, openj9, vm, jvmti, tracks_threads, helper, warnings, retainers) =
            Default::default();
        Self {
            portable: Portable::new(library, hotspot.is_ok()),
            hotspot,
            description: release
                .map(|(release, version)| format!("JDK {release} (HotSpot {version})")),
            process: std::process::id(),
            way,
            address,
            plan,
            has_coarse_code,
            openj9,
            vm,
            jvmti,
            tracks_threads,
            helper,
            warnings,
            retainers,
        }
    }

    /// With a warning, if it is not the best or not what was asked for.
    pub fn choose(&self) -> (Way, Option<String>) {
        let offer = Offer {
            refusal: self.hotspot.as_ref().map_or_else(|cause| Some(&**cause), |it| it.refusal()),
            has_asgct: self.portable.asgct.is_found(),
            trusts_asgct: hotspot::IS_ASGCT_SAFE,
            openj9: self.openj9.get().map(|openj9| openj9.0),
        };
        offer.choose(WISHES.walker().unwrap_or(self.plan.walker))
    }

    /// Has the handler use the walker that is the choice by now.
    pub fn switch_walker(&self) {
        let way = self.choose().0;
        if way == Way::Jvmti {
            self.portable.polled.prepare();
        }
        self.way.store(way as u8, SeqCst);
    }

    #[inline(always)]
    pub fn uses(&self, way: Way) -> bool {
        self.way.load(SeqCst) == way as u8
    }

    #[inline(always)]
    pub fn own_walker(&self) -> Option<&HotSpot> {
        self.hotspot.as_ref().ok().filter(|_| self.uses(Way::Vm))
    }

    /// The `vm_thread` of a sample that is not our own walker's.
    pub fn current_thread(&self) -> u64 {
        match &self.hotspot {
            Ok(hotspot) => hotspot.threads.current(),
            Err(_) => self.portable.threads.current_id() as u64,
        }
    }

    /// Also one whose tables we cannot follow.
    pub fn is_hotspot(&self) -> bool {
        self.description.is_some()
    }

    pub fn describe(&self) -> &str {
        let openj9 = self.openj9.get().map(|openj9| &openj9.1);
        self.description.as_ref().or(openj9).map_or("JVM", String::as_str)
    }
}

impl Walker for Jvm {
    fn walk(&'static self, top: Cursor, context: Option<&Context>, stack: &mut Stack) {
        if let Some(hotspot) = self.own_walker() {
            return hotspot.walk(None, top, stack);
        }
        stack.vm_thread = self.current_thread();
        self.portable.walk(self.uses(Way::Jvmti), top, context, stack);
    }

    fn can_walk(&self, thread: OtherThread) -> bool {
        self.own_walker().is_some() && thread.is_readable()
    }

    fn walk_other(&'static self, thread: OtherThread, top: Cursor, stack: &mut Stack) {
        self.hotspot.iter().for_each(|hotspot| hotspot.walk(Some(thread), top, stack));
    }
}
