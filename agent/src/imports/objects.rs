//! The loaded objects, and the places where each keeps the addresses of others' functions.

use std::ffi::{c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Phdr, dl_phdr_info};
use object::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use stacktick_unwind::arch::{IMPORT_RELOCATIONS, POINTER_RELOCATION};
use stacktick_unwind::elf::Dynamic;
use stacktick_unwind::memory::{c_string, read};
use stacktick_unwind::modules;

const PAGE: usize = 4096;
const ENTRY_SIZE: usize = 24;

/// It stays loaded while it is visited.
pub struct Object<'a> {
    info: &'a dl_phdr_info,
    /// Its dynamic section, which means the same object only until one is unloaded.
    pub id: usize,
}

pub struct Import {
    /// Aligned, and in a segment of data.
    pub slot: usize,
    pub relocation: u32,
    /// Where the object defines the function too, if it does.
    pub own_definition: Option<usize>,
}

/// Visits all objects but ours. The loader's list is locked meanwhile.
pub fn each<F: FnMut(&Object) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&Object) -> ControlFlow<()>>(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `each` the closure.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<F>()) };
        let dynamic = Object { info, id: 0 }.ranges(libc::PT_DYNAMIC, 0).next();
        let object = Object { info, id: dynamic.unwrap_or_default().start };
        // The list includes an object that another thread is still relocating.
        let is_fit =
            modules::is_loaded(object.id) && !object.holds(step::<F> as *const () as usize);
        (is_fit && visit(&object).is_break()).into()
    }
    // SAFETY: `step` expects this pointer.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

impl Object<'_> {
    /// How many objects the process has loaded so far.
    pub fn loads(&self) -> u64 {
        self.info.dlpi_adds
    }

    pub fn unloads(&self) -> u64 {
        self.info.dlpi_subs
    }

    fn ranges(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the description says where the program headers are, and how many.
        let all =
            unsafe { slice::from_raw_parts(self.info.dlpi_phdr, self.info.dlpi_phnum.into()) };
        let is_wanted = move |it: &&Elf64_Phdr| it.p_type == kind && it.p_flags & flags == flags;
        all.iter().filter(is_wanted).map(|segment| {
            let start = (self.info.dlpi_addr + segment.p_vaddr) as usize;
            start..start + segment.p_memsz as usize
        })
    }

    pub fn holds(&self, address: usize) -> bool {
        self.ranges(libc::PT_LOAD, 0).any(|segment| segment.contains(&address))
    }

    /// Those whose name `choose` knows.
    pub fn imports<T>(&self, choose: impl Fn(&[u8]) -> Option<T>) -> Vec<(Import, T)> {
        let dynamic = Dynamic { address: self.id, bias: self.info.dlpi_addr as usize };
        let Some((symbols, names)) = dynamic.pointer(DT_SYMTAB).zip(dynamic.pointer(DT_STRTAB))
        else {
            return Vec::new();
        };
        let table = |start, size| {
            Some(dynamic.pointer(start)?..dynamic.pointer(start)? + dynamic.value(size)?)
        };
        let mut data = table(DT_RELA, DT_RELASZ).unwrap_or_default();
        // Relative relocations come first, and are nearly all.
        data.start += dynamic.value(DT_RELACOUNT).unwrap_or(0) * ENTRY_SIZE;
        let calls = table(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default();
        let import = |entry: usize| {
            let relocation = read(entry + 8)?;
            (IMPORT_RELOCATIONS.contains(&relocation) || relocation == POINTER_RELOCATION)
                .then_some(())?;
            let symbol = symbols + read::<u32>(entry + 12)? as usize * ENTRY_SIZE;
            let chosen = choose(c_string(names + read::<u32>(symbol)? as usize, &mut [0; 48])?)?;
            let is_defined = read::<u16>(symbol + 6)? != 0;
            let own_definition = is_defined.then_some(dynamic.bias + read::<usize>(symbol + 8)?);
            let slot = dynamic.bias + read::<usize>(entry)?;
            let is_data = self.ranges(libc::PT_LOAD, libc::PF_W).any(|data| data.contains(&slot));
            (is_data && slot.is_multiple_of(size_of::<usize>()))
                .then_some((Import { slot, relocation, own_definition }, chosen))
        };
        calls.step_by(ENTRY_SIZE).chain(data.step_by(ENTRY_SIZE)).filter_map(import).collect()
    }

    /// Does nothing if the slot no longer holds `old`.
    ///
    /// # Safety
    /// The import must be this object's, and `new` a function that can stand in for it.
    pub unsafe fn replace(&self, import: &Import, old: usize, new: usize) {
        // What the loader made read-only after relocating it, in whole pages.
        let sealed = self.ranges(libc::PT_GNU_RELRO, 0).next().unwrap_or_default();
        let page = import.slot & !(PAGE - 1);
        let is_sealed = (sealed.start & !(PAGE - 1)..sealed.end & !(PAGE - 1)).contains(&page);
        let protect = |access| {
            // SAFETY: the page belongs to the import table, and ends up as it was.
            !is_sealed || unsafe { libc::mprotect(page as *mut c_void, PAGE, access) } == 0
        };
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            // SAFETY: the slot is aligned and writable.
            let slot = unsafe { AtomicUsize::from_ptr(import.slot as *mut usize) };
            let _ = slot.compare_exchange(old, new, Relaxed, Relaxed);
            protect(libc::PROT_READ);
        }
    }
}
