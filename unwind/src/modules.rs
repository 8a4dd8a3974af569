//! The executables and libraries that walks have met.
//!
//! A module is copied on first sight and never changes, so its id still names it after it has
//! been unloaded, or another has taken its address.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::memory::{copy, follow, read};
use crate::{PcCache, eh_frame, elf};

pub const MAX_MODULES: usize = 1 << 14;
const MAX_PINNED: usize = 64;
const MAX_PATH: usize = 912;
const MAX_BUILD_ID: usize = 32;

/// Offsets in glibc's public `struct link_map` and `struct r_debug`.
const LINK_NAME: usize = 8;
const LINK_DYNAMIC: usize = 16;
const LINK_NEXT: usize = 24;
const DEBUG_MAP: usize = 8;
const DEBUG_LOADER_BASE: usize = 32;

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

// SAFETY: a slot holds only integers and a flag.
static SLOTS: [Slot; MAX_MODULES] = unsafe { mem::zeroed() };
static RESERVED: AtomicUsize = AtomicUsize::new(0);
static BY_START: PcCache<64> = PcCache::new();
/// The link maps of objects that can never be unloaded.
static PINNED: [AtomicUsize; MAX_PINNED] = [const { AtomicUsize::new(0) }; MAX_PINNED];
/// The first pinned modules that were met, which spare a walk the loader's cold code and tables.
static LASTING: [Lasting; 8] = [const {
    Lasting { start: AtomicUsize::new(0), end: AtomicUsize::new(0), id: AtomicUsize::new(0) }
}; 8];
static LASTING_COUNT: AtomicUsize = AtomicUsize::new(0);
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);
static LOADER_BIAS: AtomicUsize = AtomicUsize::new(0);
/// Link map, start and end. If it has gaps, glibc gives only the segment that was asked about.
static EXECUTABLE: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Written once, `end` last.
struct Lasting {
    start: AtomicUsize,
    end: AtomicUsize,
    id: AtomicUsize,
}

/// glibc's `struct dl_find_object`.
#[derive(Default)]
#[repr(C)]
struct Object {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    eh_frame_header: usize,
    reserved: [u64; 7],
}

/// Not for a handler. Returns false if the C library is older than glibc 2.35.
pub fn initialize() -> bool {
    if FIND_OBJECT.load(Relaxed) != 0 {
        return true;
    }
    // SAFETY: both names are C strings.
    let [find_object, debug] = [c"_dl_find_object", c"_r_debug"]
        .map(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize);
    FIND_OBJECT.store(find_object, Relaxed);
    measure_executable();
    let loader = read(debug + DEBUG_LOADER_BASE).unwrap_or(0);
    LOADER_BIAS.store(loader, Relaxed);
    // All that precedes the loader in its own list came with the executable, and stays.
    let mut link = follow(debug + DEBUG_MAP);
    while let Some(map) = link {
        pin_link_map(map);
        link = (read(map) != Some(loader)).then(|| follow(map + LINK_NEXT)).flatten();
    }
    find_object != 0
}

fn measure_executable() -> Option<()> {
    // SAFETY: `getauxval` has no preconditions.
    let first = find_object(unsafe { libc::getauxval(libc::AT_PHDR) } as usize)?;
    let end = elf::end(first.start, read(first.link_map)?)?;
    EXECUTABLE[1].store(first.start, Relaxed);
    EXECUTABLE[2].store(end, Relaxed);
    EXECUTABLE[0].store(first.link_map, Release);
    Some(())
}

/// Promises that the object at `address` is never unloaded, which spares walks a check.
pub fn pin(address: usize) {
    if let Some(object) = find_object(address) {
        pin_link_map(object.link_map);
    }
}

fn pin_link_map(map: usize) {
    PINNED.iter().any(|slot| slot.compare_exchange(0, map, Relaxed, Relaxed).is_ok());
}

/// Whether the loader has finished relocating an object that holds `address`.
pub fn is_loaded(address: usize) -> bool {
    find_object(address).is_some()
}

/// The start and the link map of the object that holds `address`, if it [`is_loaded`].
pub fn locate(address: usize) -> Option<(usize, usize)> {
    find_object(address).map(|object| (object.start, object.link_map))
}

fn find_object(address: usize) -> Option<Object> {
    type FindObject = unsafe extern "C" fn(usize, *mut Object) -> c_int;
    // SAFETY: the word is null or the address of `_dl_find_object`, which has this signature.
    let find = unsafe { mem::transmute::<usize, Option<FindObject>>(FIND_OBJECT.load(Relaxed)) }?;
    let mut object = Object::default();
    // SAFETY: the function is async-signal-safe, takes any address, and fills in `object`.
    (unsafe { find(address, &mut object) } == 0).then_some(())?;
    if object.link_map == EXECUTABLE[0].load(Acquire) {
        (object.start, object.end) = (EXECUTABLE[1].load(Relaxed), EXECUTABLE[2].load(Relaxed));
    }
    Some(object)
}

