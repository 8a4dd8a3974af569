//! The two walkers that need to know nothing of the VM's insides. This runs in the handler.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use stacktick_sampler::{Marker, Stack, walk_native};
use stacktick_sys::loader;
use stacktick_sys::symbols::Handle;
use stacktick_unwind::arch::Context;
use stacktick_unwind::{Cursor, Step};

use super::asgct::Asgct;
use super::classes::Classes;
use super::polled::Polled;
use super::threads::Threads;

pub struct Portable {
    pub asgct: Asgct,
    pub polled: Polled,
    pub threads: Threads,
    /// For a VM that is not known to answer a stale method id with an error.
    pub classes: Option<Classes>,
    /// Faults do not reach us, so no address may be read that could be wild.
    pub is_unguarded: AtomicBool,
}

impl Portable {
    pub fn new(library: Option<Handle>, is_known: bool) -> Self {
        let (polled, threads, is_unguarded) = Default::default();
        let classes = (!is_known).then(Classes::default);
        Self { asgct: Asgct::find(library), polled, threads, classes, is_unguarded }
    }

    /// If it `is_polled`, JVMTI is asked, and not AsyncGetCallTrace.
    pub fn walk(
        &self,
        is_polled: bool,
        mut top: Cursor,
        context: Option<&Context>,
        stack: &mut Stack,
    ) {
        if self.is_unguarded.load(SeqCst) {
            return match self.threads.current_env() {
                None => stack.push(Marker::NO_JAVA_FRAME),
                Some(_) if is_polled => self.polled.ask(self.threads.current_id(), stack),
                Some(env) => self.asgct.push_java_frames(env, context, stack),
            };
        }
        match walk_native(&mut top, stack, |pc| !loader::is_loaded(pc)) {
            Step::Root => {}
            // A native probe can ask the VM for nothing.
            _ if context.is_none() => stack.push(Marker::BROKEN),
            _ if is_polled => {
                // The Java frames are those of a moment later, and may not have called these.
                stack.rewind(0);
                self.polled.ask(self.threads.current_id(), stack);
            }
            step => self.asgct.walk_on(step, context, stack),
        }
    }
}
