//! The objects that the dynamic loader has loaded, found without its lock.
//!
//! glibc 2.35 has `_dl_find_object` for this. Elsewhere we follow the loader's own list with guarded
//! reads, which is slower, but only a walk that misses its caches asks.

use core::ffi::c_int;
use core::iter::successors;
use core::ops::Range;

use crate::arch::{SMALLEST_PAGE, WORD};
use crate::elf::{self, Image};
use crate::library;
use crate::memory::{follow, read};
use crate::symbols::{self, Handle, Scope};
use crate::with_std::std::sync::OnceLock;

pub const MOST_OBJECTS: usize = 1 << 14;
/// Between a library's segments.
const WIDEST_GAP: usize = 4 << 20;

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// glibc's `struct dl_find_object`.
#[derive(Default)]
#[repr(C)]
pub struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    pub eh_frame_header: usize,
    reserved: [u64; 7],
}

struct Loader {
    find_object: Option<FindObject>,
    executable: Object,
    /// That of glibc's loader. musl's is the C library itself.
    own_bias: Option<usize>,
}

static LOADER: OnceLock<Option<Loader>> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Object {
    pub link_map: LinkMap,
    pub start: usize,
    pub end: usize,
    /// 0 if it has none.
    pub eh_frame_header: usize,
}

/// The address of a `struct link_map`, whose first fields every C library makes public.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkMap(pub usize);

impl LinkMap {
    pub fn bias(self) -> Option<usize> {
        read(self.0)
    }

    /// The address of a C string, which is empty for the executable.
    pub fn name(self) -> Option<usize> {
        let is_executable = loader().is_some_and(|loader| loader.executable.link_map == self);
        if is_executable { Some(c"".as_ptr() as usize) } else { follow(self.0 + WORD) }
    }

    pub fn dynamic(self) -> Option<usize> {
        follow(self.0 + 2 * WORD)
    }

    /// A `dlopen` that fails frees its link maps, so each must lead back.
    fn next(&self) -> Option<Self> {
        let next = follow(self.0 + 3 * WORD)?;
        (read(next.wrapping_add(4 * WORD)) == Some(self.0)).then_some(Self(next))
    }

    /// A library has its header at its bias, unless it was linked for a fixed address.
    fn object(self) -> Option<Object> {
        let (bias, dynamic) = (self.bias()?, self.dynamic()?);
        // One that is being unloaded is still listed, and each page that is gone costs a fault.
        read::<usize>(dynamic)?;
        let is_it = |&start: &usize| {
            Image { start, bias }.dynamic().is_some_and(|it| it.address == dynamic)
        };
        let pages =
            (0..=dynamic / SMALLEST_PAGE).rev().map(|page| page * SMALLEST_PAGE).take(1 << 16);
        let mut faults = 0;
        let starts = pages.map(|page| (page, read(page))).take_while(|(_, start)| {
            faults += usize::from(start.is_none());
            faults <= WIDEST_GAP / SMALLEST_PAGE
        });
        let mut headers = starts.filter(|it| it.1 == Some(elf::MAGIC)).map(|it| it.0);
        self.object_at(Some(bias).filter(is_it).or_else(|| headers.find(is_it))?)
    }

    fn object_at(self, start: usize) -> Option<Object> {
        let image = Image { start, bias: self.bias()? };
        let rules = image.segments(libc::PT_GNU_EH_FRAME, 0).next().unwrap_or_default();
        Some(Object { link_map: self, start, end: image.end()?, eh_frame_header: rules.start })
    }
}

impl Object {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn image(&self) -> Option<Image> {
        Some(Image { start: self.start, bias: self.link_map.bias()? })
    }
}

#[inline]
fn loader() -> Option<&'static Loader> {
    LOADER.get()?.as_ref()
}

