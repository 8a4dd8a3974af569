//! A library that was not preloaded interposes nothing, so it writes its hooks into the import
//! tables of the others.

pub mod objects;

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use stacktick_unwind::arch::IMPORT_RELOCATIONS;
use stacktick_unwind::memory::read;

use self::objects::Object;
use crate::hooks;

static IS_PATCHING: AtomicBool = AtomicBool::new(false);
static PATCHED: Mutex<Patched> = Mutex::new(Patched { objects: Vec::new(), unloads: 0 });

struct Patched {
    /// Their ids, in order.
    objects: Vec<usize>,
    unloads: u64,
}

pub fn start_patching() {
    IS_PATCHING.store(true, Relaxed);
    patch_new_objects();
}

pub fn patch_new_objects() {
    if IS_PATCHING.load(Relaxed)
        && stacktick_sampler::is_own_process()
        && let Ok(mut patched) = PATCHED.try_lock()
    {
        objects::each(|object| {
            patched.add(object);
            ControlFlow::Continue(())
        });
    }
}

/// The child's heap is a new one, so the list must not grow there.
pub fn stop_after_fork() {
    IS_PATCHING.store(false, Relaxed);
}

impl Patched {
    fn add(&mut self, object: &Object) {
        if std::mem::replace(&mut self.unloads, object.unloads()) != object.unloads() {
            self.objects.clear();
        }
        let Err(position) = self.objects.binary_search(&object.id) else { return };
        self.objects.insert(position, object.id);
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
}
