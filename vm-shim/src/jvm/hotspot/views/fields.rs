//! Where a Java class keeps a field.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::memory::{follow, read};

use super::layout::Layout;
use super::method::Class;
use super::stream::Stream;

const ARRAY_DATA: usize = 4;
const DEEPEST_HIERARCHY: usize = 32;

pub const STRING: &str = "java/lang/String";
pub const THREAD: &str = "java/lang/Thread";
pub const CHUNK: &str = "jdk/internal/vm/StackChunk";
pub const VIRTUAL_THREADS_TASK: &str = "java/lang/VirtualThread$VThreadContinuation$1";
pub const VIRTUAL_THREAD: &str = "java/lang/VirtualThread";
pub const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
const NODE: &str = "java/util/concurrent/ConcurrentHashMap$Node";
const CONTINUATION: &str = "jdk/internal/vm/Continuation";

/// The fields of the JDK's classes that we read.
#[derive(Clone, Copy)]
pub enum Field {
    StringValue,
    StringCoder,
    ThreadName,
    ThreadId,
    ThreadStatus,
    ThreadHolder,
    HeldStatus,
    Mounted,
    Task,
    TasksThread,
    NewestChunk,
    OlderChunk,
    ChunkTop,
    ChunkSize,
    /// Early updates of JDK 21 have the size of the last frame's arguments, and later releases
    /// where they start.
    ChunkArguments,
    ChunkBottom,
    VmsThread,
    Blocker,
    NewestScope,
    OlderScope,
    VirtualState,
    OwnContinuation,
    Carrier,
    Owner,
    Referent,
    ExecutorsThreads,
    SharedThreads,
    Flock,
    FlocksThreads,
    SetsMap,
    MapsTable,
    NodesHash,
    NodesKey,
    NextNode,
    TreesFirst,
    NextTable,
}

impl Field {
    pub const COUNT: usize = Self::NextTable as usize + 1;

    fn declaration(self) -> (&'static str, &'static str) {
        match self {
            Self::StringValue => (STRING, "value"),
            Self::StringCoder => (STRING, "coder"),
            Self::ThreadName => (THREAD, "name"),
            Self::ThreadId => (THREAD, "tid"),
            Self::ThreadStatus => (THREAD, "threadStatus"),
            Self::ThreadHolder => (THREAD, "holder"),
            Self::HeldStatus => ("java/lang/Thread$FieldHolder", "threadStatus"),
            Self::Mounted => (THREAD, "cont"),
            Self::Task => (CONTINUATION, "target"),
            Self::TasksThread => (VIRTUAL_THREADS_TASK, "val$vthread"),
            Self::NewestChunk => (CONTINUATION, "tail"),
            Self::OlderChunk => (CHUNK, "parent"),
            Self::ChunkTop => (CHUNK, "sp"),
            Self::ChunkSize => (CHUNK, "size"),
            Self::ChunkArguments => (CHUNK, "argsize"),
            Self::ChunkBottom => (CHUNK, "bottom"),
            Self::VmsThread => (THREAD, "eetop"),
            Self::Blocker => (THREAD, "parkBlocker"),
            Self::NewestScope => (THREAD, "headStackableScopes"),
            Self::OlderScope => ("jdk/internal/vm/StackableScope", "previous"),
            Self::VirtualState => (VIRTUAL_THREAD, "state"),
            Self::OwnContinuation => (VIRTUAL_THREAD, "cont"),
            Self::Carrier => (VIRTUAL_THREAD, "carrierThread"),
            Self::Owner => (OWNABLE, "exclusiveOwnerThread"),
            Self::Referent => ("java/lang/ref/Reference", "referent"),
            Self::ExecutorsThreads => ("java/util/concurrent/ThreadPerTaskExecutor", "threads"),
            Self::SharedThreads => ("jdk/internal/vm/SharedThreadContainer", "virtualThreads"),
            Self::Flock => ("jdk/internal/misc/ThreadFlock$ThreadContainerImpl", "flock"),
            Self::FlocksThreads => ("jdk/internal/misc/ThreadFlock", "threads"),
            Self::SetsMap => ("java/util/concurrent/ConcurrentHashMap$CollectionView", "map"),
            Self::MapsTable => ("java/util/concurrent/ConcurrentHashMap", "table"),
            Self::NodesHash => (NODE, "hash"),
            Self::NodesKey => (NODE, "key"),
            Self::NextNode => (NODE, "next"),
            Self::TreesFirst => ("java/util/concurrent/ConcurrentHashMap$TreeBin", "first"),
            Self::NextTable => {
                ("java/util/concurrent/ConcurrentHashMap$ForwardingNode", "nextTable")
            }
        }
    }

