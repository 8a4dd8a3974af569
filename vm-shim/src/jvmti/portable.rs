//! The two walkers that need to know nothing of the VM's insides. This runs in the handler.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use stacktick_sampler::{Marker, Stack, Walker, walk_native};
use stacktick_unwind::arch::Context;
use stacktick_unwind::{Cursor, Step, modules};

use super::{asgct, polled, threads};
use crate::{Resolver, Vm, java};

const NO_JAVA_FRAME: Marker = Marker(0);

pub struct Portable {
    /// JVMTI is asked, and not AsyncGetCallTrace.
    pub is_polled: AtomicBool,
    /// Faults do not reach us, so no address may be read that could be wild.
    pub is_unguarded: AtomicBool,
}

pub static PORTABLE: Portable =
    Portable { is_polled: AtomicBool::new(false), is_unguarded: AtomicBool::new(false) };

impl Walker for Portable {
    fn walk(&self, mut top: Cursor, context: Option<&Context>, stack: &mut Stack) {
        let is_polled = self.is_polled.load(SeqCst);
        if self.is_unguarded.load(SeqCst) {
            return match threads::current_env() {
                None => stack.push(NO_JAVA_FRAME),
                Some(_) if is_polled => polled::ask(stack),
                Some(env) => asgct::push_java_frames(env, context, stack),
            };
        }
        stack.vm_thread = java::jvm()
            .and_then(|jvm| jvm.hotspot.as_ref().ok())
            .map_or(0, |vm| vm.current_thread());
        match walk_native(&mut top, stack, |pc| !modules::is_loaded(pc)) {
            Step::Root => {}
            _ if is_polled => {
                // The Java frames are those of a moment later, and may not have called these.
                stack.rewind(0);
                polled::ask(stack);
            }
            step => asgct::walk_on(step, context, stack),
        }
    }
}

impl Vm for Portable {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(java::JavaResolver::new(true))
    }
}
