//! What the agent keeps of how it was loaded. All else belongs to the runtime.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use stacktick_collector::Runtime;
use stacktick_sys::errno::shield;
use stacktick_sys::futex::Lock;
use stacktick_sys::got::Id;

/// Gives the hook with a name.
pub type HookFinder = fn(&[u8]) -> Option<usize>;

pub struct Agent {
    /// Our entry in `LD_PRELOAD`, or `None` if we were loaded in another way. It is unset until the
    /// constructor runs.
    pub preloaded_as: OnceLock<Option<&'static CStr>>,
    /// Our file, however we were loaded.
    pub path: OnceLock<Option<&'static CStr>>,
    /// `LD_PRELOAD`'s entry before and after we were last taken out of it.
    pub removal: [AtomicPtr<c_char>; 2],
    /// The device and inode of the file that the host began with.
    pub standard_error: OnceLock<Option<(u64, u64)>>,
    pub is_ahead_of_libjsig: AtomicBool,
    /// The JVM's own `JNI_CreateJavaVM`.
    pub real_create: AtomicUsize,
    /// For an agent that was not preloaded: its hooks, the process that it patches, and the objects
    /// that are done, in order.
    pub hooks: OnceLock<HookFinder>,
    pub patching_in: AtomicU32,
    pub patched: Lock<Vec<Id>>,
}

pub static AGENT: Agent = Agent {
    preloaded_as: OnceLock::new(),
    path: OnceLock::new(),
    removal: [const { AtomicPtr::new(std::ptr::null_mut()) }; 2],
    standard_error: OnceLock::new(),
    is_ahead_of_libjsig: AtomicBool::new(false),
    real_create: AtomicUsize::new(0),
    hooks: OnceLock::new(),
    patching_in: AtomicU32::new(0),
    patched: Lock::new(Vec::new()),
};

/// Calls the process's runtime from a host's thread, if it has one.
pub fn with_runtime<T>(work: impl FnOnce(&'static Runtime) -> T) -> Option<T> {
    Runtime::current().and_then(|runtime| shield(|| work(runtime)))
}
