//! Functions and variables that only some C libraries have, which the agent must not import.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Takes the loader's lock, so it is for start-up alone.
pub fn find(name: &CStr) -> Option<usize> {
    find_with(libc::dlsym, Scope::Default, name)
}

/// What glibc keeps for its own tools, such as debuggers.
pub fn find_private(name: &CStr) -> Option<usize> {
    type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    // SAFETY: the function has this type, and the names are C strings.
    unsafe {
        let dlvsym = mem::transmute::<usize, Dlvsym>(find(c"dlvsym")?);
        checked(dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), c"GLIBC_PRIVATE".as_ptr()))
    }
}

#[derive(Clone, Copy)]
pub enum Scope {
    /// What our own imports would be bound to.
    Default,
    /// The libraries after ours.
    Next,
    /// What the executable's imports would be bound to.
    Program,
}

/// A failure leaves nothing for the host's `dlerror`.
pub fn find_with(dlsym: Dlsym, scope: Scope, name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string. A null path asks for the executable, and loads nothing.
    checked(unsafe {
        let handle = match scope {
            Scope::Default => libc::RTLD_DEFAULT,
            Scope::Next => libc::RTLD_NEXT,
            Scope::Program => libc_dlopen()?(core::ptr::null(), libc::RTLD_LAZY),
        };
        dlsym(handle, name.as_ptr())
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

/// The C library's own `dlsym`, for a library that defines that name too. musl has no `dlvsym`,
/// so it is read from the symbol table of the library that has `dlinfo`.
pub fn libc_dlsym() -> Option<Dlsym> {
    // SAFETY: the function has this type.
    of_loader(c"dlsym").map(|address| unsafe { mem::transmute::<usize, Dlsym>(address) })
}

fn libc_dlopen() -> Option<unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void> {
    // SAFETY: the function has this type.
    of_loader(c"dlopen").map(|address| unsafe { mem::transmute(address) })
}

fn of_loader(name: &CStr) -> Option<usize> {
    // SAFETY: all zeros is a valid `Dl_info`, and the base is that of a library which stays loaded.
    unsafe {
        let mut library: libc::Dl_info = mem::zeroed();
        if libc::dladdr(libc::dlinfo as *const c_void, &mut library) == 0 {
            return None;
        }
        exported(library.dli_fbase as usize, name)
    }
}

/// # Safety
/// `base` must be the address of a loaded shared library that was linked at address 0.
unsafe fn exported(base: usize, name: &CStr) -> Option<usize> {
    const DT_STRTAB: usize = 5;
    const DT_SYMTAB: usize = 6;
    const DT_GNU_HASH: usize = 0x6fff_fef5;
    // SAFETY: the caller's promise. The loader has relied on these very tables.
    unsafe {
        let header = &*(base as *const Elf64_Ehdr);
        let segments = (base + header.e_phoff as usize) as *const Elf64_Phdr;
        let segments = core::slice::from_raw_parts(segments, header.e_phnum.into());
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let dynamic = (base + dynamic.p_vaddr as usize) as *const [usize; 2];
        let table = |wanted| {
            let mut entries = (0..).map(|at| *dynamic.add(at)).take_while(|[tag, _]| *tag != 0);
            let [_, address] = entries.find(|[tag, _]| *tag == wanted)?;
            // glibc adds the base in place, and musl does not.
            Some(if address < base { base + address } else { address })
        };
        let (symbols, names) = (table(DT_SYMTAB)? as *const Elf64_Sym, table(DT_STRTAB)?);
        let hashes = table(DT_GNU_HASH)? as *const u32;
        let [bucket_count, first_hashed, filter_words] = *hashes.cast::<[u32; 3]>();
        let buckets = hashes.add(4 + 2 * filter_words as usize);
        let chains = buckets.add(bucket_count as usize);
        let hash = (name.to_bytes().iter())
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        for index in *buckets.add(hash.checked_rem(bucket_count)? as usize).. {
            let is_last = *chains.add(index.checked_sub(first_hashed)? as usize) & 1 != 0;
            let symbol = &*symbols.add(index as usize);
            if CStr::from_ptr((names + symbol.st_name as usize) as *const c_char) == name {
                return Some(base + symbol.st_value as usize);
            }
            if is_last {
                break;
            }
        }
        None
    }
}
