//! HotSpot, read through the structure tables that it exports for its debuggers.
//!
//! `walk` runs in the signal handler and `resolve` in the collector. The other modules are typed
//! views of the VM's memory that both use: they make only guarded reads, and never allocate.

mod code;
pub mod collections;
mod fields;
mod heap;
mod layout;
mod method;
pub mod resolve;
mod scopes;
mod status;
mod stream;
mod tables;
mod thread;
mod walk;
mod watermark;

use std::sync::OnceLock;

pub use layout::Layout;
pub use tables::Tables;

use crate::{Resolver, Vm};

/// The releases whose frames and debug information we have been tested on.
const KNOWN_RELEASES: [u32; 5] = [8, 11, 17, 21, 25];

#[repr(C)]
pub struct HotSpot {
    code: OnceLock<code::CodeCache>,
    layout: Layout,
}

impl HotSpot {
    /// An error says what is not as expected.
    pub fn new(tables: &Tables, tries_unknown: bool) -> Result<Self, String> {
        let layout = Layout::read(tables)?;
        if !tries_unknown && !KNOWN_RELEASES.contains(&layout.release) {
            return Err(format!("JDK {} is not one of {KNOWN_RELEASES:?}", layout.release));
        }
        Ok(Self { layout, code: OnceLock::new() })
    }

    /// Once the VM is up: whether what the tables lead to is what it should be.
    pub fn validate(&'static self) -> Result<(), String> {
        let code =
            self.code.get_or_init(|| code::CodeCache::read(&self.layout).unwrap_or_default());
        let stub = code.blob_at(&self.layout, code.call_stub_return);
        if !stub.is_some_and(|stub| stub.name_starts_with(b"StubRoutines")) {
            return Err("its code cache is not laid out as its tables say".into());
        }
        if self.layout.uses_z() {
            watermark::find_polling_word(code.interpreter.clone());
        }
        let thread = thread::Thread::find(&self.layout).ok_or("its threads cannot be found")?;
        thread.object().map(drop).ok_or_else(|| "its heap is not laid out as its tables say".into())
    }
}

/// Whether a frame of our own walker's is a Java method's.
pub fn is_method(frame: stacktick_sampler::RawFrame) -> bool {
    use walk::frames::JavaFrame;
    JavaFrame::from_raw(frame).is_some_and(|frame| !matches!(frame, JavaFrame::Stub { .. }))
}

impl HotSpot {
    pub fn own_resolver(&'static self) -> resolve::HotSpotResolver {
        resolve::HotSpotResolver::new(&self.layout)
    }

    pub fn is_carrier(&'static self, thread: stacktick_sampler::threads::OtherThread) -> bool {
        let class = thread::Thread::of(&self.layout, thread).and_then(|it| it.object()?.1.class());
        class.is_some_and(|class| class.is_named("jdk/internal/misc/CarrierThread"))
    }
}

impl Vm for HotSpot {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(crate::java::JavaResolver::new(false))
    }
}
