//! Reading Java objects without the GC's barriers.
//!
//! A GC that stops the world may run while a thread in native code is sampled, so what is
//! read counts only if [`Heap::is_undisturbed`] afterwards. Shenandoah leaves a forwarding pointer
//! in an object that it has copied. ZGC colours a pointer that may lead to an old copy, and its
//! `forwarding` tables say where that has gone. With generations, a frame's pointers have no colour.

use stacktick_sys::memory::{copy, follow, order_reads, read};
use stacktick_unwind::arch::WORD;

use super::cpu;
use super::fields::{Field, STRING};
use super::forwarding::{Forwarding, Generation};
use super::layout::Layout;
use super::method::{Class, is_plausible};
use super::release::Change;

/// In the low bits of a header that holds the address of a copy.
const FORWARDED: usize = 0b11;

#[derive(Clone, Copy)]
enum Pointers {
    Plain,
    Compressed {
        base: usize,
        shift: u32,
    },
    /// The colour is in the high bits, and any colour leads to the same memory.
    Mapped {
        stale: usize,
    },
    /// The colour is in the low bits.
    Shifted {
        stale: usize,
    },
}

#[derive(Clone, Copy)]
pub struct Heap {
    layout: &'static Layout,
    pointers: Pointers,
    /// A concurrent collection counts once, but has several pauses.
    collections: u32,
    last_pause: u64,
    has_forwarding: bool,
    /// For what never changes, and is checked anyway, an old copy is as good as the new one.
    accepts_old_copies: bool,
}

#[derive(Clone, Copy)]
pub struct Object {
    layout: &'static Layout,
    pub address: usize,
}

/// The object may be moving.
pub struct Moving;

fn is_set(flag: usize) -> bool {
    read::<u8>(flag).is_some_and(|value| value != 0)
}

impl Layout {
    pub fn is_collecting(&self) -> bool {
        follow(self.heap.heap).is_none_or(|heap| is_set(heap + self.heap.is_collecting))
    }

    /// What [`Self::is_collecting`] reads.
    pub fn collection_flag(&self) -> [usize; 3] {
        let flag = follow(self.heap.heap).map_or(0, |heap| heap + self.heap.is_collecting);
        [&raw const self.heap as usize, self.heap.heap, flag]
    }

    pub fn collections(&self) -> Option<u32> {
        read(follow(self.heap.heap)? + self.heap.collections)
    }

    /// It changes with each GC, and is `None` during a pause.
    pub fn heap_epoch(&self) -> Option<u32> {
        // A pause that is seen to be over has been counted.
        let is_over = !self.is_collecting();
        order_reads();
        let count = self.collections().filter(|_| is_over);
        order_reads();
        count.filter(|_| !self.is_collecting())
    }

    pub fn uses_z(&self) -> bool {
        is_set(self.heap.uses_z)
    }

    pub fn has_z_generations(&self) -> bool {
        self.uses_z()
            && (is_set(self.heap.has_z_generations) || self.heap.old_z_stale_bits.is_none())
    }

    pub fn moves_concurrently(&self) -> bool {
        self.uses_z() || is_set(self.heap.uses_shenandoah)
    }

    fn compresses_classes(&self) -> bool {
        self.release.has(Change::AlwaysCompressedClasses) || is_set(self.heap.compresses_classes)
    }
}

impl Heap {
    /// `None` during a pause.
    pub fn open(layout: &'static Layout) -> Option<Self> {
        let (heap, last_pause) = (&layout.heap, layout.learned.pauses.last_start());
        let collections = layout.heap_epoch()?;
        order_reads();
        let stale = |place: Option<(usize, usize)>| read(follow(follow(place?.0)? + place?.1)?);
        let pointers = if is_set(heap.compresses_objects) {
            Pointers::Compressed { base: read(heap.object_base)?, shift: read(heap.object_shift)? }
        } else if !layout.uses_z() {
            Pointers::Plain
        } else if layout.has_z_generations() {
            Pointers::Shifted { stale: stale(heap.z_stale_bits)? }
        } else {
            Pointers::Mapped { stale: stale(heap.old_z_stale_bits)? }
        };
        let has_forwarding = is_set(heap.uses_shenandoah);
        Some(Self {
            layout,
            pointers,
            collections,
            last_pause,
            has_forwarding,
            accepts_old_copies: false,
        })
    }

