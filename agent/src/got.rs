//! An agent that was not preloaded interposes nothing, so it writes its hooks into the GOTs of the
//! other objects.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stacktick_sampler::signals;
use stacktick_sys::arch::IMPORT_RELOCATIONS;
use stacktick_sys::got::{self, Object, PATIENCE};
use stacktick_sys::memory::read;

use crate::state::{AGENT, HookFinder};

/// Not in children, whose heap is a new one.
pub fn start_patching(hooks: HookFinder) {
    AGENT.hooks.get_or_init(|| hooks);
    AGENT.patching_in.store(std::process::id(), Relaxed);
    patch_within(PATIENCE);
}

pub fn patch_new_objects() {
    patch_within(Duration::ZERO);
}

fn patch_within(patience: Duration) {
    let is_patching = |_: &_| AGENT.patching_in.load(Relaxed) == std::process::id();
    let Some(&hooks) = AGENT.hooks.get().filter(is_patching) else { return };
    let pass = || {
        AGENT.patched.try_with(|patched| {
            got::with_all(patience, |objects| {
                let new = objects.iter().filter(|it| patched.binary_search(&it.id).is_err());
                new.for_each(|object| patch(object, hooks));
                *patched = objects.iter().map(|object| object.id).collect();
                patched.sort_unstable();
            })
        });
    };
    // Hooks are needed even where the JVM keeps the faults to itself.
    if signals::sees_faults_first() { signals::with_faults_open(pass) } else { pass() }
}

fn patch(object: &Object, hooks: HookFinder) {
    for (import, hook) in object.imports(hooks) {
        if import.own_definition.is_none()
            && IMPORT_RELOCATIONS.contains(&import.relocation)
            && let Some(old) = read(import.slot).filter(|&old| old != hook)
        {
            // SAFETY: a hook has the signature of the function whose name it bears.
            unsafe { object.replace(&import, old, hook) };
        }
    }
}
