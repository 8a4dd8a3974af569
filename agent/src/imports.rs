//! A library that was not preloaded interposes nothing, so it writes its hooks into the import
//! tables of the others.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::dl_phdr_info;
use object::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use stacktick_unwind::arch::IMPORT_RELOCATIONS;
use stacktick_unwind::elf::Dynamic;
use stacktick_unwind::memory::{c_string, read};
use stacktick_unwind::modules;

use crate::hooks;

const PAGE: usize = 4096;
const ENTRY_SIZE: usize = 24;

static IS_PATCHING: AtomicBool = AtomicBool::new(false);
static PATCHED: Mutex<Patched> = Mutex::new(Patched { objects: Vec::new(), unloads: 0 });

struct Patched {
    /// Their dynamic sections, which mean the same objects only until one is unloaded.
    objects: Vec<usize>,
    unloads: u64,
}

pub fn start_patching() {
    IS_PATCHING.store(true, Relaxed);
    patch_new_objects();
}

pub fn patch_new_objects() {
    if IS_PATCHING.load(Relaxed)
        && stacktick_sampler::is_own_process()
        && let Ok(mut patched) = PATCHED.try_lock()
    {
        // SAFETY: `visit` expects this pointer. The loader unmaps nothing during the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut *patched).cast()) };
    }
}

/// The child's heap is a new one, so the list must not grow there.
pub fn stop_after_fork() {
    IS_PATCHING.store(false, Relaxed);
}

unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, patched: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, and `patch_new_objects` the list.
    let (object, patched) = unsafe { (&*object, &mut *patched.cast::<Patched>()) };
    if std::mem::replace(&mut patched.unloads, object.dlpi_subs) != object.dlpi_subs {
        patched.objects.clear();
    }
    // SAFETY: the description says where the program headers are, and how many.
    let segments = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let bias = object.dlpi_addr as usize;
    let range = |segment: &libc::Elf64_Phdr| {
        bias + segment.p_vaddr as usize..bias + (segment.p_vaddr + segment.p_memsz) as usize
    };
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
    let is_ours = of_type(libc::PT_LOAD)
        .any(|segment| range(segment).contains(&(visit as *const () as usize)));
    // The list includes an object that another thread is still relocating.
    if let Some(address) = of_type(libc::PT_DYNAMIC).next().map(|segment| range(segment).start)
        && let Err(position) = patched.objects.binary_search(&address)
        && !is_ours
        && modules::is_loaded(address)
    {
        patched.objects.insert(position, address);
        let sealed = of_type(libc::PT_GNU_RELRO).next().map(range).unwrap_or_default();
        let is_data = |slot: usize| {
            of_type(libc::PT_LOAD)
                .any(|segment| segment.p_flags & libc::PF_W != 0 && range(segment).contains(&slot))
        };
        let imports = hooked_imports(Dynamic { address, bias }).into_iter().flatten();
        imports
            .filter(|import| is_data(import.0))
            .for_each(|(slot, hook)| write(slot, hook, &sealed));
    }
    0
}

/// Each slot that holds a hooked function, with its hook.
fn hooked_imports(dynamic: Dynamic) -> Option<impl Iterator<Item = (usize, usize)>> {
    let (symbols, names) = (dynamic.pointer(DT_SYMTAB)?, dynamic.pointer(DT_STRTAB)?);
    let table =
        |start, size| Some(dynamic.pointer(start)?..dynamic.pointer(start)? + dynamic.value(size)?);
    let mut data = table(DT_RELA, DT_RELASZ).unwrap_or_default();
    // Relative relocations come first, and are nearly all.
    data.start += dynamic.value(DT_RELACOUNT).unwrap_or(0) * ENTRY_SIZE;
    let calls = table(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default();
    Some(calls.step_by(ENTRY_SIZE).chain(data.step_by(ENTRY_SIZE)).filter_map(move |relocation| {
        IMPORT_RELOCATIONS.contains(&read(relocation + 8)?).then_some(())?;
        let symbol = symbols + read::<u32>(relocation + 12)? as usize * ENTRY_SIZE;
        let is_undefined = read::<u16>(symbol + 6)? == 0;
        is_undefined.then_some(())?;
        let hook = hooks::named(c_string(names + read::<u32>(symbol)? as usize, &mut [0; 32])?)?;
        Some((dynamic.bias + read::<usize>(relocation)?, hook))
    }))
}

/// `sealed` is what the loader made read-only after relocating it, in whole pages.
fn write(slot: usize, hook: usize, sealed: &Range<usize>) {
    let page = slot & !(PAGE - 1);
    let is_sealed = (sealed.start & !(PAGE - 1)..sealed.end & !(PAGE - 1)).contains(&page);
    // SAFETY: the page belongs to the import table, and ends up as it was.
    let protect =
        |access| !is_sealed || unsafe { libc::mprotect(page as *mut c_void, PAGE, access) } == 0;
    if slot.is_multiple_of(size_of::<usize>()) && protect(libc::PROT_READ | libc::PROT_WRITE) {
        // SAFETY: the slot is aligned and writable, and the hook has the function's signature.
        unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(hook, Relaxed);
        protect(libc::PROT_READ);
    }
}
