//! Views of the code cache and its blobs.

use core::ops::Range;

use stacktick_sys::memory::{c_string, follow, read};
use stacktick_unwind::arch::WORD;

use super::layout::Layout;
use super::method::{Method, has_bytes};
use super::release::Change;

const MOST_HEAPS: usize = 4;
const FREE_SEGMENT: u8 = 0xff;

/// The parts that never move once the VM has generated its interpreter.
#[derive(Default)]
#[repr(C)]
pub struct CodeCache {
    pub bounds: Range<usize>,
    pub interpreter: Range<usize>,
    pub call_stub_return: usize,
    heaps: [CodeHeap; MOST_HEAPS],
}

#[derive(Default)]
struct CodeHeap {
    memory: Range<usize>,
    segment_map: usize,
    segment_shift: u32,
}

impl CodeCache {
    pub fn read(layout: &Layout) -> Option<Self> {
        let code = &layout.code;
        // The VM runs its first stubs before it has either.
        let interpreter = follow(code.interpreter).and_then(|queue| {
            let start = follow(queue + code.interpreter_start)?;
            Some(start..start + read::<u32>(queue + code.interpreter_size)? as usize)
        });
        let mut cache = Self {
            interpreter: interpreter.unwrap_or_default(),
            call_stub_return: follow(code.call_stub_return).unwrap_or(0),
            ..Self::default()
        };
        let (count, pointers) = match follow(code.heaps)? {
            _ if !layout.release.has(Change::Modules) => (1, code.heaps),
            array => (read::<u32>(array)? as usize, follow(array + code.array_data)?),
        };
        for (index, slot) in cache.heaps.get_mut(..count)?.iter_mut().enumerate() {
            let heap = follow(pointers + index * WORD)?;
            let memory =
                follow(heap + code.memory + code.low)?..follow(heap + code.memory + code.high)?;
            let so_far = if index == 0 { &memory } else { &cache.bounds };
            cache.bounds = so_far.start.min(memory.start)..so_far.end.max(memory.end);
            let segment_map = follow(heap + code.segment_map + code.low)?;
            *slot = CodeHeap {
                memory,
                segment_map,
                segment_shift: read::<u32>(heap + code.segment_shift)? % 32,
            };
        }
        Some(cache)
    }

    /// Each segment's byte in the map says how far to step back towards its block's first.
    pub fn blob_at(&self, layout: &'static Layout, pc: usize) -> Option<Blob> {
        let heap = self.heaps.iter().find(|heap| heap.memory.contains(&pc))?;
        let mut segment = (pc - heap.memory.start) >> heap.segment_shift;
        loop {
            match read(heap.segment_map + segment)? {
                0 => break,
                FREE_SEGMENT => return None,
                step => segment = segment.checked_sub(usize::from(step))?,
            }
        }
        let blob = Blob(
            layout,
            heap.memory.start + (segment << heap.segment_shift) + layout.blob.header_size,
        );
        (blob.is_in_use() && blob.range()?.contains(&pc)).then_some(blob)
    }
}

/// A compiled method, which HotSpot calls an nmethod, or a stub.
#[derive(Clone, Copy)]
pub struct Blob(pub &'static Layout, pub usize);

impl Blob {
    #[inline(always)]
    pub fn is_in_use(self) -> bool {
        read::<u8>(self.1.wrapping_sub(self.0.blob.header_size) + self.0.blob.is_used) == Some(1)
    }

    pub fn range(self) -> Option<Range<usize>> {
        Some(self.1..self.1 + read::<u32>(self.1 + self.0.blob.size)? as usize)
    }

    pub fn name(self) -> Option<usize> {
        follow(self.1 + self.0.blob.name)
    }

    pub fn name_starts_with(self, prefix: &[u8]) -> bool {
        self.name().is_some_and(|name| has_bytes(name, prefix))
    }

    pub fn name_contains(self, part: &[u8]) -> bool {
        let mut buffer = [0; 64];
        let name = self.name().and_then(|name| c_string(name, &mut buffer));
        name.is_some_and(|name| name.windows(part.len()).any(|window| window == part))
    }

    pub fn is_nmethod(self) -> bool {
        self.name_starts_with(b"nmethod\0") || self.is_native_wrapper()
    }

    pub fn is_native_wrapper(self) -> bool {
        self.name_starts_with(b"native nmethod\0")
    }

    /// In bytes, with the return address. 0 for a stub that does not say.
    pub fn frame_size(self) -> Option<usize> {
        Some(read::<i32>(self.1 + self.0.blob.frame_size)?.max(0) as usize * WORD)
    }

    pub fn code_start(self) -> Option<usize> {
        self.0.blob.code.of(self.1)
    }

    /// Where the prologue ends.
    pub fn frame_complete(self) -> Option<usize> {
        let field = self.1 + self.0.blob.frame_complete;
        let offset = if self.0.blob.has_short_frame_complete {
            read::<i16>(field)?.into()
        } else {
            read::<i32>(field)?
        };
        Some(self.code_start()? + offset.max(0) as usize)
    }

    // The rest is for nmethods alone.

    /// No other nmethod ever has the same.
    #[inline(always)]
    pub fn compile_id(self) -> Option<u32> {
        read(self.1 + self.0.blob.compile_id)
    }

    #[inline(always)]
    pub fn is_still(self, compile_id: u32) -> bool {
        self.compile_id() == Some(compile_id) && self.is_in_use()
    }

    pub fn method(self) -> Option<Method> {
        Some(Method(self.0, follow(self.1 + self.0.blob.method)?))
    }

    pub fn is_by_c2(self) -> Option<bool> {
        const TOP_LEVEL: u8 = 4;
        Some(read::<u8>(self.1 + self.0.blob.level)? == TOP_LEVEL)
    }

    /// Where the method's own code ends, and its trampolines and handlers begin.
    pub fn stubs_start(self) -> Option<usize> {
        self.0.blob.stubs.of(self.1)
    }

    pub fn is_deopt_handler(self, pc: usize) -> bool {
        self.0.blob.deopt_handlers.iter().any(|handler| handler.of(self.1) == Some(pc))
    }

    /// Where a frame stood before its return address was pointed at the deopt handler.
    pub fn original_pc(self, sp: usize) -> Option<usize> {
        let pc = read(sp.wrapping_add(read::<i32>(self.1 + self.0.blob.original_pc)? as usize))?;
        self.range()?.contains(&pc).then_some(pc)
    }
}
