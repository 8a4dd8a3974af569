//! Where ZGC has moved an object. It mends a pointer only when that is next used, and until then
//! keeps a table for each page that it has emptied.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::memory::{follow, order_reads, read};
use stacktick_unwind::arch::WORD;

use super::layout::{Layout, ZLayout};

/// The tables of pages have a row for each such part of the heap.
const GRANULE_SHIFT: u32 = 21;
/// From the length of such a table to the address of its rows.
const ROWS: usize = WORD;
/// In a pointer of generational ZGC.
const FIRST_REMAP_BIT: u32 = 12;
const OLD_TO_OLD: usize = 0b11 << 4;

#[derive(Clone, Copy)]
pub enum Generation {
    Young,
    Old,
}

#[derive(Clone, Copy)]
pub struct Forwarding {
    z: &'static ZLayout,
    heap: usize,
    offset_mask: usize,
    /// The current colour.
    good: usize,
    /// By generation. Without generations, both are the one table.
    tables: [usize; 2],
}

impl Layout {
    fn z(&'static self) -> Option<(&'static ZLayout, usize)> {
        let z = if self.has_z_generations() { &self.heap.z } else { &self.heap.old_z }.as_ref()?;
        Some((z, follow(self.heap.heap)? + z.heap))
    }

    /// The VM's tables leave the generations out. Each starts with its number, its heap's allocator
    /// and page table, and its own table.
    pub fn learn_generations(&'static self) -> Option<()> {
        let (z, heap) = self.z().filter(|_| self.has_z_generations())?;
        let start = [heap + z.page_allocator, heap + z.page_table];
        for at in (heap..heap + z.heap_size).step_by(WORD) {
            if (at..).step_by(WORD).zip(start).all(|(at, word)| read(at) == Some(word)) {
                let table =
                    self.learned.forwarding_tables.get(usize::from(read::<u8>(at - WORD)?))?;
                table.store((at + 2 * WORD) as u64, Relaxed);
            }
        }
        Some(())
    }
}

impl Forwarding {
    /// `None` unless the VM runs a ZGC whose tables are known.
    pub fn open(layout: &'static Layout) -> Option<Self> {
        let (z, heap) = layout.z()?;
        let variable = |field| read(follow(follow(z.globals)? + field)?);
        let learned =
            || layout.learned.forwarding_tables.each_ref().map(|it| it.load(Relaxed) as usize);
        let [young, old] = z.forwarding_table.map_or_else(learned, |table| [heap + table; 2]);
        let tables = [follow(young + ROWS)?, follow(old + ROWS)?];
        Some(Self {
            z,
            heap,
            offset_mask: variable(z.offset_mask)?,
            good: variable(z.good_mask)?,
            tables,
        })
    }

    fn row(&self, rows: usize, address: usize) -> Option<usize> {
        follow(rows + ((address & self.offset_mask) >> GRANULE_SHIFT) * WORD)
    }

    fn emptied_page(&self, generation: Generation, address: usize) -> Option<usize> {
        self.row(*self.tables.get(generation as usize)?, address)
    }

    /// Where the object that was at `address` has gone. The inner `None` is for one that has not
    /// been copied, and so is still at home.
    pub fn copy_of(&self, generation: Generation, address: usize) -> Option<Option<usize>> {
        const INDEX_SHIFT: u32 = 46;
        let Some(page) = self.emptied_page(generation, address) else { return Some(None) };
        let (start, shift) = (read::<usize>(page)?, read::<u32>(page + self.z.alignment_shift)?);
        let index = (address & self.offset_mask).checked_sub(start)? >> (shift % 32);
        let length = read::<usize>(page + self.z.entry_count).filter(|it| it.is_power_of_two())?;
        let entries = page + self.z.forwarding_size.next_multiple_of(WORD);
        for position in (scramble(index as u32) as usize..).take(length.min(1 << 16)) {
            // A bit that says that it is in use, then the new offset, then the old index.
            let entry: usize = read(entries + (position & (length - 1)) * WORD)?;
            if entry & 1 == 0 {
                return Some(None);
            } else if entry >> INDEX_SHIFT == index {
                order_reads();
                let offset = (entry % (1 << INDEX_SHIFT)) >> 1;
                let high_bits = if self.z.forwarding_table.is_some() {
                    self.good
                } else {
                    address & !self.offset_mask
                };
                return Some(Some(high_bits | offset));
            }
        }
        None
    }

    /// Whose move a pointer of generational ZGC has missed. Its colour has a bit for each
    /// generation, which flips with each of that one's moves.
    pub fn generation_of(&self, pointer: usize, address: usize) -> Generation {
        // One of four bits stands out. Which way round depends on the CPU.
        let colour = |word: usize| match word >> FIRST_REMAP_BIT & 0xf {
            bits if bits.count_ones() == 1 => bits.trailing_zeros(),
            bits => bits.trailing_ones(),
        };
        match colour(pointer) ^ colour(self.good) {
            0b01 => Generation::Young,
            0b11 if pointer & OLD_TO_OLD != OLD_TO_OLD
                && self.emptied_page(Generation::Young, address).is_some() =>
            {
                Generation::Young
            }
            _ => Generation::Old,
        }
    }

    /// Whether an object can be at `address` now.
    pub fn is_allocated(&self, address: usize) -> bool {
        let page =
            follow(self.heap + self.z.page_table + ROWS).and_then(|rows| self.row(rows, address));
        page.and_then(|page| read(page + self.z.page_top))
            .is_some_and(|top: usize| address & self.offset_mask < top)
    }
}

/// Thomas Wang's hash of 32 bits, by which the tables are ordered.
fn scramble(index: u32) -> u32 {
    let fold = |hash: u32, shift: u32| hash ^ hash >> shift;
    let hash = fold(index.wrapping_mul(0x7fff).wrapping_sub(1), 12);
    fold(fold(hash.wrapping_mul(5), 4).wrapping_mul(2057), 16)
}