    /// It is looked up in the class of the first object that is asked.
    pub fn offset(self, layout: &Layout, class: impl FnOnce() -> Option<Class>) -> Option<usize> {
        let (known, (holder, name)) =
            (layout.learned.fields.get(self as usize)?, self.declaration());
        if known.load(Relaxed) == 0 {
            known.store(offset_of(class()?.ancestor(holder)?, name)?, Relaxed);
        }
        Some(known.load(Relaxed) as usize)
    }
}

impl Class {
    /// Itself, or the superclass of that name.
    pub fn ancestor(self, name: &str) -> Option<Self> {
        self.lineage().find(|class| class.is_named(name))
    }

    /// Itself, and then its superclasses.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        core::iter::successors(Some(self), |class| class.parent()).take(DEEPEST_HIERARCHY)
    }
}

/// Looks only at the fields that the class itself declares.
pub fn offset_of(class: Class, name: &str) -> Option<u32> {
    let (pool, table) = (class.pool()?, follow(class.1 + class.0.class.fields)? + ARRAY_DATA);
    let is_it = |index: u32| pool.symbol(index as u16).is_some_and(|symbol| symbol.is(name));
    match class.0.class.field_count {
        Some(count) => in_array(table, read(class.1 + count)?, is_it),
        None => in_stream(Stream::new(class.0, table), is_it),
    }
}

/// Six shorts a field: the name is the second, and the last two hold the offset and a tag.
fn in_array(table: usize, count: u16, is_it: impl Fn(u32) -> bool) -> Option<u32> {
    let mut rows = (table..).step_by(12).take(count.into());
    let row = rows.find(|row| read::<u16>(row + 2).is_some_and(|name| is_it(name.into())))?;
    Some(read::<u32>(row + 8)? >> 2)
}

fn in_stream(stream: Stream, is_it: impl Fn(u32) -> bool) -> Option<u32> {
    let (count, rows) = rows_of(stream)?;
    rows.take(count).find(|&(name, _)| is_it(name)).map(|(_, offset)| offset)
}

/// How many fields the class declares, and the name and offset of each. Those that the VM adds follow.
fn rows_of(mut stream: Stream) -> Option<(usize, impl Iterator<Item = (u32, u32)>)> {
    /// An initial value, a generic signature and a contention group each add a number.
    const WITH_EXTRA: u32 = 0b10101;
    let [count, injected] =
        [stream.unsigned()?, stream.unsigned()?].map(|it| it.min(u16::MAX.into()) as usize);
    let rows = core::iter::from_fn(move || {
        let [name, _signature, offset, _access, flags] = [(); 5].map(|()| stream.unsigned());
        for _ in 0..(flags? & WITH_EXTRA).count_ones() {
            stream.unsigned()?;
        }
        name.zip(offset)
    });
    Some((count, rows.take(count + injected)))
}

/// The offset of the last field that the VM has added to a class. Their names are not in its pool.
pub fn last_injected(class: Class) -> Option<u32> {
    let (count, rows) =
        rows_of(Stream::new(class.0, follow(class.1 + class.0.class.fields)? + ARRAY_DATA))?;
    rows.skip(count).last().map(|(_, offset)| offset)
}
