//! What this process's C library has, of the things that only some have.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicU32;

use libc::{pthread_attr_t, pthread_t};

use crate::symbols::{self, Scope, as_function, function};
use crate::with_std::std::sync::OnceLock;
use crate::{arch, memory, thread};

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
type Create =
    unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;
type MaskGetter = unsafe extern "C" fn(*const pthread_attr_t, *mut libc::sigset_t) -> c_int;

/// glibc keeps a thread's keys in blocks of so many, each a sequence number and a value.
pub(crate) const KEYS_PER_BLOCK: usize = 32;
pub(crate) const KEY_SIZE: usize = 2 * arch::WORD;

pub struct Library {
    /// The minor version, or `None` for musl.
    pub glibc: Option<u32>,
    /// The library's own, which supplies the return trampoline that debuggers and unwinders know.
    pub(crate) sigaction: Option<Sigaction>,
    /// Past our own hook.
    pub(crate) create_thread: Option<Create>,
    /// From glibc 2.34. The thread that brings it to zero ends the process with `exit`.
    pub(crate) thread_count: Option<&'static AtomicU32>,
    /// Past a sanitizer's stand-in, which crashes until it is initialized.
    pub(crate) set_cancel_state: Option<extern "C" fn(c_int, &mut c_int) -> c_int>,
    /// musl's `exit` and `pthread_exit`.
    pub musl_exits: Option<[Option<usize>; 2]>,
    /// From glibc 2.32.
    mask_getter: Option<MaskGetter>,
    pub(crate) most_keys: u32,
    /// Where glibc's descriptor of a thread has its blocks of keys.
    pub(crate) key_blocks: Option<usize>,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// `None` before [`initialize`].
#[inline]
pub fn get() -> Option<&'static Library> {
    LIBRARY.get()
}

/// For start-up, as it takes the loader's lock.
pub fn initialize() -> &'static Library {
    LIBRARY.get_or_init(Library::find)
}

impl Library {
    fn find() -> Self {
        // SAFETY: each function has the type of its field. The version is a C string that lasts,
        // and the count an `unsigned int` that glibc changes atomically.
        unsafe {
            let version =
                function::<extern "C" fn() -> *const c_char>(Scope::Next, c"gnu_get_libc_version");
            let glibc = version.map(|version| minor_version(CStr::from_ptr(version())));
            // A lookup that fails calls the host's `malloc`.
            let since = |minor| glibc.filter(|&own| own >= minor);
            // Nobody hooks glibc's other name for it.
            let sigaction = match glibc {
                Some(_) => symbols::find(Scope::Next, c"__sigaction"),
                None => symbols::of_loader(c"sigaction"),
            };
            let count =
                since(34).and_then(|_| symbols::find_version(c"__nptl_nthreads", c"GLIBC_PRIVATE"));
            let cancel = c"pthread_setcancelstate";
            let cancel = symbols::of_loader(cancel).or_else(|| symbols::find(Scope::Next, cancel));
            Self {
                glibc,
                set_cancel_state: cancel.map(|address| as_function(address)),
                musl_exits: glibc
                    .is_none()
                    .then(|| [c"exit", c"pthread_exit"].map(symbols::of_loader)),
                sigaction: sigaction.map(|address| as_function(address)),
                create_thread: function(Scope::Next, c"pthread_create"),
                thread_count: count.map(|count| AtomicU32::from_ptr(count as *mut u32)),
                mask_getter: since(32)
                    .and_then(|_| function(Scope::Next, c"pthread_attr_getsigmask_np")),
                most_keys: libc::sysconf(libc::_SC_THREAD_KEYS_MAX).max(0) as u32,
                key_blocks: glibc.and_then(|_| find_key_blocks()),
            }
        }
    }

    /// An address in the library itself, and one in that which has its threads. Before glibc 2.34
    /// those are two. Nobody stands in for either function.
    pub fn addresses(&self) -> [usize; 2] {
        [c"__ctype_get_mb_cur_max", c"pthread_getconcurrency"]
            .map(|name| symbols::find(Scope::Next, name).unwrap_or(0))
    }

    /// False for a function that it is known to lack.
    pub fn may_have(&self, name: &CStr) -> bool {
        let since = match name.to_bytes() {
            b"free_sized" | b"free_aligned_sized" => 43,
            b"execveat" => 34,
            b"pthread_mutex_clocklock"
            | b"pthread_rwlock_clockrdlock"
            | b"pthread_rwlock_clockwrlock" => 30,
            b"thrd_create" => 28,
            _ => 0,
        };
        self.glibc.is_none_or(|minor| minor >= since)
    }

    /// The version that programs are linked to, where `dlsym` would give an older one.
    pub fn misleading_version(&self, name: &CStr) -> Option<&'static CStr> {
        let is_spawn = matches!(name.to_bytes(), b"posix_spawn" | b"posix_spawnp");
        self.glibc.filter(|&minor| is_spawn && minor < 36).map(|_| arch::SPAWN_VERSION)
    }

    /// Whether a thread with these attributes gets another mask than its creator's.
    ///
    /// # Safety
    /// `attributes` must be null or initialized.
    pub unsafe fn has_own_mask(&self, attributes: *const pthread_attr_t) -> bool {
        let getter = self.mask_getter.filter(|_| !attributes.is_null());
        // SAFETY: the caller's promise; the mask is writable.
        getter.is_some_and(|get| unsafe { get(attributes, &mut core::mem::zeroed()) } == 0)
    }
}

fn minor_version(text: &CStr) -> u32 {
    let minor = text.to_str().ok().and_then(|text| text.split('.').nth(1)?.parse().ok());
    minor.unwrap_or(0)
}

/// The first block lies in the descriptor itself, just before the pointer to it.
fn find_key_blocks() -> Option<usize> {
    const SMALLEST_DESCRIPTOR: usize = 2048;
    const BLOCK_SIZE: usize = KEYS_PER_BLOCK * KEY_SIZE;
    let own = thread::descriptor();
    let mut offsets = (BLOCK_SIZE..SMALLEST_DESCRIPTOR).step_by(arch::WORD);
    offsets.find(|offset| memory::read(own + offset) == Some(own + offset - BLOCK_SIZE))
}
