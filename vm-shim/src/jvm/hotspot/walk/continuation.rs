//! Virtual threads. When one resumes, only its top frames return to the stack, and the last of
//! them returns to a barrier. The others wait in a list of chunks in the heap.

use stacktick_sampler::Marker;
use stacktick_sys::memory::{follow, read};
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::{self, WORD};

use super::callers::caller_by_size;
use super::sites::{Role, Site};
use super::{BROKEN, Next, Walk, virtual_names};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::{self, LOCALS_SLOT, SENDER_SP_SLOT};
use crate::jvm::hotspot::views::fields::{CHUNK, Field, VIRTUAL_THREAD, VIRTUAL_THREADS_TASK};
use crate::jvm::hotspot::views::frames::{Position, VmThread};
use crate::jvm::hotspot::views::heap::{Heap, Moving, Object};
use crate::jvm::hotspot::views::release::Change;

const VIRTUAL_THREADS_CONTINUATION: &str = "java/lang/VirtualThread$VThreadContinuation";

const MOST_CHUNKS: usize = 1 << 16;
const MOVING: Next = Next::Failed(Marker::GC_ACTIVE);

fn is_virtual_threads(continuation: Object) -> bool {
    continuation.class().is_some_and(|class| class.is_named(VIRTUAL_THREADS_CONTINUATION))
}

impl Walk<'_, '_> {
    pub(super) fn is_continuation_stub(&self, blob: Blob) -> bool {
        self.layout.release.has(Change::VirtualThreads)
            && blob.name_starts_with(b"StubRoutines (continuation")
    }

    pub(super) fn is_return_barrier(&self, blob: Blob, pc: usize) -> bool {
        self.is_continuation_stub(blob) && !arch::follows_call(pc)
    }

    /// Returns how the walk ends, if it ends at this frame.
    #[cold]
    pub(super) fn continuation_intrinsic(&mut self, site: &Site, frame: &Cursor) -> Option<Next> {
        if site.role == Role::Yields {
            self.freezing =
                Some((self.stack.depth() + 1, caller_by_size(frame.sp, site.frame_size)?.pc));
            return None;
        }
        // Without frames of the continuation above it, this is the carrier mounting or unmounting.
        (self.stack.depth() > self.native_depth).then_some(())?;
        let Some(heap) = Heap::open(self.layout) else { return Some(Next::Root) };
        let is_other = self.mounted(&heap).is_ok_and(|mounted| !is_virtual_threads(mounted));
        self.note_virtual_thread(&heap);
        (!is_other).then_some(Next::Root)
    }

    fn mounted(&self, heap: &Heap) -> Result<Object, Moving> {
        let carrier = self.thread.ok_or(Moving)?.object_in(heap)?.ok_or(Moving)?;
        heap.field(carrier, Field::Mounted)?.ok_or(Moving)
    }

    /// JDK 21 makes a virtual thread the current one only some way into its own frames.
    fn virtual_thread(&self, heap: &Heap) -> Option<Object> {
        let is =
            |name| move |object: &Object| object.class().is_some_and(|class| class.is_named(name));
        let current = self.thread?.current_object_in(&heap.accepting_old_copies());
        current.filter(is(VIRTUAL_THREAD)).or_else(|| {
            let task = heap
                .field(self.mounted(heap).ok()?, Field::Task)
                .ok()?
                .filter(is(VIRTUAL_THREADS_TASK))?;
            heap.field(task, Field::TasksThread).ok()?
        })
    }

    fn note_virtual_thread(&mut self, heap: &Heap) -> Option<()> {
        let thread = self.virtual_thread(heap)?;
        let id =
            thread.place_of(Field::ThreadId).and_then(read).filter(|_| heap.is_undisturbed())?;
        self.stack.vm_thread = VmThread::Virtual { id }.encode();
        virtual_names::note(id, |buffer| {
            let name = heap.string(heap.field(thread, Field::ThreadName).ok()??, buffer)?;
            heap.is_undisturbed().then_some(name.len())
        })
    }

    /// The stack holds no frame of the virtual thread that is ready to be walked. Nor does the
    /// heap, once the VM has begun to copy the last of them, and that is the carrier's work.
    #[cold]
    pub(super) fn thawing(&mut self, stubs: Blob) -> Next {
        let depth = self.stack.depth();
        match self.frozen_frames() {
            Next::Failed(Marker::BROKEN) if self.stack.depth() == depth => {
                self.carrier(stubs).map_or(BROKEN, Next::Settled)
            }
            next => next,
        }
    }

    /// The caller of `Continuation.enterSpecial`, whose own frame holds only data that it has set.
    fn carrier(&mut self, stubs: Blob) -> Option<Cursor> {
        const LARGEST_ENTRY: usize = 24 * WORD;
        let field = cpu::continuation_entry_field(stubs.code_start()?..stubs.range()?.end)?;
        let entry = follow(self.thread?.1 + field)?;
        let sizes = (2 * WORD..LARGEST_ENTRY).step_by(2 * WORD);
        let mut callers = sizes.filter_map(|size| caller_by_size(entry, size));
        let caller = callers.find(|caller| self.is_return_point(caller))?;
        let entered = arch::callee(caller.pc)
            .and_then(|pc| Site::of(self.code.blob_at(self.layout, pc)?, pc))
            .filter(|site| site.role == Role::EntersContinuation);
        if let Some(site) = entered {
            self.stack.push(site.frame(Position::OutsideBody));
        }
        self.note_thread(false);
        Some(caller)
    }

