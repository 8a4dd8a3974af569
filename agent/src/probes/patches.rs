//! Writes probes into import tables, and takes them out again.
//!
//! A probe takes only the place of the very function that it calls. So a library that is bound to
//! another allocator keeps it.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use stacktick_collector::native_probes::{self, Wanted};
use stacktick_sampler::{self as sampler, signals};
use stacktick_unwind::arch::LAZY_RELOCATION;
use stacktick_unwind::memory::read;

use super::real::{self, Found};
use super::{Probe, Role, all};
use crate::imports::objects::{self, Import, Object};

const PATIENCE: Duration = Duration::from_millis(500);

struct Patches {
    /// By the object's id.
    imports: BTreeMap<usize, Vec<(Import, &'static Probe)>>,
    loads: u64,
    unloads: u64,
}

struct Shared(UnsafeCell<Mutex<Patches>>);

// SAFETY: the cell is written only by `restart_after_fork`, when there is one thread.
unsafe impl Sync for Shared {}

const fn unpatched() -> Mutex<Patches> {
    Mutex::new(Patches { imports: BTreeMap::new(), loads: 0, unloads: 0 })
}

static PATCHES: Shared = Shared(UnsafeCell::new(unpatched()));
static MAY_BE_IN_PLACE: AtomicBool = AtomicBool::new(false);
static HAS_DEEP_BINDING: AtomicBool = AtomicBool::new(false);
static IS_PATCHING: AtomicBool = AtomicBool::new(false);
static FORKS: AtomicU32 = AtomicU32::new(0);

fn patches() -> &'static Mutex<Patches> {
    // SAFETY: see `Sync` above.
    unsafe { &*PATCHES.0.get() }
}

/// Such a library prefers its own dependencies' functions, so its unbound slots could mean any.
pub fn note_deep_binding() {
    HAS_DEEP_BINDING.store(true, SeqCst);
}

/// Waits, within a limit, since the other thread may be one that a signal has interrupted.
fn wait_while(is_busy: impl Fn() -> bool) -> bool {
    let deadline = is_busy().then(|| Instant::now() + PATIENCE);
    while let Some(deadline) = deadline.filter(|_| is_busy()) {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// glibc does not unlock its list of objects in the child of a `fork`.
pub fn apart_from_patching<T>(fork: impl FnOnce() -> T) -> T {
    FORKS.fetch_add(1, SeqCst);
    wait_while(|| IS_PATCHING.load(SeqCst));
    let result = fork();
    FORKS.fetch_sub(1, SeqCst);
    result
}

/// # Safety
/// There must be one thread.
pub unsafe fn restart_after_fork() {
    native_probes::forget_after_fork();
    FORKS.store(0, SeqCst);
    IS_PATCHING.store(false, SeqCst);
    // SAFETY: the caller's promise. The old value is of the parent's heap, and is not dropped.
    unsafe { PATCHES.0.get().write(unpatched()) };
}

pub fn put_in_place(wanted: Wanted) -> Option<&'static str> {
    pass(wanted, false)?.gap
}

pub fn patch_new_objects() {
    if MAY_BE_IN_PLACE.load(SeqCst) && sampler::is_own_process() {
        pass(native_probes::wanted(), true);
    }
}

fn pass(wanted: Wanted, only_after_load: bool) -> Option<Found> {
    let wants_any = wanted != Wanted::default();
    if !wants_any && !MAY_BE_IN_PLACE.load(SeqCst) {
        return None;
    }
    // A host's thread may hold the loader's locks, so it never waits for this one.
    let mut patches =
        if only_after_load { patches().try_lock().ok()? } else { patches().lock().ok()? };
    let found = real::found();
    wait_while(|| !only_after_load && FORKS.load(SeqCst) > 0);
    IS_PATCHING.store(true, SeqCst);
    if FORKS.load(SeqCst) == 0 {
        signals::with_faults_open(|| {
            patches.visit_all(wanted, found, only_after_load);
            MAY_BE_IN_PLACE.store(wants_any, SeqCst);
        });
    }
    IS_PATCHING.store(false, SeqCst);
    if !wants_any {
        patches.imports.clear();
    }
    wants_any.then_some(found)
}

impl Patches {
    fn visit_all(&mut self, wanted: Wanted, found: Found, mut only_after_load: bool) {
        objects::each(|object| {
            let old_loads = std::mem::replace(&mut self.loads, object.loads());
            if std::mem::take(&mut only_after_load) && old_loads == object.loads() {
                return ControlFlow::Break(());
            }
            if std::mem::replace(&mut self.unloads, object.unloads()) != object.unloads() {
                self.imports.clear();
            }
            let imports =
                self.imports.entry(object.id).or_insert_with(|| probed_imports(object, found));
            for (import, probe) in imports.iter() {
                patch(object, import, probe, probe.is_in(wanted), found);
            }
            ControlFlow::Continue(())
        });
    }
}

fn probed_imports(object: &Object, found: Found) -> Vec<(Import, &'static Probe)> {
    // An allocator's functions may call each other, which would count twice.
    let is_allocator = object.holds(found.allocator) && !object.holds(found.libc);
    let is_probed = |probe: &&Probe| {
        probe.real() != 0 && !(is_allocator && matches!(probe.role, Role::Allocate | Role::New))
    };
    let probes: Vec<_> =
        all().filter(is_probed).map(|probe| (probe.name().as_bytes(), probe)).collect();
    object.imports(|name| probes.iter().find(|probe| probe.0 == name).map(|probe| probe.1))
}

fn patch(object: &Object, import: &Import, probe: &Probe, is_wanted: bool, found: Found) {
    let (hook, real) = ((probe.hook)(), probe.real());
    let Some(old) = read::<usize>(import.slot) else { return };
    let will_be_real = || {
        let is_unbound = import.relocation == LAZY_RELOCATION && object.holds(old);
        let is_foreign =
            import.own_definition.is_none_or(|own| own != old && object.holds(found.libc));
        is_unbound && is_foreign && found.is_certain && !HAS_DEEP_BINDING.load(SeqCst)
    };
    let new = match is_wanted {
        true if old != hook && (old == real || will_be_real()) => hook,
        false if old == hook => real,
        _ => return,
    };
    // SAFETY: the two functions have the signature that the import's name stands for.
    unsafe { object.replace(import, old, new) };
}