    pub fn layout(&self) -> &'static Layout {
        self.layout
    }

    pub fn accepting_old_copies(self) -> Self {
        Self { accepts_old_copies: true, ..self }
    }

    pub fn is_undisturbed(&self) -> bool {
        order_reads();
        self.layout.heap_epoch() == Some(self.collections)
            && self.layout.learned.pauses.last_start() == self.last_pause
    }

    /// What a field or an array element refers to.
    pub fn reference(&self, slot: usize) -> Result<Option<Object>, Moving> {
        match self.pointers {
            Pointers::Compressed { .. } => self.compressed(read(slot).ok_or(Moving)?),
            _ => self.root(slot),
        }
    }

    pub fn compressed(&self, narrow: u32) -> Result<Option<Object>, Moving> {
        let Pointers::Compressed { base, shift } = self.pointers else { return Err(Moving) };
        let offset = (narrow as usize) << (shift % 32);
        self.object(if narrow == 0 { 0 } else { base.wrapping_add(offset) })
    }

    /// What a frame's variable refers to. `fits` says whether an object could be that.
    pub fn variable(
        &self,
        word: usize,
        is_mended: bool,
        fits: impl Fn(Object) -> bool,
    ) -> Result<Option<Object>, Moving> {
        let address = match self.pointers {
            Pointers::Mapped { stale } if word & stale != 0 => self.forwarded(word, word),
            Pointers::Shifted { .. } if !is_mended => self.either_place(word, fits),
            _ => Some(word),
        };
        self.object(address.or(self.accepts_old_copies.then_some(word)).ok_or(Moving)?)
    }

    /// Where the object is that a pointer with a stale colour leads to.
    #[cold]
    fn forwarded(&self, pointer: usize, address: usize) -> Option<usize> {
        let tables = Forwarding::open(self.layout)?;
        Some(tables.copy_of(tables.generation_of(pointer, address), address)?.unwrap_or(address))
    }

    /// An address that may or may not have been mended means the object that has left it, or one that
    /// has come since. It is certain if there is only one of those.
    #[cold]
    fn either_place(&self, address: usize, fits: impl Fn(Object) -> bool) -> Option<usize> {
        let tables = Forwarding::open(self.layout)?;
        let fits = |&address: &usize| fits(Object { layout: self.layout, address });
        let copy = |generation| Some(tables.copy_of(generation, address)?.filter(fits));
        match (copy(Generation::Young)?, copy(Generation::Old)?) {
            (None, None) => Some(address),
            (Some(copy), None) | (None, Some(copy)) => (copy == address
                || !(tables.is_allocated(address) && fits(&address)))
            .then_some(copy),
            (Some(_), Some(_)) => None,
        }
    }

    pub fn reference_size(&self) -> usize {
        if matches!(self.pointers, Pointers::Compressed { .. }) { 4 } else { WORD }
    }

    /// The first slot and the length of an array of objects.
    pub fn references(&self, array: Object) -> Option<(usize, usize)> {
        let (start, length) = array.small_elements()?;
        Some((start.next_multiple_of(self.reference_size()), length))
    }

    pub fn field(&self, object: Object, field: Field) -> Result<Option<Object>, Moving> {
        self.reference(object.place_of(field).ok_or(Moving)?)
    }

    /// What a slot outside the heap refers to. Those are never compressed.
    pub fn root(&self, slot: usize) -> Result<Option<Object>, Moving> {
        let word: usize = read(slot).ok_or(Moving)?;
        let (address, stale) = match self.pointers {
            Pointers::Plain | Pointers::Compressed { .. } => (word, 0),
            Pointers::Mapped { stale } => (word, stale),
            Pointers::Shifted { .. } if word >> 16 == 0 => (0, 0),
            Pointers::Shifted { stale } => (cpu::without_colour(word), stale),
        };
        let current = if word & stale == 0 { Some(address) } else { self.forwarded(word, address) };
        self.object(current.or(self.accepts_old_copies.then_some(address)).ok_or(Moving)?)
    }

    fn object(&self, mut address: usize) -> Result<Option<Object>, Moving> {
        if address == 0 {
            return Ok(None);
        }
        if self.has_forwarding {
            let mark: usize = read(address).ok_or(Moving)?;
            if mark & FORWARDED == FORWARDED && mark != FORWARDED {
                address = mark & !FORWARDED;
            }
        }
        is_plausible(address).then_some(Some(Object { layout: self.layout, address })).ok_or(Moving)
    }

    /// A string's first characters, as UTF-16.
    pub fn string<'a>(&self, string: Object, buffer: &'a mut [u16]) -> Option<&'a [u16]> {
        string.class()?.is_named(STRING).then_some(())?;
        let has_bytes = self.layout.release.has(Change::Modules);
        let is_wide = !has_bytes || read::<u8>(string.place_of(Field::StringCoder)?)? != 0;
        let (start, length) = self.field(string, Field::StringValue).ok()??.small_elements()?;
        let length = if is_wide && has_bytes { length / 2 } else { length };
        let length = length.min(buffer.len());
        for (index, unit) in buffer.iter_mut().take(length).enumerate() {
            let mut bytes = [0; 2];
            let width = 1 + usize::from(is_wide);
            copy(start + index * width, bytes.get_mut(..width)?)?;
            *unit = u16::from_le_bytes(bytes);
        }
        buffer.get(..length)
    }
}

impl Object {
    /// The address of a field, in an object that is known to have it.
    pub fn place_of(self, field: Field) -> Option<usize> {
        Some(self.address + field.offset(self.layout, || self.class())?)
    }

    pub fn class(self) -> Option<Class> {
        const COMPACT_CLASS_SHIFT: u32 = 42;
        let heap = &self.layout.heap;
        let narrow = if is_set(heap.has_compact_headers) {
            read::<usize>(self.address).filter(|mark| mark & FORWARDED != FORWARDED)?
                >> COMPACT_CLASS_SHIFT
        } else if self.layout.compresses_classes() {
            read::<u32>(self.address + WORD)? as usize
        } else {
            return Some(Class(self.layout, follow(self.address + WORD)?));
        };
        let (base, shift) = (read::<usize>(heap.class_base)?, read::<u32>(heap.class_shift)?);
        Some(Class(self.layout, base.wrapping_add(narrow << (shift % 32))))
    }

    /// The start and length of an array whose elements are narrower than a word.
    fn small_elements(self) -> Option<(usize, usize)> {
        let heap = &self.layout.heap;
        let header = if is_set(heap.has_compact_headers) {
            8
        } else if self.layout.compresses_classes() {
            12
        } else {
            16
        };
        let start = if self.layout.release.has(Change::UnpaddedArrays) {
            header + 4
        } else {
            usize::next_multiple_of(header + 4, WORD)
        };
        Some((self.address + start, read::<u32>(self.address + header)? as usize))
    }
}
