//! Finds the heaps of glibc's `malloc`, and their free pages. `mallinfo` would hold the arenas' locks
//! for as long as it takes, so this reads them while they change, and trusts only what is consistent.

use std::ops::Range;

use rangemap::RangeSet;
use stacktick_profile::MemoryPart;
use stacktick_sys::arch::WORD;
use stacktick_sys::mapping::page_size;
use stacktick_sys::memory::read;
use stacktick_sys::proc::{Backing, resident_pages};
use stacktick_sys::{library, loader};

use super::survey::Survey;
use crate::patching;

/// The heaps of all arenas but the first have this size and alignment.
const HEAP_SIZE: usize = 64 << 20;
/// A heap's header is followed by its arena, if it is the arena's first.
const LARGEST_HEADER: usize = 8 * WORD;
const ARENA_SIZE: usize = 2200;
/// They come just before the pointer to the chunk at the heap's end.
const FAST_BINS: usize = 10;
/// In a chunk. The two links are there only while it is free.
const SIZE: usize = WORD;
const NEXT: usize = 2 * WORD;
const PREVIOUS: usize = 3 * WORD;
const FLAGS: usize = 7;
const IS_MAPPED: usize = 2;
/// These bound one look. Past them, small free chunks count as in use, and mapped ones as unexplained.
const MOST_FREE_CHUNKS: usize = 1_500_000;
const MOST_PAGES_IN_VAIN: usize = 1 << 16;

pub fn claim(survey: &mut Survey) -> Option<()> {
    library::get()?.glibc?;
    let breaks = survey.areas.iter().filter(|area| area.backing == Backing::Break);
    let mut heaps = RangeSet::from_iter(breaks.map(|area| area.range.clone()));
    // The first arena is among the library's own data.
    let image = patching::c_library().and_then(|address| loader::find(address)?.image());
    let mut arenas =
        Vec::from_iter(image.iter().flat_map(|it| it.segments(libc::PT_LOAD, libc::PF_W)));
    for piece in survey.pieces() {
        for start in (piece.start.next_multiple_of(HEAP_SIZE)..piece.end).step_by(HEAP_SIZE) {
            if let Some((heap, arena)) = heap_at(start, survey) {
                arenas.extend(heap.contains(&arena).then_some(arena..arena + ARENA_SIZE));
                heaps.insert(heap.clone());
                survey.claim(heap, MemoryPart::MallocUsed);
            }
        }
    }
    let mut pages = MOST_PAGES_IN_VAIN;
    for piece in survey.pieces() {
        for chunks in mapped_chunks(piece, survey, &mut pages) {
            survey.claim(chunks, MemoryPart::MallocUsed);
        }
    }
    let free = free_bytes(&arenas, &heaps, survey);
    survey.transfer(free, MemoryPart::MallocUsed, MemoryPart::MallocFree);
    Some(())
}

/// To read a page that is not resident would bring it in.
fn is_readable(page: usize, survey: &Survey) -> bool {
    survey.is_data(page) && resident_pages(page..page + 1).next().is_some()
}

/// A heap starts with its arena, the arena's previous heap, its size, and how much of it is writable.
fn heap_at(start: usize, survey: &Survey) -> Option<(Range<usize>, usize)> {
    is_readable(start, survey).then_some(())?;
    let [arena, previous, size, writable] =
        [0, 1, 2, 3].map(|index| read::<usize>(start + index * WORD));
    let (arena, previous, size, writable) = (arena?, previous?, size?, writable?);
    let is_heap = (1..=LARGEST_HEADER).contains(&(arena % HEAP_SIZE))
        && previous.is_multiple_of(HEAP_SIZE)
        && (previous == 0) == (arena / HEAP_SIZE == start / HEAP_SIZE)
        && size.is_multiple_of(page_size())
        && (1..=writable).contains(&size)
        && writable <= HEAP_SIZE;
    is_heap.then_some((start..start + writable, arena))
}

