//! Looks up the functions and variables that the agent must not import.
//!
//! A lookup takes the loader's lock. So the collector never makes one: a library's constructor may
//! hold that lock while it waits for the collector.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::{mem, ptr};

use crate::elf::Image;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

#[derive(Clone, Copy)]
pub enum Scope {
    /// What our own imports would be bound to.
    Default,
    /// The libraries after ours.
    Next,
    Library(Handle),
}

/// A library that stays loaded for good, with those that it depends on.
#[derive(Clone, Copy)]
pub struct Handle(pub(crate) *mut c_void);

impl Handle {
    /// Its scope is what the executable's imports would be bound to.
    pub fn of_program() -> Option<Self> {
        Self::open(ptr::null(), 0)
    }

    /// Of a library that is loaded already.
    pub fn named(name: &CStr) -> Option<Self> {
        Self::open(name.as_ptr(), libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
    }

    pub fn holding(address: usize) -> Option<Self> {
        Self::named(owner(address)?.path)
    }

    fn open(name: *const c_char, flags: c_int) -> Option<Self> {
        type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
        // SAFETY: the function has this type, the name is null or a C string, and nothing is loaded.
        let handle = unsafe {
            let dlopen = of_loader(c"dlopen").map_or(libc::dlopen as Dlopen, |it| as_function(it));
            dlopen(name, libc::RTLD_LAZY | flags)
        };
        checked(handle).map(|_| Self(handle))
    }

    pub fn as_ptr(self) -> *mut c_void {
        self.0
    }
}

/// A failure leaves nothing for the host's `dlerror`.
pub fn find(scope: Scope, name: &CStr) -> Option<usize> {
    let handle = match scope {
        Scope::Default => libc::RTLD_DEFAULT,
        Scope::Next => libc::RTLD_NEXT,
        Scope::Library(handle) => handle.0,
    };
    // SAFETY: the handle is the loader's, and the name is a C string.
    checked(unsafe { real_dlsym()(handle, name.as_ptr()) }).or_else(|| {
        // For musl nothing comes after a library that `dlopen` has loaded. It is all one library.
        let may_be_musl = || of_loader(c"gnu_get_libc_version").is_none();
        (matches!(scope, Scope::Next) && may_be_musl()).then(|| of_loader(name))?
    })
}

/// # Safety
/// `F` must be the type of a pointer to the function.
pub unsafe fn function<F: Copy>(scope: Scope, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    find(scope, name).map(|address| unsafe { as_function(address) })
}

/// # Safety
/// `F` must be the type of a pointer to the function at that address.
#[inline(always)]
pub unsafe fn as_function<F: Copy>(address: usize) -> F {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the caller's promise.
    unsafe { mem::transmute_copy(&address) }
}

/// One of glibc's versions of a name, in the libraries after ours.
pub fn find_version(name: &CStr, version: &CStr) -> Option<usize> {
    type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    // SAFETY: the function has this type, and the names are C strings.
    checked(unsafe {
        let dlvsym: Dlvsym = as_function(of_loader(c"dlvsym")?);
        dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr())
    })
}

fn checked(address: *mut c_void) -> Option<usize> {
    if address.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address as usize)
}

/// The `dlsym` that the host would call without us, who define that name too.
pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: each of the addresses is that of a `dlsym`, and the name is a C string.
    unsafe {
        if ADDRESS.load(Relaxed) == 0 {
            let libcs = of_loader(c"dlsym").unwrap_or(libc::dlsym as *const () as usize);
            // Another preloaded library may hook it too.
            let next = checked(as_function::<Dlsym>(libcs)(libc::RTLD_NEXT, c"dlsym".as_ptr()));
            ADDRESS.store(next.unwrap_or(libcs), Relaxed);
        }
        as_function(ADDRESS.load(Relaxed))
    }
}

/// Past every hook: from the symbol table of the library that has `dlinfo`, which nobody hooks.
pub(crate) fn of_loader(name: &CStr) -> Option<usize> {
    // `dladdr` goes through every symbol of the library.
    static START: AtomicUsize = AtomicUsize::new(0);
    if START.load(Relaxed) == 0 {
        START.store(owner(libc::dlinfo as *const () as usize)?.start, Relaxed);
    }
    let start = START.load(Relaxed);
    Image { start, bias: start }.dynamic()?.exported(name.to_bytes())
}

/// The object that holds an address, which the caller knows to stay loaded.
pub struct Owner {
    pub start: usize,
    pub path: &'static CStr,
}

pub fn owner(address: usize) -> Option<Owner> {
    // SAFETY: all zeros is a valid `Dl_info`, and after a success the name is a C string.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| Owner {
                start: found.dli_fbase as usize,
                path: CStr::from_ptr(found.dli_fname),
            })
    }
}
