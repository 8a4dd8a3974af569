//! Writes probes into import tables, and takes them out again.
//!
//! A probe takes only the place of the very function that it calls. So a library that is bound to
//! another allocator keeps it.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use stacktick_collector::native_probes::{self, Gaps, Wanted};
use stacktick_sampler::{self as sampler, signals};
use stacktick_unwind::arch::LAZY_RELOCATION;
use stacktick_unwind::memory::read;

use super::real::{self, Found};
use super::{Probe, Role, all};
use crate::imports::PATIENCE;
use crate::imports::objects::{self, Id, Import, Object};

struct Patches {
    imports: BTreeMap<Id, Vec<(Import, &'static Probe)>>,
    /// What the last pass over all objects was for.
    in_place: Option<Wanted>,
}

struct Shared(UnsafeCell<Mutex<Patches>>);

// SAFETY: the cell is written only by `restart_after_fork`, when there is one thread.
unsafe impl Sync for Shared {}

const fn unpatched() -> Mutex<Patches> {
    Mutex::new(Patches { imports: BTreeMap::new(), in_place: None })
}

static PATCHES: Shared = Shared(UnsafeCell::new(unpatched()));
static MAY_BE_IN_PLACE: AtomicBool = AtomicBool::new(false);
/// A hash of the objects and the probes of the last whole pass. The child of a `fork` inherits the
/// probes along with it, and so need not read any import table until one of the two changes.
static LAST_PASS: AtomicU64 = AtomicU64::new(0);
static HAS_DEEP_BINDING: AtomicBool = AtomicBool::new(false);

fn patches() -> &'static Mutex<Patches> {
    // SAFETY: see `Sync` above.
    unsafe { &*PATCHES.0.get() }
}

/// Such a library prefers its own dependencies' functions, so its unbound slots could mean any.
pub fn note_deep_binding() {
    HAS_DEEP_BINDING.store(true, SeqCst);
}

/// # Safety
/// There must be one thread.
pub unsafe fn restart_after_fork() {
    native_probes::forget_after_fork();
    // SAFETY: the caller's promise. The old value is of the parent's heap, and is not dropped.
    unsafe { PATCHES.0.get().write(unpatched()) };
}

pub fn put_in_place(wanted: Wanted) -> Gaps {
    let wants_any = wanted != Wanted::default();
    // The holder may be a collector that ran out of memory, and never lets go.
    let start = Instant::now();
    let attempts =
        std::iter::repeat_with(|| patches().try_lock().inspect_err(|_| std::thread::yield_now()));
    if (wants_any || MAY_BE_IN_PLACE.load(SeqCst))
        && let Some(mut patches) =
            attempts.take_while(|it| it.is_ok() || start.elapsed() < PATIENCE).flatten().next()
    {
        let patience = if patches.in_place == Some(wanted) { Duration::ZERO } else { PATIENCE };
        patches.pass(wanted, patience, false);
    }
    real::found().filter(|_| wants_any).map(|found| found.gaps).unwrap_or_default()
}

/// A host's thread may hold locks of any kind, so it waits for nothing here.
pub fn patch_new_objects() {
    if MAY_BE_IN_PLACE.load(SeqCst)
        && sampler::is_own_process()
        && let Ok(mut patches) = patches().try_lock()
    {
        patches.pass(native_probes::wanted(), Duration::ZERO, true);
    }
}

impl Patches {
    fn pass(&mut self, wanted: Wanted, patience: Duration, only_after_change: bool) {
        let Some(found) = real::found() else { return };
        signals::with_faults_open(|| {
            objects::with_all(patience, |objects| {
                self.visit(objects, wanted, found, only_after_change)
            });
        });
    }

    fn visit(&mut self, objects: &[Object], wanted: Wanted, found: Found, only_after_change: bool) {
        let mut hasher = DefaultHasher::new();
        wanted.hash(&mut hasher);
        objects.iter().for_each(|object| object.id.hash(&mut hasher));
        self.in_place = Some(wanted);
        // A slot that the loader was binding during the last pass needs another.
        let has_slots_to_check = !only_after_change && !self.imports.is_empty();
        if LAST_PASS.swap(0, SeqCst) == hasher.finish() && !has_slots_to_check {
            return LAST_PASS.store(hasher.finish(), SeqCst);
        }
        let wants_any = wanted != Wanted::default();
        MAY_BE_IN_PLACE.store(true, SeqCst);
        let mut known = std::mem::take(&mut self.imports);
        for object in objects {
            let imports = known.remove(&object.id).unwrap_or_else(|| probed_imports(object, found));
            for (import, probe) in &imports {
                patch(object, import, probe, probe.is_in(wanted), found);
            }
            self.imports.extend(wants_any.then_some((object.id, imports)));
        }
        MAY_BE_IN_PLACE.store(wants_any, SeqCst);
        LAST_PASS.store(hasher.finish(), SeqCst);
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
    // A probe that cannot be taken out stays, and only passes its calls on.
    // SAFETY: the two functions have the signature that the import's name stands for.
    unsafe { object.replace(import, old, new) };
}