/// For start-up, as it takes the loader's lock. Returns false in a program without a loader.
pub fn initialize() -> bool {
    /// In glibc's public `struct r_debug`.
    const LOADER_BASE: usize = 32;
    let find = || {
        let glibc = library::initialize().glibc;
        let mut first = 0usize;
        // SAFETY: the handle is the loader's, the result is a pointer, and the function has this type.
        let find_object = unsafe {
            libc::dlinfo(Handle::of_program()?.0, libc::RTLD_DI_LINKMAP, (&raw mut first).cast());
            let is_recent = glibc.filter(|&minor| minor >= 35);
            is_recent.and_then(|_| symbols::function(Scope::Next, c"_dl_find_object"))
        };
        let first = LinkMap(first);
        let start = symbols::owner(first.dynamic()?)?.start;
        let debug = glibc.and_then(|_| symbols::find(Scope::Default, c"_r_debug"));
        let own_bias = debug.and_then(|debug| follow(debug + LOADER_BASE));
        Some(Loader { find_object, executable: first.object_at(start)?, own_bias })
    };
    LOADER.get_or_init(find).is_some()
}

/// In the loader's order, the executable first. A `dlopen` may be changing the list.
pub fn link_maps() -> impl Iterator<Item = LinkMap> {
    successors(executable().map(|it| it.link_map), LinkMap::next).take(MOST_OBJECTS)
}

/// Those that are never unloaded, as they came with the executable. musl unloads nothing.
pub fn lasting() -> impl Iterator<Item = LinkMap> {
    let mut is_past_loader = false;
    link_maps().take_while(move |map| {
        !core::mem::replace(&mut is_past_loader, map.bias().is_some_and(is_loader))
    })
}

pub fn executable() -> Option<Object> {
    loader().map(|loader| loader.executable)
}

/// Whether the object with this bias is glibc's loader.
pub fn is_loader(bias: usize) -> bool {
    loader().is_some_and(|loader| loader.own_bias == Some(bias))
}

/// Whether [`find`] knows only the objects that have been relocated.
pub(crate) fn waits_for_relocation() -> bool {
    loader().is_some_and(|loader| loader.find_object.is_some())
}

/// The object that holds `address`.
pub fn find(address: usize) -> Option<Object> {
    let loader = loader()?;
    // If the executable has gaps, glibc would give only the segment that was asked about.
    if loader.executable.range().contains(&address) {
        return Some(loader.executable);
    }
    let Some(find_object) = loader.find_object else { return search(address) };
    let mut found = Found::default();
    // SAFETY: the function is async-signal-safe, takes any address, and fills in `found`.
    if unsafe { find_object(address, &mut found) } != 0 {
        return None;
    }
    let Found { start, end, link_map, eh_frame_header, .. } = found;
    Some(Object { link_map: LinkMap(link_map), start, end, eh_frame_header })
}

/// An object's dynamic section lies within it, so only the nearest on each side can be its own.
#[inline(never)]
fn search(address: usize) -> Option<Object> {
    let (mut above, mut below) = (None, None);
    for map in link_maps().skip(1) {
        let Some(dynamic) = map.dynamic() else { continue };
        let nearest = if dynamic >= address { &mut above } else { &mut below };
        let distance = dynamic.abs_diff(address);
        if nearest.is_none_or(|(least, _)| distance < least) {
            *nearest = Some((distance, map));
        }
    }
    let mut objects = [above, below].into_iter().filter_map(|nearest| nearest?.1.object());
    objects.find(|object| object.range().contains(&address))
}

#[inline]
pub fn is_loaded(address: usize) -> bool {
    find(address).is_some()
}

pub(crate) fn auxiliary_value(key: libc::c_ulong) -> usize {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(key) as usize }
}

/// The executable's first instruction.
pub fn entry_point() -> usize {
    auxiliary_value(libc::AT_ENTRY)
}

/// Where the kernel's own library starts.
pub fn vdso() -> usize {
    auxiliary_value(libc::AT_SYSINFO_EHDR)
}
