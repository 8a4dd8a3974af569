//! Writes probes into GOTs, and takes them out again.
//!
//! A probe takes only the place of the very function that it calls. So a library that is bound to
//! another allocator keeps it.

mod real;

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use stacktick_protocol::{EventKind, Options};
use stacktick_sampler::{self as sampler, signals};
use stacktick_sys::arch::LAZY_RELOCATION;
use stacktick_sys::futex::Lock;
use stacktick_sys::got::{self, Id, Import, Object, PATIENCE};
use stacktick_sys::loader;
use stacktick_sys::memory::read;

use self::real::{Found, Gaps, all};
use crate::probe::{self, Probe, Role, Wanted};

struct Patches {
    imports: BTreeMap<Id, Vec<(Import, &'static Probe)>>,
    /// What the last pass over all objects was for.
    in_place: Option<Wanted>,
}

const UNPATCHED: Patches = Patches { imports: BTreeMap::new(), in_place: None };

struct Patching {
    found: OnceLock<Found>,
    patches: Lock<Patches>,
    may_be_in_place: AtomicBool,
    /// A hash of the objects and the probes of the last whole pass. The child of a `fork` inherits
    /// the probes along with it, and so need not read any GOT until one of the two changes.
    last_pass: AtomicU64,
    has_deep_binding: AtomicBool,
}

static PATCHING: Patching = Patching {
    found: OnceLock::new(),
    patches: Lock::new(UNPATCHED),
    may_be_in_place: AtomicBool::new(false),
    last_pass: AtomicU64::new(0),
    has_deep_binding: AtomicBool::new(false),
};

/// For the agent's start, as it takes the loader's lock. An idle agent may be asked for any event.
pub fn prepare(options: &Options) {
    if !options.starts || options.events.is_about_memory() || options.events.has(EventKind::Lock) {
        PATCHING.found.get_or_init(real::find);
    }
}

/// An address in the C library.
pub(crate) fn c_library() -> Option<usize> {
    PATCHING.found.get().map(|found| found.libc)
}

/// The real function and its probe, if a VM that looks it up should get the probe.
pub fn stand_in(name: &CStr) -> Option<(usize, usize)> {
    let is_it = |probe: &&Probe| probe.is_of_heap() && probe.real() != 0 && probe.c_name() == name;
    let probe =
        (probe::is_left_to_vm() && probe::wants_mappings()).then(|| all().find(is_it))??;
    Some((probe.real(), (probe.hook)()))
}

/// For a VM that has probes of its own. Its calls would drown those of its program, and so count
/// only for `nativemem`.
pub fn leave_to_vm() {
    probe::leave_to_vm();
    refresh();
}

/// Such a library prefers its own dependencies' functions, so its unbound slots could mean any.
pub fn note_deep_binding() {
    PATCHING.has_deep_binding.store(true, SeqCst);
}

/// The child's own recording, if it has one, asks for its probes again.
///
/// # Safety
/// There must be one thread.
pub unsafe fn restart_after_fork() {
    probe::want_allocations(None);
    probe::want_locks(false);
    // SAFETY: the caller's promise.
    unsafe { PATCHING.patches.reset(UNPATCHED) };
}

/// Puts just the wanted probes in place, in all libraries so far.
pub fn refresh() -> Gaps {
    let wanted = probe::wanted();
    let pass = |patches: &mut Patches| {
        let patience = if patches.in_place == Some(wanted) { Duration::ZERO } else { PATIENCE };
        patches.pass(wanted, patience, false);
    };
    if wanted != Wanted::default() || PATCHING.may_be_in_place.load(SeqCst) {
        // The holder may be a collector that ran out of memory, and never lets go.
        let start = Instant::now();
        while PATCHING.patches.try_with(pass).is_none() && start.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
    }
    PATCHING.found.get().map_or(Gaps::NO_PROBES, |found| found.gaps)
}

/// A host's thread may hold locks of any kind, so it waits for nothing here.
pub fn patch_new_objects() {
    if PATCHING.may_be_in_place.load(SeqCst) && sampler::is_own_process() {
        PATCHING.patches.try_with(|patches| patches.pass(probe::wanted(), Duration::ZERO, true));
    }
}

impl Patches {
    fn pass(&mut self, wanted: Wanted, patience: Duration, only_after_change: bool) {
        let Some(&found) = PATCHING.found.get() else { return };
        signals::with_faults_open(|| {
            got::with_all(patience, |objects| {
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
        if PATCHING.last_pass.swap(0, SeqCst) == hasher.finish() && !has_slots_to_check {
            return PATCHING.last_pass.store(hasher.finish(), SeqCst);
        }
        let wants_any = wanted != Wanted::default();
        PATCHING.may_be_in_place.store(true, SeqCst);
        let mut known = std::mem::take(&mut self.imports);
        for object in objects {
            let imports = known.remove(&object.id).unwrap_or_else(|| probed_imports(object, found));
            for (import, probe) in &imports {
                patch(object, import, probe, probe.is_in(wanted), found);
            }
            self.imports.extend(wants_any.then_some((object.id, imports)));
        }
        PATCHING.may_be_in_place.store(wants_any, SeqCst);
        PATCHING.last_pass.store(hasher.finish(), SeqCst);
    }
}

fn probed_imports(object: &Object, found: Found) -> Vec<(Import, &'static Probe)> {
    // An allocator's functions may call each other, which would count twice.
    let is_allocator = object.image.holds(found.allocator) && !object.image.holds(found.libc);
    // The loader allocates our thread-local data, which those probes use.
    let skips_allocations = is_allocator || loader::is_loader(object.image.bias);
    let is_of_executable = loader::executable().is_some_and(|it| it.start == object.image.start);
    let has_seen_blocks = is_allocator && !is_of_executable;
    let is_probed = |probe: &&Probe| match probe.role {
        _ if probe.real() == 0 => false,
        Role::Allocate | Role::New => !skips_allocations,
        Role::Map => !has_seen_blocks,
        Role::AllocatorsMap => has_seen_blocks,
        Role::Free | Role::Delete | Role::Lock => true,
    };
    let probes: Vec<_> =
        all().filter(is_probed).map(|probe| (probe.name().as_bytes(), probe)).collect();
    object.imports(|name| probes.iter().find(|probe| probe.0 == name).map(|probe| probe.1))
}

fn patch(object: &Object, import: &Import, probe: &Probe, is_wanted: bool, found: Found) {
    let (hook, real) = ((probe.hook)(), probe.real());
    let Some(old) = read::<usize>(import.slot) else { return };
    let will_be_real = || {
        let is_unbound = import.relocation == LAZY_RELOCATION && object.image.holds(old);
        let is_foreign =
            import.own_definition.is_none_or(|own| own != old && object.image.holds(found.libc));
        is_unbound && is_foreign && found.is_certain && !PATCHING.has_deep_binding.load(SeqCst)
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