    /// A freeze moves the anchor to the carrier's frames one field at a time. Meanwhile this gives
    /// the frame that yields, which is no more than its record.
    pub(super) fn half_moved(&self, anchored: &Cursor, caller: &Cursor) -> Option<Cursor> {
        const LARGEST_YIELD: usize = 256;
        // A call out of it may have pushed two words.
        let sp = if caller.fp == caller.sp + 2 * WORD { caller.fp } else { caller.sp };
        let is_it = anchored.sp != sp
            && anchored.pc.abs_diff(caller.pc) < LARGEST_YIELD
            && !self.code.interpreter.contains(&caller.pc)
            && Site::at(self.layout, self.code, caller)
                .is_some_and(|site| site.role == Role::Yields);
        is_it.then(|| Cursor::at_return(caller.pc, sp, caller.fp))
    }

    #[cold]
    pub(super) fn frozen_frames(&mut self) -> Next {
        let (Some(heap), depth) = (Heap::open(self.layout), self.stack.depth()) else {
            return MOVING;
        };
        self.note_virtual_thread(&heap);
        // The carrier of any other kind of continuation is out of reach from here.
        let is_whole = self
            .mounted(&heap)
            .and_then(|mounted| Ok(self.chunks(&heap, mounted)? && is_virtual_threads(mounted)));
        match is_whole.ok().filter(|_| heap.is_undisturbed()) {
            Some(true) => Next::Root,
            Some(false) => BROKEN,
            None => {
                self.stack.rewind(depth);
                MOVING
            }
        }
    }

    /// Returns whether they ended where a continuation starts.
    pub(super) fn chunks(&mut self, heap: &Heap, continuation: Object) -> Result<bool, Moving> {
        let mut next = heap.field(continuation, Field::NewestChunk)?;
        let mut has_frames = false;
        for _ in 0..MOST_CHUNKS {
            let Some(chunk) = next else { return Ok(has_frames) };
            let frames = self.frames_of(chunk).ok_or(Moving)?;
            has_frames |= !frames.is_empty();
            if self.chunk(frames.start, frames.end).is_none() {
                return Ok(false);
            }
            next = heap.field(chunk, Field::OlderChunk)?;
        }
        Ok(false)
    }

    fn frames_of(&self, chunk: Object) -> Option<core::ops::Range<usize>> {
        let class = chunk.class().filter(|class| class.is_named(CHUNK))?;
        let words = |field| Some(read::<u32>(chunk.place_of(field)?)? as usize);
        let size = words(Field::ChunkSize)?;
        let bottom = words(Field::ChunkBottom)
            .or_else(|| size.checked_sub(words(Field::ChunkArguments)?))?;
        let start = chunk.address + class.instance_size()?;
        (bottom <= size).then_some(start + words(Field::ChunkTop)? * WORD..start + bottom * WORD)
    }

    /// Frames lie as on the stack, except that an interpreter frame's pointers are word offsets.
    fn chunk(&mut self, mut sp: usize, end: usize) -> Option<()> {
        let relative = |base: usize, slot: usize| {
            Some(base.wrapping_add(read::<usize>(slot)?.wrapping_mul(WORD)))
        };
        let mut own_sp = sp;
        while sp < end && !self.stack.is_endless() {
            let pc = arch::unsigned(read(sp - WORD)?);
            // A freeze that has published its copy: the same frames follow again.
            if let Some((depth, _)) = self.freezing.take().filter(|freezing| freezing.1 == pc) {
                self.stack.rewind(depth);
            }
            self.stack.mark(&Cursor::at_return(pc, 0, 0));
            let before = sp;
            if self.code.interpreter.contains(&pc) {
                let fp =
                    relative(sp - 2 * WORD, sp - 2 * WORD).filter(|fp| (sp..end).contains(fp))?;
                self.push_interpreted(fp)?;
                if relative(fp, fp - LOCALS_SLOT)? + WORD >= end {
                    break;
                }
                (sp, own_sp) = (fp + 2 * WORD, relative(fp, fp - SENDER_SP_SLOT)?);
            } else {
                sp = own_sp + self.push_frozen_compiled(&Cursor::at_return(pc, own_sp, 0))?;
                own_sp = sp;
                if sp >= end - 2 * WORD {
                    break;
                }
            }
            (sp > before).then_some(())?;
        }
        Some(())
    }

    /// Returns the frame's size. A thread that was preempted has a stub's frame on top.
    fn push_frozen_compiled(&mut self, frame: &Cursor) -> Option<usize> {
        if let Some(site) = Site::at(self.layout, self.code, frame) {
            self.stack.push(site.frame(Position::AtCall));
            return Some(site.frame_size);
        }
        let stub = self.code.blob_at(self.layout, frame.pc)?;
        self.push_stub(frame.pc, stub);
        stub.frame_size()
    }
}