pub fn get(id: ModuleId) -> Option<&'static Module> {
    let slot = SLOTS.get(usize::from(id.0)).filter(|slot| slot.is_ready.load(Acquire))?;
    // SAFETY: a ready module is never written again, but for its atomic fields.
    Some(unsafe { &*slot.module.get() })
}

/// Every module so far.
pub fn all() -> impl DoubleEndedIterator<Item = (ModuleId, &'static Module)> {
    let ids = (0..RESERVED.load(Relaxed).min(MAX_MODULES)).map(|index| ModuleId(index as u16));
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
    RESERVED.load(Relaxed) >= MAX_MODULES
}

pub struct Found {
    pub id: ModuleId,
    pub module: &'static Module,
    pub is_pinned: bool,
}

/// The module that holds `address` now.
pub fn containing(address: usize) -> Option<Found> {
    let lasting = LASTING
        .iter()
        .find(|entry| address < entry.end.load(Acquire) && address >= entry.start.load(Relaxed));
    if let Some(id) = lasting.map(|entry| ModuleId(entry.id.load(Relaxed) as u16)) {
        return Some(Found { id, module: get(id)?, is_pinned: true });
    }
    let found = ask_loader(address)?;
    let free = found.is_pinned.then(|| LASTING.get(LASTING_COUNT.fetch_add(1, Relaxed))).flatten();
    if let Some(entry) = free {
        entry.id.store(found.id.0.into(), Relaxed);
        entry.start.store(found.module.start, Relaxed);
        entry.end.store(found.module.end, Release);
    }
    Some(found)
}

#[inline(always)]
pub(crate) fn first_table() -> usize {
    LASTING.as_ptr() as usize
}

#[inline(never)]
fn ask_loader(address: usize) -> Option<Found> {
    let object = find_object(address)?;
    let mut pinned = PINNED.iter().map(|slot| slot.load(Relaxed)).take_while(|&map| map != 0);
    let is_pinned = pinned.any(|map| map == object.link_map);
    let is_it = |(_, module): &(ModuleId, &Module)| module.is(&object);
    let cached = BY_START.get(object.start as u64).map(|id| ModuleId(id as u16));
    let (id, module) = cached.and_then(|id| Some((id, get(id)?))).filter(is_it).or_else(|| {
        let (id, module) = all().rev().find(is_it).or_else(|| add(&object))?;
        BY_START.insert(object.start as u64, id.0.into());
        Some((id, module))
    })?;
    Some(Found { id, module, is_pinned })
}

fn add(object: &Object) -> Option<(ModuleId, &'static Module)> {
    let (bias, name) = (read(object.link_map)?, read(object.link_map + LINK_NAME)?);
    let index = RESERVED.fetch_add(1, Relaxed);
    let slot = SLOTS.get(index)?;
    // SAFETY: this thread alone reserved the slot, and nobody reads it until it is ready.
    let module = unsafe { &mut *slot.module.get() };
    (module.start, module.end, module.bias) = (object.start, object.end, bias);
    module.eh_frame_header = object.eh_frame_header;
    module.dynamic = read(object.link_map + LINK_DYNAMIC).unwrap_or(0);
    module.path_length = crate::memory::c_string(name, &mut module.path).map_or(0, <[u8]>::len);
    if let Some(id) = elf::build_id(object.start, bias).filter(|id| id.len() >= 8)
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

    /// The executable segment that holds `address`.
    pub fn code_around(&self, address: usize) -> Option<Range<usize>> {
        let code = elf::segments(self.start, self.bias).filter(|segment| segment.is_code);
        code.map(|segment| segment.memory).find(|memory| memory.contains(&address))
    }

    /// Adds rules in the form of an `.eh_frame_hdr` and its entries, whose addresses are as if
    /// the module had been loaded at their first byte.
    pub fn set_debug_frame(&self, rules: &'static [u8]) {
        self.debug_frame.store(rules.as_ptr() as usize, Release);
    }

    pub fn debug_frame(&self) -> Option<usize> {
        Some(self.debug_frame.load(Acquire)).filter(|&rules| rules != 0)
    }

    pub fn is_loader(&self) -> bool {
        self.bias != 0 && self.bias == LOADER_BIAS.load(Relaxed)
    }

    /// Whether this very module is still at its address.
    pub fn is_current(&self) -> bool {
        match self.witness {
            (0, _) => find_object(self.start).is_some_and(|object| self.is(&object)),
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
        let Some(name) = follow(object.link_map + LINK_NAME) else { return false };
        let terminator = (self.path_length < MAX_PATH).then_some(&0);
        let mut expected = self.path().iter().chain(terminator).enumerate();
        expected.all(|(index, &byte)| read(name + index) == Some(byte))
    }
}
