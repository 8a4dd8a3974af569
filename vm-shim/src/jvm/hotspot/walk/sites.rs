//! What is known of a return address in a compiled method, cached so that a walk need not search
//! the code heap or wait for the nmethod's header.

use stacktick_sys::atomic::{AtomicU32, Ordering::SeqCst, fence};
use stacktick_unwind::arch::{self, WORD};
use stacktick_unwind::{Cursor, PcCache};

use super::boundary;
use crate::jvm::hotspot::views::code::{Blob, CodeCache};
use crate::jvm::hotspot::views::frames::{JavaFrame, Part, Position};
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::release::Change;

/// From the low end: the compile id (32 bits), the pc's offset (20), the frame's words (11), and
/// whether its role is to run async work. Under the complement of an nmethod's address are its id,
/// and whether any of its code can have that role.
static SITES: PcCache<{ if cfg!(loom) { 1 } else { 1024 } }> = PcCache::new();
const OFFSET_BITS: u32 = 20;
const SIZE_BITS: u32 = 11;
const RUNS_ASYNC: u64 = 1 << 63;
/// It has an id that no compilation reaches.
const VOID: u64 = u32::MAX as u64;

/// Not for the handler.
pub fn prefault() {
    SITES.prefault();
}

/// Not for the handler. The roles of known sites may have changed.
pub fn forget() {
    fence(SeqCst);
    SITES.clear();
}

#[inline(always)]
pub fn prefetch() {
    SITES.prefetch_pages();
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// `Continuation.enterSpecial`, which is where a carrier's frames end.
    EntersContinuation,
    /// `Continuation.doYield`.
    Yields,
    /// One of the methods that are inlined here may be running a coroutine or a future's task.
    RunsAsync,
}

#[derive(Clone, Copy)]
pub struct Site {
    pub nmethod: usize,
    compile_id: u32,
    pub offset: u32,
    pub frame_size: usize,
    pub role: Role,
}

impl Site {
    #[inline(always)]
    pub fn at(layout: &'static Layout, code: &CodeCache, frame: &Cursor) -> Option<Self> {
        Self::cached(layout, frame.pc).or_else(|| Self::find(layout, code, frame))
    }

    /// What [`Self::at`] read to find it.
    #[inline(always)]
    pub fn memory(&self, layout: &Layout, pc: usize) -> [usize; 3] {
        let header = self.nmethod - layout.blob.header_size;
        [SITES.address_of(pc as u64), header, self.nmethod + layout.blob.compile_id]
    }

    pub fn is_known(layout: &'static Layout, pc: usize) -> bool {
        Self::cached(layout, pc).is_some()
    }

    #[inline(always)]
    fn cached(layout: &'static Layout, pc: usize) -> Option<Self> {
        let word = SITES.get(pc as u64)?;
        let (compile_id, offset) = (word as u32, (word >> 32) as u32 % (1 << OFFSET_BITS));
        let nmethod = pc - offset as usize;
        let frame_size = ((word & !RUNS_ASYNC) >> (32 + OFFSET_BITS)) as usize * WORD;
        // Nothing that follows depends on this check, so the CPU goes on while it waits for it.
        Blob(layout, nmethod).is_still(compile_id).then_some(Self {
            nmethod,
            compile_id,
            offset,
            frame_size,
            role: if word & RUNS_ASYNC == 0 { Role::Plain } else { Role::RunsAsync },
        })
    }

    #[inline(never)]
    fn find(layout: &'static Layout, code: &CodeCache, frame: &Cursor) -> Option<Self> {
        let blob = code.blob_at(layout, frame.pc).filter(|blob| blob.is_nmethod())?;
        let is_deoptimized = blob.is_deopt_handler(frame.pc);
        let mut site =
            Self::of(blob, if is_deoptimized { blob.original_pc(frame.sp)? } else { frame.pc })?;
        let (offset, words) = (u64::from(site.offset), (site.frame_size / WORD) as u64);
        (words > 0).then_some(())?;
        let fits = offset >> OFFSET_BITS == 0 && words >> SIZE_BITS == 0;
        let is_cached =
            fits && !is_deoptimized && site.role == Role::Plain && arch::follows_call(frame.pc);
        let mut word = u64::from(site.compile_id) | offset << 32 | words << (32 + OFFSET_BITS);
        let boundaries = layout.boundaries.load(SeqCst);
        if boundaries > 0 && site.role == Role::Plain && boundary::is_run_at(blob, site.offset) {
            site.role = Role::RunsAsync;
            word |= RUNS_ASYNC;
        }
        if is_cached {
            remember(&layout.boundaries, boundaries, frame.pc as u64, word);
        }
        Some(site)
    }

    /// For an interrupted pc, which is too varied to be cached: it spares most a search of scopes.
    pub fn may_run_async(&self, layout: &'static Layout) -> bool {
        let key = !self.nmethod as u64;
        let known = SITES.get(key).filter(|&word| word as u32 == self.compile_id);
        let word = known.unwrap_or_else(|| {
            let boundaries = layout.boundaries.load(SeqCst);
            let role = if boundary::is_run_in(Blob(layout, self.nmethod)) { RUNS_ASYNC } else { 0 };
            let word = u64::from(self.compile_id) | role;
            remember(&layout.boundaries, boundaries, key, word);
            word
        });
        word & RUNS_ASYNC != 0
    }

    pub fn of(blob: Blob, pc: usize) -> Option<Self> {
        let offset = pc.checked_sub(blob.1)? as u32;
        Some(Self {
            nmethod: blob.1,
            compile_id: blob.compile_id()?,
            offset,
            frame_size: blob.frame_size()?,
            role: role(blob).unwrap_or(Role::Plain),
        })
    }

    #[inline(always)]
    pub fn frame(&self, position: Position) -> JavaFrame {
        self.part(position, Part::Whole)
    }

    #[inline(always)]
    pub fn part(&self, position: Position, part: Part) -> JavaFrame {
        JavaFrame::Compiled {
            nmethod: self.nmethod,
            compile_id: self.compile_id,
            offset: self.offset,
            position,
            part,
        }
    }
}

/// The word was worked out when that many boundaries were known, and holds only as long as they are.
fn remember(count: &AtomicU32, boundaries: u32, key: u64, word: u64) {
    SITES.insert(key, word);
    fence(SeqCst);
    if count.load(SeqCst) != boundaries {
        SITES.insert(key, VOID);
    }
}

fn role(blob: Blob) -> Option<Role> {
    let method = (blob.0.release.has(Change::VirtualThreads) && blob.is_native_wrapper())
        .then(|| blob.method())??;
    method.holder()?.is_named("jdk/internal/vm/Continuation").then_some(())?;
    let roles = [("enterSpecial", Role::EntersContinuation), ("doYield", Role::Yields)];
    roles
        .into_iter()
        .find(|role| method.name().is_some_and(|name| name.is(role.0)))
        .map(|role| role.1)
}

#[cfg(all(test, loom))]
mod model {
    use stacktick_sys::atomic::{check, race};

    use super::*;

    #[test]
    fn no_site_outlasts_the_boundaries_that_it_was_judged_by() {
        static BOUNDARIES: AtomicU32 = AtomicU32::new(0);
        check(3, || {
            race(|| remember(&BOUNDARIES, 0, 1, 7), || (BOUNDARIES.fetch_add(1, SeqCst), forget()));
            assert_ne!(SITES.get(1), Some(7));
        });
    }
}