/// A large block has pages of its own, which start with 0 and their size.
fn mapped_chunks(piece: Range<usize>, survey: &Survey, pages: &mut usize) -> RangeSet<usize> {
    let chunk_at = |start: usize| {
        let size = read::<usize>(start + SIZE)?.checked_sub(IS_MAPPED).filter(|&size| size > 0)?;
        let fits = size.is_multiple_of(page_size()) && size <= piece.end - start;
        (fits && read::<usize>(start)? == 0).then_some(start..start + size)
    };
    let (mut chunks, mut at) = (RangeSet::new(), piece.start);
    while at < piece.end && survey.is_data(at) {
        let next = is_readable(at, survey).then(|| chunk_at(at)).flatten().or_else(|| {
            resident_pages(at..piece.end).take(*pages).inspect(|_| *pages -= 1).find_map(chunk_at)
        });
        let Some(chunk) = next else { break };
        at = chunk.end;
        chunks.insert(chunk);
    }
    chunks
}

/// An arena's bins are rings of free chunks. Each is found by its links, as their place varies.
fn free_bytes(arenas: &[Range<usize>], heaps: &RangeSet<usize>, survey: &Survey) -> u64 {
    let after = |chunk: usize| {
        let next = read::<usize>(chunk + NEXT).filter(|next| heaps.contains(next))?;
        (read(next + PREVIOUS) == Some(chunk)).then_some(next)
    };
    let is_bin = |&bin: &usize| {
        let is_empty = [NEXT, PREVIOUS].iter().all(|link| read(bin + link) == Some(bin));
        is_empty || after(bin).is_some()
    };
    let resident = |chunk: usize| {
        let size = read::<usize>(chunk + SIZE)? & !FLAGS;
        (heaps.get(&chunk)?.end - chunk >= size).then_some(())?;
        Some(if size < 2 * page_size() {
            size as u64
        } else {
            survey.resident(&(chunk..chunk + size)).min(size as u64)
        })
    };
    let (mut bytes, mut rings, mut lists) = (0, Vec::new(), Vec::new());
    for arena in arenas {
        let places = (arena.start.next_multiple_of(WORD)..arena.end - PREVIOUS).step_by(WORD);
        let bins = Vec::from_iter(places.filter(is_bin));
        // Just before the first bin's links is the chunk at the heap's end.
        bytes += bins.first().and_then(|&bin| resident(read(bin)?)).unwrap_or(0);
        lists.extend(
            bins.first().into_iter().flat_map(|&bin| (bin - FAST_BINS * WORD..bin).step_by(WORD)),
        );
        // The first holds chunks of any size, and the others hold ever larger ones.
        rings.extend(bins.into_iter().enumerate().map(|(index, bin)| (index.wrapping_sub(1), bin)));
    }
    rings.sort_unstable_by(|a, b| b.cmp(a));
    let chunks = |(_, bin): (usize, usize)| {
        std::iter::successors(after(bin), move |&chunk| after(chunk))
            .take_while(move |&chunk| chunk != bin)
    };
    // Small chunks wait in lists of one size each, whose links are masked from glibc 2.32 on.
    let is_masked = library::get().is_some_and(|it| it.glibc >= Some(32));
    let small = |list: usize| {
        let size = |chunk: usize| read::<usize>(chunk + SIZE).map(|size| size & !FLAGS);
        let first = read::<usize>(list).filter(|chunk| heaps.contains(chunk));
        std::iter::successors(first, move |&chunk| {
            let next =
                read::<usize>(chunk + NEXT)? ^ if is_masked { (chunk + NEXT) >> 12 } else { 0 };
            (heaps.contains(&next) && size(next) == size(chunk)).then_some(next)
        })
    };
    let all = rings.into_iter().flat_map(chunks).chain(lists.into_iter().flat_map(small));
    bytes + all.take(MOST_FREE_CHUNKS).filter_map(resident).sum::<u64>()
}
