//! Every offset and address that we need.

use stacktick_sys::atomic::{AtomicU32, AtomicU64};
use stacktick_sys::memory::{follow, read};
use stacktick_sys::tls::Key;

use super::fields::Field;
use super::gc::Pauses;
use super::release::Release;

/// How a blob says where one of its parts is.
#[derive(Clone, Copy)]
pub enum Place {
    Pointer(usize),
    /// An `int` from the start of the blob.
    Offset(usize),
    /// An `int` from the pointer in the first field.
    Outside(usize, usize),
    /// An `unsigned short` from the `Offset` in the first field.
    Beyond(usize, usize),
}

impl Place {
    pub fn of(self, blob: usize) -> Option<usize> {
        let from =
            |base: usize, field| Some(base.wrapping_add(read::<i32>(blob + field)? as usize));
        match self {
            Self::Pointer(field) => follow(blob + field),
            Self::Offset(field) => from(blob, field),
            Self::Outside(base, field) => from(follow(blob + base)?, field),
            Self::Beyond(base, field) => {
                Some(from(blob, base)?.wrapping_add(read::<u16>(blob + field)?.into()))
            }
        }
    }
}

/// What every walk reads comes first, to share cache lines.
#[repr(C)]
pub struct Layout {
    pub release: Release,
    /// How many methods that run async work have been seen.
    pub boundaries: AtomicU32,
    /// Under it HotSpot keeps the current thread.
    pub thread_key: Key,
    /// From an interpreter frame's pointer down to its bytecode pointer.
    pub bytecode_slot: usize,
    pub thread: ThreadLayout,
    pub blob: BlobLayout,
    pub code: CodeLayout,
    pub method: MethodLayout,
    pub class: ClassLayout,
    pub heap: HeapLayout,
    pub outside: OutsideLayout,
    pub learned: Learned,
}

/// What the tables do not say, and is found out as the VM runs. 0 until then.
pub struct Learned {
    /// The offsets of the JDK's fields that we read.
    pub fields: [AtomicU32; Field::COUNT],
    /// Its offset in a thread.
    pub polling_word: AtomicU32,
    /// A bit for each hash of the address of a method that runs async work.
    pub boundaries: [AtomicU64; 16],
    pub pauses: Pauses,
    /// Of ZGC's young and old generations.
    pub forwarding_tables: [AtomicU64; 2],
}

impl Default for Learned {
    fn default() -> Self {
        let (polling_word, boundaries, pauses, forwarding_tables) = Default::default();
        let fields = core::array::from_fn(|_| AtomicU32::new(0));
        Self { fields, polling_word, boundaries, pauses, forwarding_tables }
    }
}

#[repr(C)]
pub struct ThreadLayout {
    pub anchor: usize,
    pub wrapper_anchor: usize,
    pub object: usize,
    pub current_object: Option<usize>,
    pub os_thread: usize,
    pub pthread: usize,
    pub tid: usize,
    pub native_name: usize,
    pub deoptimizing: usize,
    pub deoptimized_frames: usize,
    pub compilation: Option<CompilationLayout>,
}

/// From a JIT thread to the method that it compiles.
#[derive(Clone, Copy)]
pub struct CompilationLayout {
    pub state: usize,
    pub task: usize,
    pub method: usize,
}

#[repr(C)]
pub struct BlobLayout {
    pub header_size: usize,
    pub is_used: usize,
    pub compile_id: usize,
    pub name: usize,
    pub size: usize,
    pub frame_size: usize,
    pub frame_complete: usize,
    pub has_short_frame_complete: bool,
    pub method: usize,
    pub level: usize,
    pub original_pc: usize,
    pub code: Place,
    pub stubs: Place,
    pub deopt_handlers: [Place; 2],
    pub pcs: [Place; 2],
    pub scopes: Place,
    pub metadata: [Place; 2],
}

pub struct CodeLayout {
    /// The address of the one heap's pointer, or of that of an array of them.
    pub heaps: usize,
    pub array_data: usize,
    pub memory: usize,
    pub segment_map: usize,
    pub segment_shift: usize,
    pub low: usize,
    pub high: usize,
    pub interpreter: usize,
    pub interpreter_start: usize,
    pub interpreter_size: usize,
    pub call_stub_return: usize,
}

pub struct MethodLayout {
    pub constant: usize,
    pub access: usize,
    /// The flags that hold `@Hidden`, where they are in the method itself.
    pub flags: Option<usize>,
    pub constant_flags: usize,
    pub pool: usize,
    pub code_size: usize,
    pub name: usize,
    pub signature: usize,
    pub code: usize,
}

pub struct ClassLayout {
    pub pool_holder: usize,
    pub pool_length: usize,
    pub pool_entries: usize,
    pub pool_tags: usize,
    pub methods: usize,
    pub annotations: usize,
    pub class_annotations: usize,
    pub pool: usize,
    pub name: usize,
    pub parent: usize,
    pub instance_size: usize,
    pub source_file: usize,
    pub fields: usize,
    pub field_count: Option<usize>,
    pub symbol_length: usize,
    pub symbol_text: usize,
}

/// Addresses of the VM's variables, which get their values as it starts. 0 where it has none.
pub struct HeapLayout {
    pub heap: usize,
    pub is_collecting: usize,
    pub collections: usize,
    pub object_base: usize,
    pub object_shift: usize,
    pub class_base: usize,
    pub class_shift: usize,
    pub compresses_objects: usize,
    pub compresses_classes: usize,
    pub has_compact_headers: usize,
    pub uses_shenandoah: usize,
    pub uses_z: usize,
    pub has_z_generations: usize,
    /// The address of a pointer to ZGC's variables, and where among them the stale bits are.
    pub z_stale_bits: Option<(usize, usize)>,
    pub old_z_stale_bits: Option<(usize, usize)>,
    pub z: Option<ZLayout>,
    pub old_z: Option<ZLayout>,
}

pub struct ZLayout {
    /// The address of a pointer to its variables, and where among them two masks are.
    pub globals: usize,
    pub offset_mask: usize,
    pub good_mask: usize,
    pub heap: usize,
    pub heap_size: usize,
    pub page_allocator: usize,
    pub page_table: usize,
    pub page_top: usize,
    /// With generations, each has its own.
    pub forwarding_table: Option<usize>,
    pub forwarding_size: usize,
    pub alignment_shift: usize,
    pub entry_count: usize,
}

/// What no walk needs. A VM that lacks a part only loses what depends on that.
pub struct OutsideLayout {
    pub threads: Option<ThreadList>,
    pub thread_state: Option<usize>,
    pub monitors: Option<MonitorLayout>,
    pub classes: Option<ClassListLayout>,
    /// The addresses of the flag that turns the counters for `jstat` on, and of a pointer to them.
    pub has_counters: usize,
    pub counters: Option<usize>,
    /// Where the heap says where it starts, and how many words it may grow to.
    pub reserved: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub enum ThreadList {
    Linked { first: usize, next: usize },
    Array { list: usize, length: usize, threads: usize },
}

#[derive(Clone, Copy)]
pub struct MonitorLayout {
    pub object: usize,
    pub owner: usize,
    /// The rest is in a thread.
    pub pending: usize,
    pub stack_base: usize,
    pub stack_size: usize,
    /// Where owners go by an id.
    pub owner_id: Option<usize>,
    /// Where it says how far its list of locked objects reaches, and where that starts.
    pub lock_stack: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub struct ClassListLayout {
    pub loader: usize,
    pub first: usize,
    pub next: usize,
    pub mirror: usize,
}
