//! The rules of one large library, laid out so that finding one reads a single cache line.
//!
//! A VM's compilers are interrupted at a new address almost every time, so the caches miss, and a
//! search of `.eh_frame` waits for half a dozen cold pages in turn. The digest holds only the few
//! shapes of rule that code with frame pointers has. Any other address is searched for.

use core::ptr;

use stacktick_sys::atomic::Ordering::{Acquire, Relaxed, Release};
use stacktick_sys::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicUsize};
use stacktick_sys::mapping;

use crate::eh_frame;
use crate::modules::{self, Module, ModuleId};
use crate::rule::{Rule, Shape};

/// How much code a block describes.
const SPAN: usize = 1 << (u16::BITS - Shape::BITS);
const ROWS: usize = 32;
const BLOCKS: usize = 64;
const REGION_SPAN: usize = BLOCKS * SPAN;
const MOST_REGIONS: usize = (32 << 20) / REGION_SPAN;

/// Rows in order of address, then zeros. A row is its distance from the span's last byte, and
/// below that its shape.
#[repr(C, align(64))]
struct Block([u16; ROWS]);

/// A page of blocks, which are filled together.
type Region = [Block; BLOCKS];

#[repr(C, align(128))]
struct Digest {
    /// The library's first address, its regions and its id, which are set once.
    start: AtomicUsize,
    regions: AtomicPtr<Region>,
    module: AtomicU16,
    is_busy: AtomicBool,
    /// A bit for each region, which never changes once its bit is set.
    filled: [AtomicU8; MOST_REGIONS / 8],
}

static DIGEST: Digest = Digest {
    start: AtomicUsize::new(0),
    regions: AtomicPtr::new(ptr::null_mut()),
    module: AtomicU16::new(0),
    is_busy: AtomicBool::new(false),
    filled: [const { AtomicU8::new(0) }; MOST_REGIONS / 8],
};

/// Digests the rules near `address`, in some 50 microseconds, if its library is pinned and the
/// first to be asked for. It does nothing while another thread is at it, or was at a fork.
pub fn digest_rules_near(address: usize) -> Option<()> {
    (!DIGEST.is_busy.swap(true, Acquire)).then_some(())?;
    // SAFETY: this thread holds the flag.
    let outcome = unsafe { digest_alone(address) };
    DIGEST.is_busy.store(false, Release);
    outcome
}

/// # Safety
/// Only one thread may call it at a time.
unsafe fn digest_alone(address: usize) -> Option<()> {
    let modules::Found { id, module, is_pinned } = modules::containing(address)?;
    if is_pinned && DIGEST.regions.load(Relaxed).is_null() {
        // This comes first, so that a failure leaves no start that another library would replace.
        DIGEST
            .regions
            .store(mapping::map(MOST_REGIONS * size_of::<Region>())? as *mut Region, Relaxed);
        DIGEST.start.store(module.range().start, Relaxed);
        DIGEST.module.store(id.0, Relaxed);
    }
    let (regions, start) = (DIGEST.regions.load(Relaxed), module.range().start);
    (!regions.is_null() && DIGEST.module.load(Relaxed) == id.0).then_some(())?;
    let index = (address - start) / REGION_SPAN;
    let (bits, bit) = (DIGEST.filled.get(index / 8)?, 1 << (index % 8));
    if bits.load(Relaxed) & bit == 0 {
        // SAFETY: the region was reserved, nobody reads it before its bit is set, and by the
        // caller's promise nobody else writes it.
        let region = unsafe { &mut *regions.add(index) };
        if fill(region, start + index * REGION_SPAN, module).is_none() {
            region.iter_mut().for_each(|block| block.0 = [0; ROWS]);
        }
        bits.fetch_or(bit, Release);
    }
    Some(())
}

fn fill(region: &mut Region, start: usize, module: &Module) -> Option<()> {
    let mut filler = Filler { region, block: 0, rows: 0, offset: 0, shape: Shape::OTHER };
    let code = start..start + REGION_SPAN;
    eh_frame::each_row(module.eh_frame_header, module.range(), code, |address, row| {
        let offset = address.saturating_sub(start).min(REGION_SPAN);
        filler.add(offset, row.map_or(Shape::OTHER, Shape::of))
    })
}

