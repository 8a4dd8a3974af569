//! A library that was not preloaded interposes nothing, so it writes its hooks into the import
//! tables of the others.

mod closing;
pub mod objects;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stacktick_sampler::signals;
use stacktick_unwind::arch::IMPORT_RELOCATIONS;
use stacktick_unwind::memory::read;

pub use self::closing::{close_between_visits, close_deferred};
use self::objects::{Id, Object};
use crate::hooks;

static IS_PATCHING: AtomicBool = AtomicBool::new(false);
/// In order.
static PATCHED: Mutex<Vec<Id>> = Mutex::new(Vec::new());

/// How long a change of all objects waits for a `dlclose` to end.
pub const PATIENCE: Duration = Duration::from_millis(100);

pub fn start_patching() {
    IS_PATCHING.store(true, Relaxed);
    patch_within(PATIENCE);
}

pub fn patch_new_objects() {
    patch_within(Duration::ZERO);
}

fn patch_within(patience: Duration) {
    if IS_PATCHING.load(Relaxed)
        && stacktick_sampler::is_own_process()
        && let Ok(mut patched) = PATCHED.try_lock()
    {
        let mut pass = || {
            objects::with_all(patience, |objects| {
                objects.iter().filter(|it| patched.binary_search(&it.id).is_err()).for_each(patch);
                *patched = objects.iter().map(|object| object.id).collect();
                patched.sort_unstable();
            });
        };
        // Hooks are needed even where the JVM keeps the faults to itself.
        if signals::is_in_front_of_faults() { signals::with_faults_open(pass) } else { pass() }
    }
}

/// The child's heap is a new one, so the list must not grow there.
pub fn stop_after_fork() {
    IS_PATCHING.store(false, Relaxed);
    closing::forget_after_fork();
}

fn patch(object: &Object) {
    for (import, hook) in object.imports(hooks::named) {
        if import.own_definition.is_none()
            && IMPORT_RELOCATIONS.contains(&import.relocation)
            && let Some(old) = read(import.slot).filter(|&old| old != hook)
        {
            // SAFETY: a hook has the signature of the function whose name it bears.
            unsafe { object.replace(&import, old, hook) };
        }
    }
}
