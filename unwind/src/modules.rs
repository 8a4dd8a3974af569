//! The executables and libraries that walks have met.
//!
//! A module is copied on first sight and never changes, so its id still names it after it has
//! been unloaded, or another has taken its address.

use core::cell::UnsafeCell;
use core::mem;
use core::ops::Range;

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicBool, AtomicUsize};
use stacktick_sys::elf::Image;
use stacktick_sys::loader::{self, LinkMap, Object};
use stacktick_sys::memory::{c_bytes, c_string, copy, read};

use crate::{PcCache, eh_frame};

pub const MAX_MODULES: usize = loader::MOST_OBJECTS;
const MAX_PINNED: usize = 64;
const MAX_PATH: usize = 912;
const MAX_BUILD_ID: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub u16);

#[repr(C)]
pub struct Module {
    /// The address and first word of the build id, or 0.
    witness: (usize, u64),
    start: usize,
    end: usize,
    pub bias: usize,
    /// The address of the dynamic section.
    pub dynamic: usize,
    pub(crate) eh_frame_header: usize,
    /// The address of a copy of its other unwind rules, or 0.
    debug_frame: AtomicUsize,
    /// It was seen to be gone, so whatever is in its place now is another.
    is_retired: AtomicBool,
    build_id_length: usize,
    path_length: usize,
    build_id: [u8; MAX_BUILD_ID],
    path: [u8; MAX_PATH],
}

#[repr(C, align(64))]
struct Slot {
    is_ready: AtomicBool,
    module: UnsafeCell<Module>,
}

// SAFETY: only the thread that reserved a slot writes its module, and before it sets `is_ready`.
unsafe impl Sync for Slot {}

#[repr(C)]
struct Modules {
    /// The first pinned modules that were met, which spare a walk the loader's cold code and tables.
    lasting: [Lasting; 8],
    lasting_count: AtomicUsize,
    reserved: AtomicUsize,
    /// The link maps of objects that can never be unloaded.
    pinned: [AtomicUsize; MAX_PINNED],
    by_start: PcCache<64>,
    slots: [Slot; MAX_MODULES],
}

/// Written once, `end` last.
struct Lasting {
    start: AtomicUsize,
    end: AtomicUsize,
    id: AtomicUsize,
}

// SAFETY: it holds only integers and flags.
static MODULES: Modules = unsafe { mem::zeroed() };

/// Not for a handler. Returns false in a program without a loader.
pub fn initialize() -> bool {
    loader::initialize().then(|| loader::lasting().for_each(pin_link_map)).is_some()
}

/// Promises that the object at `address` is never unloaded, which spares walks a check.
pub fn pin(address: usize) {
    if let Some(object) = loader::find(address) {
        pin_link_map(object.link_map);
    }
}

fn pin_link_map(map: LinkMap) {
    let claim = |slot: &AtomicUsize| slot.compare_exchange(0, map.0, Relaxed, Relaxed);
    MODULES.pinned.iter().any(|slot| claim(slot).err().is_none_or(|other| other == map.0));
}

pub fn get(id: ModuleId) -> Option<&'static Module> {
    let slot = MODULES.slots.get(usize::from(id.0)).filter(|slot| slot.is_ready.load(Acquire))?;
    // SAFETY: a ready module is never written again, but for its atomic fields.
    Some(unsafe { &*slot.module.get() })
}

/// Every module so far.
pub fn all() -> impl DoubleEndedIterator<Item = (ModuleId, &'static Module)> {
    let ids =
        (0..MODULES.reserved.load(Relaxed).min(MAX_MODULES)).map(|index| ModuleId(index as u16));
    ids.filter_map(|id| Some((id, get(id)?)))
}

/// Call it before a library is loaded. Without a build id, nothing else would tell that from an
/// earlier one with the same path and layout.
pub fn retire_unloaded() {
    for (_, module) in all().filter(|(_, module)| module.build_id_length == 0) {
        if !module.is_current() {
            module.is_retired.store(true, Relaxed);
        }
    }
}

pub fn is_full() -> bool {
    MODULES.reserved.load(Relaxed) >= MAX_MODULES
}

pub struct Found {
    pub id: ModuleId,
    pub module: &'static Module,
    pub is_pinned: bool,
}

/// The module that holds `address` now.
pub fn containing(address: usize) -> Option<Found> {
    let lasting = MODULES
        .lasting
        .iter()
        .find(|entry| address < entry.end.load(Acquire) && address >= entry.start.load(Relaxed));
    if let Some(id) = lasting.map(|entry| ModuleId(entry.id.load(Relaxed) as u16)) {
        return Some(Found { id, module: get(id)?, is_pinned: true });
    }
    let found = ask_loader(address)?;
    let free = found
        .is_pinned
        .then(|| MODULES.lasting.get(MODULES.lasting_count.fetch_add(1, Relaxed)))
        .flatten();
    if let Some(entry) = free {
        entry.id.store(found.id.0.into(), Relaxed);
        entry.start.store(found.module.start, Relaxed);
        entry.end.store(found.module.end, Release);
    }
    Some(found)
}

