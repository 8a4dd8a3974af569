//! The Dart VM, compiled ahead of time or just in time, as the stock SDK's executables hold it.

mod journal;
mod learned;
mod resolve;
mod walk;

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::OnceLock;

use stacktick_events::BlindSpot;
use stacktick_sampler::RawFrame;
use stacktick_sys::loader;
use stacktick_sys::symbols::{Scope, function};
use stacktick_sys::with_std::*;

use crate::{Resolver, Vm};

/// An address in a snapshot.
const COMPILED: u8 = RawFrame::FIRST_VM_KIND;
/// The position of a place in the [`journal`].
const JITTED: u8 = COMPILED + 1;
/// Generated code that belongs to no function.
const STUB: u8 = COMPILED + 2;
/// Generated code whose function cannot be read.
const NAMELESS: u8 = COMPILED + 3;

static FOUND: OnceLock<Option<Dart>> = OnceLock::new();

struct Dart {
    /// One read of a thread-local variable of the executable, so a handler may call it.
    current_isolate_group: extern "C" fn() -> usize,
    version: extern "C" fn() -> *const c_char,
    is_precompiled: bool,
    executable: Range<usize>,
}

/// The VM is linked into the executable or not there at all, so one look is enough.
pub fn discover() {
    if let Some(dart) = FOUND.get_or_init(Dart::find) {
        crate::vm::activate(dart);
    }
}

pub fn blind_spot(event: &str) -> Option<BlindSpot> {
    let text = "alloc has only the Dart VM's calls to malloc, and no Dart objects";
    (event == "alloc" && FOUND.get()?.is_some()).then_some((&["alloc", "live"], text))
}

impl Dart {
    fn find() -> Option<Self> {
        // A lookup that fails would make its message with the host's `malloc`.
        let executable = loader::executable()?;
        executable.image()?.dynamic()?.exported(b"Dart_CurrentIsolateGroup")?;
        // SAFETY: dart_api.h declares these signatures, and none needs an initialized VM.
        let (current_isolate_group, version, is_precompiled) = unsafe {
            (
                function::<extern "C" fn() -> usize>(Scope::Default, c"Dart_CurrentIsolateGroup")?,
                function(Scope::Default, c"Dart_VersionString")?,
                function::<extern "C" fn() -> bool>(Scope::Default, c"Dart_IsPrecompiledRuntime")?,
            )
        };
        // A library's thread-local variables may be allocated on first use.
        let executable = executable.range();
        let is_in_executable = executable.contains(&(current_isolate_group as usize));
        is_in_executable.then(|| Self {
            current_isolate_group,
            version,
            is_precompiled: is_precompiled(),
            executable,
        })
    }

    /// Such as `3.12.1`.
    fn version(&self) -> String {
        // SAFETY: the VM returns a C string that it never frees.
        let text = unsafe { CStr::from_ptr((self.version)()) }.to_string_lossy();
        text.split(' ').next().unwrap_or_default().to_owned()
    }
}

impl Vm for Dart {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(resolve::DartResolver::new(self))
    }
}
