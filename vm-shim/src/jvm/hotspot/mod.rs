//! HotSpot, read through the structure tables that it exports for its debuggers.
//!
//! `walk` runs in the signal handler and `resolve` and `outside` in the collector. All use the `views`.

mod from_tables;
pub mod outside;
mod resolve;
mod tables;
// They trace a JVM, which no emulator allows.
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod validation;
mod views;
mod walk;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use stacktick_sampler::{RawFrame, Stack};
use stacktick_sys::tls::OtherThread;
use stacktick_sys::with_std::*;
use stacktick_unwind::Cursor;

use self::outside::Safepoints;
pub use self::resolve::{HotSpotResolver, Routines, Threads};
pub use self::tables::Tables;
use self::validation::Verdict;
use self::views::code::CodeCache;
use self::views::cpu;
pub use self::views::cpu::IS_ASGCT_SAFE;
use self::views::frames::JavaFrame;
use self::views::layout::Layout;
use self::views::method::Class;
use self::views::thread::Thread;

/// It lasts as long as the process.
#[repr(C)]
pub struct HotSpot {
    code: OnceLock<CodeCache>,
    layout: &'static Layout,
    refusal: OnceLock<Option<&'static str>>,
    pub routines: Routines,
    pub threads: Threads,
    pub safepoints: Safepoints,
    /// The JDK keeps no list of the virtual threads that no executor has started.
    pub has_untracked_threads: AtomicBool,
}

impl HotSpot {
    /// An error says what is not as expected.
    pub fn new(tables: &Tables) -> Result<Self, String> {
        let layout = Box::leak(Box::new(Layout::read(tables)?));
        let (code, refusal, routines, has_untracked_threads) = Default::default();
        Ok(Self {
            layout,
            code,
            refusal,
            routines,
            has_untracked_threads,
            threads: Threads::new(layout),
            safepoints: Safepoints::new(layout),
        })
    }

    /// On a Java thread, once the VM is up. The first clear verdict stands. `threads` gives the
    /// addresses of the VM's Java threads.
    pub fn validate(&self, threads: impl FnOnce() -> Vec<usize>) {
        let code = self.code.get_or_init(|| CodeCache::read(self.layout).unwrap_or_default());
        if self.layout.uses_z() {
            let field = cpu::polling_word_field(code.interpreter.clone());
            self.layout.learned.polling_word.store(field.unwrap_or(0), Relaxed);
            self.layout.learn_generations();
        }
        if self.refusal.get() == Some(&None) {
            return;
        }
        let _ = match validation::examine(self.layout, code, threads) {
            Verdict::Sound => self.refusal.set(None),
            Verdict::Unsound(cause) => self.refusal.set(Some(cause)),
            Verdict::Undecided => Ok(()),
        };
    }

    /// What [`Self::validate`] has found wrong.
    pub fn refusal(&self) -> Option<&'static str> {
        *self.refusal.get()?
    }

    /// Runs in the handler. It walks the calling thread, unless another is given.
    #[inline(always)]
    pub fn walk(&self, other: Option<OtherThread>, top: Cursor, stack: &mut Stack) {
        let layout = self.layout;
        let thread = other.map_or_else(|| Thread::current(layout), |it| Thread::of(layout, it));
        match self.code.get() {
            Some(code) => walk::run(layout, code, thread, top, stack),
            None => walk::run_during_start_up(layout, thread, top, stack),
        }
    }

    /// The signature of the class that is at this address.
    pub fn class_at(&self, address: usize) -> Option<Vec<u8>> {
        Class(self.layout, address).spelling()
    }

    pub fn resolver(&'static self) -> HotSpotResolver {
        HotSpotResolver::new(self.layout, &self.routines)
    }

    pub fn pause_starts(&self) {
        self.layout.learned.pauses.start(self.layout.uses_z());
    }

    pub fn pause_ends(&self) {
        self.layout.learned.pauses.end(self.layout.uses_z());
    }

    /// It changes with each GC, and is `None` during a pause.
    pub fn heap_epoch(&self) -> Option<u32> {
        self.layout.heap_epoch()
    }

    /// How many methods are known to start an awaiter chain.
    pub fn boundaries(&self) -> u32 {
        self.layout.boundaries.load(SeqCst)
    }
}

impl Class {
    /// As JVMTI has it.
    fn spelling(self) -> Option<Vec<u8>> {
        let name = self.name()?.to_vec()?;
        Some(if name.starts_with(b"[") { name } else { [b"L", &name[..], b";"].concat() })
    }
}

/// Whether a frame of our own walker's is a Java method's.
pub fn is_method(frame: RawFrame) -> bool {
    JavaFrame::from_raw(frame)
        .is_some_and(|frame| !matches!(frame, JavaFrame::Stub { .. } | JavaFrame::Compiling { .. }))
}
