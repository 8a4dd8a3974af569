//! Which of the process's areas are the VM's. Its tables bound only the heap and the code cache.
//! Metaspace is known by the methods and classes in it, and the collector's tables by its pointers.

use std::ops::Range;

use rustc_hash::FxHashSet;
use stacktick_events::memory::{Survey, VmMemory};
use stacktick_profile::MemoryPart;
use stacktick_sys::loader;
use stacktick_sys::mapping::page_size;
use stacktick_sys::memory::{follow, read};
use stacktick_sys::proc::resident_pages;
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::{SMALLEST_PAGE, WORD};

use crate::jvm::hotspot::HotSpot;
use crate::jvm::hotspot::views::method::{Class, Method};

/// Of those in one piece that are searched for metadata.
const MOST_PAGES: usize = 16;
/// How far pointers are followed from the collector's object, and how much is read at each step.
const WINDOWS: [usize; 4] = [8192, 512, 256, 128];
const MOST_OBJECTS: usize = 1 << 14;
/// No table of a collector's is larger than this part of the heap.
const LARGEST_TABLE: usize = 16;

pub struct Areas {
    vm: &'static HotSpot,
    library: loader::Object,
    heap: Range<usize>,
    code: Range<usize>,
    /// They are reserved as the VM starts, and so are looked for once.
    tables: Option<Vec<Range<usize>>>,
}

impl Areas {
    /// `None` until the VM is up. `address` lies in its library.
    pub fn new(vm: &'static HotSpot, address: usize) -> Option<Self> {
        let (code, object) = (vm.code.get()?.bounds.clone(), follow(vm.layout.heap.heap)?);
        // ZGC's heap is known by its file.
        let reserved = vm.layout.outside.reserved.filter(|_| !vm.layout.uses_z()).and_then(
            |(start, words)| {
                let start = follow(object + start)?;
                Some(start..start + read::<usize>(object + words)? * WORD)
            },
        );
        Some(Self {
            vm,
            library: loader::find(address)?,
            heap: reserved.unwrap_or_default(),
            code,
            tables: None,
        })
    }

    /// A method, a class and a method's profile each start with a pointer into the library.
    fn has_metadata(&self, page: usize) -> bool {
        let layout = self.vm.layout;
        let is_class = |at| {
            Class(layout, at).pool().and_then(|pool| follow(pool.1 + layout.class.pool_holder))
                == Some(at)
        };
        let is_profile =
            |at| follow(at + WORD).is_some_and(|method| Method(layout, method).is_valid());
        let mut words = (page..page + SMALLEST_PAGE).step_by(WORD);
        words.any(|at| {
            read(at).is_some_and(|word| self.library.range().contains(&word))
                && (Method(layout, at).is_valid() || is_profile(at) || is_class(at))
        })
    }

    /// The pages that the collector's objects point to. Two such words in a row mostly bound a table.
    fn find_tables(&self, survey: &Survey) -> Vec<Range<usize>> {
        let largest = if self.heap.is_empty() { 1 << 30 } else { self.heap.len() / LARGEST_TABLE };
        let (mut tables, mut seen) = (Vec::new(), FxHashSet::default());
        let mut scan = |range: Range<usize>| {
            let mut objects = Vec::new();
            for at in range.step_by(WORD) {
                let Some(word) = read::<usize>(at) else { break };
                if self.heap.contains(&word) || self.code.contains(&word) || word < 1 << 24 {
                    continue;
                }
                if word.is_multiple_of(page_size()) {
                    let is_end = |end: &usize| {
                        end.is_multiple_of(page_size())
                            && (1..=largest).contains(&end.wrapping_sub(word))
                    };
                    tables.push(word..read(at + WORD).filter(is_end).unwrap_or(word + 1));
                } else if word.is_multiple_of(WORD)
                    && seen.len() < MOST_OBJECTS
                    && survey.is_data(word)
                    && seen.insert(word)
                {
                    objects.push(word);
                }
            }
            objects
        };
        let mut objects = Vec::from_iter(follow(self.vm.layout.heap.heap));
        for window in WINDOWS {
            objects = objects.into_iter().flat_map(|start| scan(start..start + window)).collect();
        }
        // The parallel collector keeps its own in variables.
        for data in
            self.library.image().iter().flat_map(|it| it.segments(libc::PT_LOAD, libc::PF_W))
        {
            let pages = resident_pages(data).map(|page| page..page + page_size());
            for start in Vec::from_iter(pages.flat_map(&mut scan)) {
                scan(start..start + 8 * WORD);
            }
        }
        tables.sort_unstable_by_key(|table| (table.start, table.end));
        tables.dedup();
        tables
    }
}

impl VmMemory for Areas {
    fn ranges(&self) -> Vec<(Range<usize>, MemoryPart)> {
        vec![(self.heap.clone(), MemoryPart::JavaHeap), (self.code.clone(), MemoryPart::CodeCache)]
    }

    fn recognise(&mut self, piece: &Range<usize>, survey: &Survey) -> Option<MemoryPart> {
        survey.is_data(piece.start).then_some(())?;
        let stride = (piece.len() / MOST_PAGES).next_multiple_of(page_size()).max(page_size());
        let parts = piece
            .clone()
            .step_by(stride)
            .map(|start| start..piece.end.min(start + stride.min(1 << 22)));
        if parts.filter_map(|part| resident_pages(part).next()).any(|page| self.has_metadata(page))
        {
            return Some(MemoryPart::Metaspace);
        }
        if self.tables.is_none() {
            self.tables = Some(self.find_tables(survey));
        }
        let overlaps = |table: &Range<usize>| table.start < piece.end && piece.start < table.end;
        self.tables.iter().flatten().any(overlaps).then_some(MemoryPart::Gc)
    }
}