struct Filler<'a> {
    region: &'a mut Region,
    block: usize,
    rows: usize,
    /// Of the last row.
    offset: usize,
    shape: Shape,
}

impl Filler<'_> {
    /// Fails on rows that are out of order, as functions that overlap would give.
    fn add(&mut self, offset: usize, shape: Shape) -> Option<()> {
        (offset >= self.offset).then_some(())?;
        while self.block < offset / SPAN {
            (self.block, self.rows) = (self.block + 1, 0);
            self.append(0, self.shape);
        }
        if shape != self.shape {
            // A row that turns out to be empty gives up its place.
            self.rows -= usize::from(offset == self.offset && self.has_row_at(offset));
            self.append(offset % SPAN, shape);
        }
        (self.offset, self.shape) = (offset, shape);
        Some(())
    }

    fn has_row_at(&self, offset: usize) -> bool {
        let last = self.region.get(self.block).and_then(|block| block.0.get(..self.rows)?.last());
        last.is_some_and(|row| row >> Shape::BITS == key(offset) >> Shape::BITS)
    }

    fn append(&mut self, within: usize, shape: Shape) {
        // The last row stands for all that do not fit.
        let shape = if self.rows + 1 < ROWS { shape } else { Shape::OTHER };
        let row = self.region.get_mut(self.block).and_then(|block| block.0.get_mut(self.rows));
        if let Some(row) = row {
            *row = key(within) | shape.0;
            self.rows += 1;
        }
    }
}

#[inline(always)]
fn key(offset: usize) -> u16 {
    ((SPAN - 1 - offset % SPAN) << Shape::BITS) as u16
}

impl Block {
    #[inline(always)]
    fn shape_at(&self, offset: usize) -> Option<Shape> {
        let begun: u16 = self.0.iter().map(|&row| u16::from(row >= key(offset))).sum();
        let row = self.0.get(usize::from(begun).checked_sub(1)?)?;
        Some(Shape(row % (1 << Shape::BITS)))
    }
}

#[inline(always)]
fn block_for(address: usize) -> Option<(&'static Block, usize)> {
    let start = DIGEST.start.load(Relaxed);
    let offset = address.wrapping_sub(start);
    let index = offset / REGION_SPAN;
    let is_filled = DIGEST.filled.get(index / 8)?.load(Acquire) >> (index % 8) & 1 != 0;
    (is_filled && start != 0).then_some(())?;
    // SAFETY: the bit was set after the regions were reserved, and shows that the index is among
    // them. A filled region never changes or goes.
    let region = unsafe { &*DIGEST.regions.load(Relaxed).add(index) };
    Some((region.get(offset / SPAN % BLOCKS)?, offset))
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    if let Some((block, _)) = block_for(address) {
        crate::arch::prefetch(ptr::from_ref(block) as usize);
    }
}

#[inline(always)]
pub(crate) fn rule(address: usize) -> Option<Rule> {
    let (block, offset) = block_for(address)?;
    block.shape_at(offset)?.rule(ModuleId(DIGEST.module.load(Relaxed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The C library has functions of every shape, and blocks that overflow.
    #[test]
    fn a_digest_gives_the_rule_that_a_search_gives() {
        assert!(modules::initialize());
        let inside = libc::qsort as *const () as usize;
        let mut digested = 0;
        for address in modules::containing(inside).unwrap().module.range() {
            if address % 4096 == 0 {
                digest_rules_near(address).unwrap();
            }
            if let Some(rule) = rule(address) {
                let searched = Rule::find(address, false).unwrap();
                assert_eq!(rule.0, searched.0, "at {address:#x}");
                digested += 1;
            }
        }
        assert!(digested > 50_000, "only {digested} addresses have a rule");
    }
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn a_region_is_read_only_once_it_is_filled() {
        assert!(modules::initialize());
        let address = libc::qsort_r as *const () as usize;
        let searched = Rule::find(address, false).unwrap().0;
        check(2, move || {
            let (_, found) = race(move || digest_rules_near(address), move || rule(address));
            assert!(found.is_none_or(|rule| rule.0 == searched));
            assert_eq!(rule(address).map(|rule| rule.0), Some(searched));
        });
    }
}
