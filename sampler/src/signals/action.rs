//! Signal actions, as the kernel has them.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use core::{mem, ptr};

#[derive(Clone, Copy, Debug, Default)]
pub struct Action {
    pub handler: usize,
    pub flags: c_int,
    pub mask: u64,
}

impl Action {
    pub(super) fn has_handler(self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }
}

impl From<&libc::sigaction> for Action {
    fn from(action: &libc::sigaction) -> Self {
        // SAFETY: a `sigset_t` starts with the kernel's mask.
        let mask = unsafe { ptr::from_ref(&action.sa_mask).cast::<u64>().read() };
        Self { handler: action.sa_sigaction, flags: action.sa_flags, mask }
    }
}

impl From<Action> for libc::sigaction {
    fn from(action: Action) -> Self {
        // SAFETY: all zeros is a valid action, and a `sigset_t` starts with the kernel's mask.
        unsafe {
            let mut wide: Self = mem::zeroed();
            (wide.sa_sigaction, wide.sa_flags) = (action.handler, action.flags);
            ptr::from_mut(&mut wide.sa_mask).cast::<u64>().write(action.mask);
            wide
        }
    }
}

/// An action that a handler may read while it is replaced. It may then see the old mask with the
/// new handler, which the host cannot tell from a race of its own.
pub struct SharedAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

impl SharedAction {
    pub const fn new() -> Self {
        Self { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0) }
    }

    pub fn get(&self) -> Action {
        let handler = self.handler.load(Acquire);
        Action { handler, flags: self.flags.load(Relaxed), mask: self.mask.load(Relaxed) }
    }

    pub fn set(&self, action: Action) {
        self.flags.store(action.flags, Relaxed);
        self.mask.store(action.mask, Relaxed);
        self.handler.store(action.handler, Release);
    }
}

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// The C library's own, which supplies the return trampoline that debuggers and unwinders know.
static SIGACTION: AtomicUsize = AtomicUsize::new(0);

pub fn find_sigaction() {
    // Nobody hooks glibc's other name for it.
    let address = stacktick_sys::symbols::find(c"__sigaction");
    SIGACTION.store(address.unwrap_or(0), Relaxed);
}

/// Returns what was installed before. The only possible error is an invalid signal.
pub fn swap(signal: c_int, new: Option<&Action>) -> Result<Action, c_int> {
    let new = new.map(|&new| libc::sigaction::from(new));
    let mut old = libc::sigaction::from(Action::default());
    // SAFETY: the address is null or such a function. Both pointers are null or valid, and the
    // handler is ours or the host's own choice.
    let status = unsafe {
        let sigaction = mem::transmute::<usize, Option<Sigaction>>(SIGACTION.load(Relaxed));
        sigaction.ok_or(libc::ENOSYS)?(
            signal,
            new.as_ref().map_or(ptr::null(), ptr::from_ref),
            &mut old,
        )
    };
    if status == 0 { Ok(Action::from(&old)) } else { Err(libc::EINVAL) }
}
