//! The Dart VM, compiled ahead of time or just in time, as the stock SDK's executables hold it.

mod journal;
mod resolve;
mod verdict;
mod walk;

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use stacktick_sampler::RawFrame;
use stacktick_unwind::modules;

use crate::{Resolver, Vm};

/// An address in a snapshot.
const COMPILED: u8 = RawFrame::FIRST_VM_KIND;
/// The position of a place in the [`journal`].
const JITTED: u8 = COMPILED + 1;
/// Generated code that belongs to no function.
const STUB: u8 = COMPILED + 2;
/// Generated code whose function cannot be read.
const NAMELESS: u8 = COMPILED + 3;

/// Where the code of the first snapshot that a handler met ends, or 0.
static FIRST_CODE_END: AtomicUsize = AtomicUsize::new(0);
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
        crate::activate(dart);
    }
}

pub fn is_dart() -> bool {
    FOUND.get().is_some_and(Option::is_some)
}

impl Dart {
    fn find() -> Option<Self> {
        let group = exported(c"Dart_CurrentIsolateGroup")?;
        let holder = modules::containing(group as usize)?.module;
        // A library's thread-local variables may be allocated on first use.
        holder.path().is_empty().then_some(())?;
        let version = exported(c"Dart_VersionString")?;
        let is_precompiled = exported(c"Dart_IsPrecompiledRuntime")?;
        // SAFETY: dart_api.h declares these signatures, and none needs an initialized VM.
        unsafe {
            Some(Self {
                current_isolate_group: transmute::<*mut c_void, extern "C" fn() -> usize>(group),
                version: transmute::<*mut c_void, extern "C" fn() -> *const c_char>(version),
                is_precompiled: transmute::<*mut c_void, extern "C" fn() -> bool>(is_precompiled)(),
                executable: holder.range(),
            })
        }
    }

    /// Such as `3.12.1`.
    fn version(&self) -> String {
        // SAFETY: the VM returns a C string that it never frees.
        let text = unsafe { CStr::from_ptr((self.version)()) }.to_string_lossy();
        text.split(' ').next().unwrap_or_default().to_owned()
    }
}

fn exported(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string. `dlerror` clears a failure, which is not the host's.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then_some(address)
    }
}

impl Vm for Dart {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(resolve::DartResolver::new(self))
    }
}