#[inline(always)]
pub(crate) fn first_table() -> usize {
    MODULES.lasting.as_ptr() as usize
}

#[inline(never)]
fn ask_loader(address: usize) -> Option<Found> {
    let object = loader::find(address)?;
    let mut pinned =
        MODULES.pinned.iter().map(|slot| slot.load(Relaxed)).take_while(|&map| map != 0);
    let is_pinned = pinned.any(|map| map == object.link_map.0);
    let is_it = |(_, module): &(ModuleId, &Module)| module.is(&object);
    let cached = MODULES.by_start.get(object.start as u64).map(|id| ModuleId(id as u16));
    let (id, module) = cached.and_then(|id| Some((id, get(id)?))).filter(is_it).or_else(|| {
        let (id, module) = all().rev().find(is_it).or_else(|| add(&object))?;
        MODULES.by_start.insert(object.start as u64, id.0.into());
        Some((id, module))
    })?;
    Some(Found { id, module, is_pinned })
}

fn add(object: &Object) -> Option<(ModuleId, &'static Module)> {
    let (image, name) = (object.image()?, object.link_map.name()?);
    let index = MODULES.reserved.fetch_add(1, Relaxed);
    let slot = MODULES.slots.get(index)?;
    // SAFETY: this thread alone reserved the slot, and nobody reads it until it is ready.
    let module = unsafe { &mut *slot.module.get() };
    (module.start, module.end, module.bias) = (object.start, object.end, image.bias);
    module.eh_frame_header = object.eh_frame_header;
    module.dynamic = object.link_map.dynamic().unwrap_or(0);
    module.path_length = c_string(name, &mut module.path).map_or(0, <[u8]>::len);
    if let Some(id) = image.build_id().filter(|id| id.len() >= 8)
        && let Some(word) = read(id.start)
        && module.build_id.get_mut(..id.len()).and_then(|into| copy(id.start, into)).is_some()
    {
        (module.witness, module.build_id_length) = ((id.start, word), id.len());
    }
    slot.is_ready.store(true, Release);
    let id = ModuleId(index as u16);
    Some((id, get(id)?))
}

impl Module {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// As the loader has it: empty for the executable, and possibly relative.
    pub fn path(&self) -> &[u8] {
        self.path.get(..self.path_length).unwrap_or_default()
    }

    pub fn build_id(&self) -> &[u8] {
        self.build_id.get(..self.build_id_length).unwrap_or_default()
    }

    /// The last function with unwind rules that starts at or before `address`.
    pub fn function_before(&self, address: usize) -> Option<Range<usize>> {
        let near = eh_frame::function_near(self.eh_frame_header, self.range(), address);
        near.filter(|function| function.start <= address)
    }

    pub fn image(&self) -> Image {
        Image { start: self.start, bias: self.bias }
    }

    /// Adds rules in the form of an `.eh_frame_hdr` and its entries, whose addresses are as if
    /// the module had been loaded at their first byte.
    pub fn set_debug_frame(&self, rules: &'static [u8]) {
        self.debug_frame.store(rules.as_ptr() as usize, Release);
    }

    pub fn debug_frame(&self) -> Option<usize> {
        Some(self.debug_frame.load(Acquire)).filter(|&rules| rules != 0)
    }

    /// Whether this very module is still at its address.
    pub fn is_current(&self) -> bool {
        match self.witness {
            (0, _) => loader::find(self.start).is_some_and(|object| self.is(&object)),
            (address, word) => read(address) == Some(word),
        }
    }

    fn is(&self, object: &Object) -> bool {
        let same_place = !self.is_retired.load(Relaxed)
            && (self.start, self.end, self.eh_frame_header)
                == (object.start, object.end, object.eh_frame_header);
        same_place && if self.witness.0 == 0 { self.has_name_of(object) } else { self.is_current() }
    }

    fn has_name_of(&self, object: &Object) -> bool {
        let is_own = |name| c_bytes(name).take(MAX_PATH).eq(self.path().iter().copied());
        object.link_map.name().is_some_and(is_own)
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_module_is_seen_whole_or_not_at_all() {
        assert!(initialize());
        let find = |address: usize| {
            assert!(containing(address).unwrap().module.range().contains(&address))
        };
        let [own, other] = [initialize as *const () as usize, libc::qsort as *const () as usize];
        check(2, move || _ = race(move || find(own), move || [other, own].map(find)));
    }
}
