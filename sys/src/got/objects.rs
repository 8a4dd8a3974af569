//! The loaded objects, and the slots where each keeps the addresses of others' functions.

use core::ffi::c_void;
use core::ops::Range;
use core::time::Duration;

use super::closing;
use crate::arch::{IMPORT_RELOCATIONS, LAZY_RELOCATION, POINTER_RELOCATION, WORD};
use crate::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, Dynamic, Image};
use crate::loader::{self, LinkMap};
use crate::mapping::page_size;
use crate::memory::{self, c_bytes, c_string, read};
use crate::with_std::*;

const RELOCATION_SIZE: usize = 3 * WORD;

pub struct Object {
    pub id: Id,
    pub image: Image,
}

/// Tells an object from an earlier one in its place. Each `dlclose` changes every id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    dynamic: usize,
    link_map: LinkMap,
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

/// Lends out all objects but ours, and holds `dlclose` back meanwhile. It takes none of the
/// loader's locks, so a `dlopen` may be changing the list. Gives `None` if a `dlclose` is running.
pub fn with_all<T>(patience: Duration, visit: impl FnOnce(&[Object]) -> T) -> Option<T> {
    let own = loader::find(is_read_only as *const () as usize)?.link_map;
    closing::between_closes(patience, |closes| {
        let others = loader::link_maps().filter(|&map| map != own);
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
    fn new(link_map: LinkMap, closes: u64) -> Option<Self> {
        let dynamic = link_map.dynamic()?;
        let image = loader::find(dynamic).filter(|found| found.link_map == link_map)?.image()?;
        let name = c_bytes(link_map.name()?);
        let name_hash = name.fold(0u32, |hash, it| hash.wrapping_mul(31).wrapping_add(it.into()));
        let object = Self { id: Id { dynamic, link_map, name_hash, closes }, image };
        (loader::waits_for_relocation() || object.is_relocated()).then_some(object)
    }

    /// The loader comes to the calls' slots last. It adds the bias to what a lazy one holds, so a
    /// hook that got there first would become a wild address.
    fn is_relocated(&self) -> bool {
        let mut entries = self.table(DT_JMPREL, DT_PLTRELSZ).step_by(RELOCATION_SIZE);
        let Some(last) = entries.rfind(|entry| read(entry + WORD) == Some(LAZY_RELOCATION)) else {
            return true;
        };
        let target = read(last).and_then(|slot| read::<usize>(self.image.bias.wrapping_add(slot)));
        let size = self.image.end().unwrap_or(0).wrapping_sub(self.image.bias);
        self.image.bias == 0 || target.is_some_and(|target| target == 0 || target >= size)
    }

    fn dynamic(&self) -> Dynamic {
        Dynamic { address: self.id.dynamic, bias: self.image.bias }
    }

    fn table(&self, start: usize, size: usize) -> Range<usize> {
        let place = self.dynamic().pointer(start).zip(self.dynamic().value(size));
        place.map_or(0..0, |(start, size)| start..start + size)
    }

    /// Those whose name `choose` knows.
    pub fn imports<T>(&self, choose: impl Fn(&[u8]) -> Option<T>) -> Vec<(Import, T)> {
        let Some(symbols) = self.dynamic().symbols() else { return Vec::new() };
        let mut data = self.table(DT_RELA, DT_RELASZ);
        // Relative relocations come first, and are nearly all.
        data.start += self.dynamic().value(DT_RELACOUNT).unwrap_or(0) * RELOCATION_SIZE;
        let import = |entry: usize| {
            let relocation = read(entry + WORD)?;
            if !IMPORT_RELOCATIONS.contains(&relocation) && relocation != POINTER_RELOCATION {
                return None;
            }
            let symbol = symbols(read::<u32>(entry + WORD + 4)? as usize)?;
            let chosen = choose(c_string(symbol.name, &mut [0; 48])?)?;
            let slot = self.image.bias + read::<usize>(entry)?;
            let mut writable = self.image.segments(libc::PT_LOAD, libc::PF_W);
            (writable.any(|data| data.contains(&slot)) && slot.is_multiple_of(WORD))
                .then_some((Import { slot, relocation, own_definition: symbol.address }, chosen))
        };
        let tables = [self.table(DT_JMPREL, DT_PLTRELSZ), data];
        tables.into_iter().flat_map(|it| it.step_by(RELOCATION_SIZE)).filter_map(import).collect()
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
        let sealed = self.image.segments(libc::PT_GNU_RELRO, 0).next().unwrap_or_default();
        let size = page_size();
        let [page, first, end] = [import.slot, sealed.start, sealed.end].map(|at| at / size * size);
        let is_sealed = (first..end).contains(&page);
        let is_here = loader::find(self.id.dynamic)
            .is_some_and(|it| (it.start, it.link_map) == (self.image.start, self.id.link_map));
        // SAFETY: the page belongs to the GOT, and ends up as it was.
        let protect = |access| unsafe { libc::mprotect(page as *mut c_void, size, access) } == 0;
        if !is_sealed || !is_here || !protect(libc::PROT_READ | libc::PROT_WRITE) {
            return false;
        }
        let is_written = write();
        protect(libc::PROT_READ);
        is_written
    }
}
