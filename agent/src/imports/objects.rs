//! The loaded objects, and the places where each keeps the addresses of others' functions.

use std::ffi::c_void;
use std::iter::successors;
use std::ops::Range;
use std::time::Duration;

use object::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use stacktick_unwind::arch::{IMPORT_RELOCATIONS, POINTER_RELOCATION};
use stacktick_unwind::elf::Dynamic;
use stacktick_unwind::memory::{self, c_string, follow, read};
use stacktick_unwind::modules::{self, MAX_MODULES};

use super::closing;

const PAGE: usize = 4096;
const ENTRY_SIZE: usize = 24;
/// Offsets in glibc's public `struct link_map`.
const LINK_NAME: usize = 8;
const LINK_DYNAMIC: usize = 16;
const LINK_NEXT: usize = 24;
const LINK_PREVIOUS: usize = 32;

pub struct Object {
    pub id: Id,
    /// Where its ELF header is.
    start: usize,
    bias: usize,
}

/// Tells an object from an earlier one in its place. Each `dlclose` changes every id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    dynamic: usize,
    link_map: usize,
    /// glibc unloads its own modules without `dlclose`.
    name_hash: u32,
    closes: u64,
}

pub struct Import {
    /// Aligned, and in a segment of data.
    pub slot: usize,
    pub relocation: u32,
    /// Where the object defines the function too, if it does.
    pub own_definition: Option<usize>,
}

/// The link maps of the objects that the loader lists ahead of the one with this map.
pub fn ahead_of(link_map: usize) -> impl Iterator<Item = usize> {
    successors(Some(link_map), |map| follow(map + LINK_PREVIOUS)).skip(1).take(MAX_MODULES)
}

/// Lends out all objects but ours, and holds `dlclose` back meanwhile. It takes none of the
/// loader's locks, so a `dlopen` may be changing the list. Gives `None` if a `dlclose` is running.
pub fn with_all<T>(patience: Duration, visit: impl FnOnce(&[Object]) -> T) -> Option<T> {
    let (_, own) = modules::locate(is_read_only as *const () as usize)?;
    closing::between_closes(patience, |closes| {
        // A `dlopen` that fails frees its link maps.
        let next = |&map: &usize| {
            follow(map + LINK_NEXT)
                .filter(|next| read(next.wrapping_add(LINK_PREVIOUS)) == Some(map))
        };
        let maps = successors(ahead_of(own).last(), next).take(MAX_MODULES);
        let others = maps.filter(|&map| map != own);
        visit(&Vec::from_iter(others.filter_map(|map| Object::new(map, closes))))
    })
}

/// Asks the kernel to OR the word with 0, so that the answer costs no fault.
fn is_read_only(address: usize) -> bool {
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    let change = libc::FUTEX_OP(libc::FUTEX_OP_OR, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the change is atomic and leaves the word as it was. Nobody waits on either word.
    let status = unsafe {
        libc::syscall(libc::SYS_futex, &0u32, operation, 0usize, 0usize, address, change)
    };
    status < 0
}

impl Object {
    /// `None` for one that another thread is still relocating.
    fn new(link_map: usize, closes: u64) -> Option<Self> {
        let dynamic = follow(link_map + LINK_DYNAMIC)?;
        let (start, _) = modules::locate(dynamic).filter(|place| place.1 == link_map)?;
        let name =
            (read(link_map + LINK_NAME)?..).map_while(|at| read::<u8>(at).filter(|&c| c != 0));
        let name_hash = name.fold(0u32, |hash, c| hash.wrapping_mul(31).wrapping_add(c.into()));
        Some(Self { id: Id { dynamic, link_map, name_hash, closes }, start, bias: read(link_map)? })
    }

    fn ranges(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        use std::mem::offset_of;

        use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};
        let is_elf = read(self.start) == Some(u32::from_le_bytes(object::elf::ELFMAG));
        let count = read::<u16>(self.start + offset_of!(Header, e_phnum)).filter(|_| is_elf);
        let first = read(self.start + offset_of!(Header, e_phoff)).unwrap_or(0);
        (0..usize::from(count.unwrap_or(0))).filter_map(move |index| {
            let at = self.start.wrapping_add(first).wrapping_add(index * size_of::<Segment>());
            let has_flags = read::<u32>(at + offset_of!(Segment, p_flags))? & flags == flags;
            (read(at) == Some(kind) && has_flags).then_some(())?;
            let start = self.bias.wrapping_add(read(at + offset_of!(Segment, p_vaddr))?);
            Some(start..start.checked_add(read(at + offset_of!(Segment, p_memsz))?)?)
        })
    }

    pub fn holds(&self, address: usize) -> bool {
        self.ranges(libc::PT_LOAD, 0).any(|segment| segment.contains(&address))
    }

    /// Those whose name `choose` knows.
    pub fn imports<T>(&self, choose: impl Fn(&[u8]) -> Option<T>) -> Vec<(Import, T)> {
        let dynamic = Dynamic { address: self.id.dynamic, bias: self.bias };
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

    /// Returns false if the slot no longer holds `old`, or the host has made it read-only.
    ///
    /// # Safety
    /// The import must be this object's, and `new` a function that can stand in for it.
    pub unsafe fn replace(&self, import: &Import, old: usize, new: usize) -> bool {
        // SAFETY: the slot is aligned, and the rest is the caller's promise.
        let write = || unsafe { memory::replace(import.slot, old, new) };
        if !is_read_only(import.slot) {
            return write();
        }
        // What the loader made read-only after relocating it, in whole pages.
        let sealed = self.ranges(libc::PT_GNU_RELRO, 0).next().unwrap_or_default();
        let page = import.slot & !(PAGE - 1);
        let is_sealed = (sealed.start & !(PAGE - 1)..sealed.end & !(PAGE - 1)).contains(&page);
        let is_here = modules::locate(self.id.dynamic) == Some((self.start, self.id.link_map));
        // SAFETY: the page belongs to the import table, and ends up as it was.
        let protect = |access| unsafe { libc::mprotect(page as *mut c_void, PAGE, access) } == 0;
        is_sealed && is_here && protect(libc::PROT_READ | libc::PROT_WRITE) && {
            let is_written = write();
            protect(libc::PROT_READ);
            is_written
        }
    }
}
